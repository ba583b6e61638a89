package audit_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
)

func TestSaramasLogIsReadBackAndChecked(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.SeedTopics(8, "orders", "payments"))
	require.NoError(t, err)
	defer cluster.Close()
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes = true
	cfg.Producer.Partitioner = sarama.NewManualPartitioner
	producer, err := sarama.NewSyncProducer(cluster.ListenAddrs(), cfg)
	require.NoError(t, err)
	defer func() { assert.NoError(t, producer.Close()) }()

	ledger := audit.NewLedger()
	for _, msg := range []*sarama.ProducerMessage{
		{Topic: "orders"},
		{Topic: "orders", Key: sarama.StringEncoder(""), Value: sarama.ByteEncoder{}},
		{Topic: "orders", Partition: 5, Key: sarama.StringEncoder("tombstone"), Timestamp: time.Now().Add(-time.Minute)},
		{Topic: "payments", Headers: []sarama.RecordHeader{{Key: []byte("null")}, {Key: []byte("empty"), Value: []byte{}}}},
	} {
		ledger.Track(msg)
		_, _, err := producer.SendMessage(msg)
		require.NoError(t, err)
		ledger.Succeeded(msg)
	}
	report, err := ledger.Verify(t.Context(), cluster.ListenAddrs(), audit.Options{})
	require.NoError(t, err)
	assert.Equal(t, audit.Report{Records: 4, Stored: 4, Succeeded: 4}, report)

	report, err = ledger.Verify(t.Context(), cluster.ListenAddrs(), audit.Options{Limits: audit.WithReadBack})
	require.NoError(t, err)
	assert.Equal(t, audit.Report{Records: 4, Stored: 4, Succeeded: 4}, report)

	admin, err := kadm.NewOptClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	require.NoError(t, err)
	defer admin.Close()
	_, err = admin.DeleteRecords(t.Context(), kadm.Offsets{"payments": {0: {Topic: "payments", At: 1}}})
	require.NoError(t, err)
	report, err = ledger.Verify(t.Context(), cluster.ListenAddrs(), audit.Options{})
	require.NoError(t, err)
	assert.Equal(t, audit.Violations{Lost: 1}, report.Violations)

	_, err = admin.DeleteTopic(t.Context(), "orders")
	require.NoError(t, err)
	_, err = ledger.Verify(t.Context(), cluster.ListenAddrs(), audit.Options{})
	require.ErrorIs(t, err, kerr.UnknownTopicOrPartition)
}

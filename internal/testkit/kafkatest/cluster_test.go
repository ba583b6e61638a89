package kafkatest_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

func closeAtEnd(t *testing.T, cluster *kafkatest.Cluster) {
	t.Helper()
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
}

// produce writes to partition 0 with no retry, so it fails unless the cluster
// is really ready. It returns the offset.
func produce(t *testing.T, cluster *kafkatest.Cluster, topic string) int64 {
	t.Helper()
	cfg := sarama.NewConfig()
	cfg.Producer.Partitioner = sarama.NewManualPartitioner
	cfg.Producer.RequiredAcks = sarama.WaitForAll
	cfg.Producer.Return.Successes = true
	cfg.Producer.Retry.Max, cfg.Metadata.Retry.Max = 0, 0
	producer, err := sarama.NewSyncProducer(cluster.Addrs(), cfg)
	require.NoError(t, err)
	defer func() { assert.NoError(t, producer.Close()) }()
	_, offset, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic})
	require.NoError(t, err)
	return offset
}

// leadFromEachBroker checks a topic's life on a cluster of three.
func leadFromEachBroker(t *testing.T, cluster *kafkatest.Cluster, spec kafkatest.Topic) {
	t.Helper()
	ctx := t.Context()
	topic, err := cluster.CreateTopic(ctx, spec)
	require.NoError(t, err)
	assert.Zero(t, produce(t, cluster, topic))

	brokers, err := cluster.Brokers(ctx)
	require.NoError(t, err)
	require.Len(t, brokers, 3)
	for i, broker := range brokers {
		require.NoError(t, cluster.MoveLeader(ctx, topic, 0, broker.ID))
		leader, err := cluster.Leader(ctx, topic, 0)
		require.NoError(t, err)
		assert.Equal(t, broker, leader)
		assert.EqualValues(t, i+1, produce(t, cluster, topic))
	}
	require.ErrorContains(t, cluster.MoveLeader(ctx, topic, 0, 99), "broker 99")
	_, err = cluster.Leader(ctx, topic, 99)
	require.ErrorContains(t, err, "no such partition")
	require.NoError(t, cluster.DeleteTopic(ctx, topic))
}

func TestEmbeddedClusterMovesLeaders(t *testing.T) {
	cluster, err := kafkatest.StartEmbedded(3)
	require.NoError(t, err)
	closeAtEnd(t, cluster)
	leadFromEachBroker(t, cluster, kafkatest.Topic{Partitions: 3})
}

func TestExternalClusterComesFromTheEnvironment(t *testing.T) {
	own, err := kafkatest.StartEmbedded(2)
	require.NoError(t, err)
	closeAtEnd(t, own)
	t.Setenv("KAFKA_BROKERS", own.Addrs()[0]+", "+own.Addrs()[1])

	cluster, err := kafkatest.Connect(t.Context(), kafkatest.BrokersFromEnv())
	require.NoError(t, err)
	assert.Equal(t, own.Addrs(), cluster.Addrs())
	topic, err := cluster.CreateTopic(t.Context(), kafkatest.Topic{Partitions: 4})
	require.NoError(t, err)
	require.NoError(t, cluster.Close())

	assert.Len(t, own.Fake().PartitionInfos(topic), 4)
	assert.Zero(t, produce(t, own, topic), "closing must leave the user's cluster running")
}

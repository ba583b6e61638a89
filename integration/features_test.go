package integration_test

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// probes find out with franz-go whether the broker has a feature. Their own
// requests keep to the versions of Kafka 2.8, which need no topic IDs.
var probes = map[harness.Feature]func(*fixture) bool{
	harness.SeveralNodes: func(f *fixture) bool {
		brokers, err := f.Cluster.Brokers(f.Ctx)
		require.NoError(f.T, err)
		return len(brokers) > 1
	},
	harness.Restarts:         func(f *fixture) bool { return len(f.Cluster.Nodes()) > 0 },
	harness.CreatePartitions: func(f *fixture) bool { return f.newestVersion(kmsg.CreatePartitions) >= 0 },
	harness.Quotas:           func(f *fixture) bool { return f.newestVersion(kmsg.AlterClientQuotas) >= 0 },
	harness.KeyCheck: func(f *fixture) bool {
		topic := f.CreateTopic(kafkatest.Topic{Configs: map[string]string{"cleanup.policy": "compact"}})
		return f.otherClient().ProduceSync(f.Ctx, &kgo.Record{Topic: topic}).FirstErr() != nil
	},
	harness.AnyFirstSequence: func(f *fixture) bool { return f.takesFirstBatch(0, 1) },
	harness.LastEpoch:        func(f *fixture) bool { return f.takesFirstBatch(math.MaxInt16, 0) },
	harness.Transactions: func(f *fixture) bool {
		_, _, err := f.otherClient(kgo.TransactionalID(f.Topic)).ProducerID(f.Ctx)
		if !errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
			require.NoError(f.T, err)
		}
		return err == nil
	},
}

// A test may skip for what a broker lacks, and so that must be the broker's doing
// and not the producer's. On Apache Kafka every probe finds its feature.
func TestBrokerLacksOnlyWhatIsListed(t *testing.T) {
	t.Parallel()
	needsOwnKafka(t)
	for _, feature := range harness.Lacking() {
		assert.Contains(t, probes, feature)
	}
	for feature, has := range probes {
		parallel(t, string(feature), func(t *testing.T) {
			assert.Equal(t, !slices.Contains(harness.Lacking(), feature), has(newFixture(t, 1)))
		})
	}
}

// takesFirstBatch reports whether a new producer ID may start partition 0 so.
func (f *fixture) takesFirstBatch(epoch int16, sequence int32) bool {
	f.T.Helper()
	f.writeAsAnother() // An empty partition may insist on sequence 0.
	client := f.otherClient(kgo.MaxVersions(kversion.V2_8_0()))
	id, _, err := client.ProducerID(f.Ctx)
	require.NoError(f.T, err)

	batch := recordbatch.Begin(nil)
	batch.Add(time.Now().UnixMilli(), nil, nil, nil)
	records := batch.End(recordbatch.Producer{ID: id, Epoch: epoch, Sequence: sequence})
	request := kmsg.ProduceRequest{Acks: -1, TimeoutMillis: int32(harness.TestTimeout.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{
		{Topic: f.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}}
	response, err := request.RequestWith(f.Ctx, client.Broker(int(f.leader(0).ID)))
	require.NoError(f.T, err)
	err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	require.Contains(f.T, []error{nil, kerr.OutOfOrderSequenceNumber, kerr.ProducerFenced}, err)
	return err == nil
}

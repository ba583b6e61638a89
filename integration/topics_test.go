package integration_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

func TestRecreatedTopicWinsDespiteItsLowerLeaderEpoch(t *testing.T) {
	t.Parallel()
	test := func(f *fixture, brokers []kafkatest.Broker) {
		f.Conf.Producer.Retry.Max = 10
		f.Conf.Metadata.Retry.Backoff = 10 * time.Millisecond
		for i := range 6 {
			f.move(0, brokers[(i+1)%2])
		}
		f.startWarm(4)

		f.deleteTopic()
		f.CreateTopic(kafkatest.Topic{Name: f.Topic, Partitions: 2})
		f.move(0, brokers[2])
		vanished := f.send(3, 3)
		// NOT_LEADER_OR_FOLLOWER from the old leader leaves a batch in doubt, and under
		// Idempotent such a batch gets no new sequence if the new log insists on 0.
		for _, d := range f.spread(2, 2) {
			if f.result(d) != nil {
				f.failMaybeWritten(sarama.ErrNotLeaderForPartition, d)
			}
		}
		f.succeed(f.spread(2, 20)...)
		for _, d := range vanished {
			require.Error(f.T, f.result(d))
		}
	}
	for name, version := range map[string]sarama.KafkaVersion{
		"no topic IDs": sarama.V2_1_0_0, "IDs in Metadata": sarama.V2_8_0_0, "IDs in Produce": sarama.MaxVersion,
	} {
		parallel(t, name, func(t *testing.T) {
			brokers := threeBrokers(t)
			f := newFixture(t, 4).with(patient)
			f.Conf.Version = version
			test(f, brokers)
		})
	}
	parallel(t, "a broker that accepts any first sequence", func(t *testing.T) {
		cluster := privateFake(t, 3, kfake.MaxVersions(kversion.V4_2_0()))
		brokers, err := cluster.Brokers(t.Context())
		require.NoError(t, err)
		test(newFixtureOn(t, cluster, kafkatest.Topic{Partitions: 4}).with(patient), brokers)
	})
}

func TestRecordsWaitForADeletedTopicToReturn(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1).with(patient)
	f.Conf.Version = sarama.V2_8_0_0 // for topic IDs
	f.startWithWindow(window)

	// Once the deletion is known, new messages fail for want of partitions.
	held := f.holdMetadata()
	f.deleteTopic()
	deliveries := f.send(0, 2*window)
	held.await(1)
	held.lift()
	f.awaitRefreshes(3)

	// Metadata can name a new topic's leader before that leads. Its refusal leaves a batch in doubt,
	// which must then keep its sequence, and a new log may take only 0.
	notReady := f.refuse(sarama.ErrNotLeaderForPartition)
	f.CreateTopic(kafkatest.Topic{Name: f.Topic})
	notReady.await(1)
	notReady.lift()
	f.succeed(deliveries...)
}

func TestOnlyARecordBringsADeletedTopicBack(t *testing.T) {
	t.Parallel()
	f := newFixtureOn(t, privateFake(t, 1, kfake.AllowAutoTopicCreation()), kafkatest.Topic{})
	f.Conf.Metadata.AllowAutoTopicCreation, f.Conf.Metadata.RefreshFrequency = true, 50*time.Millisecond
	f.startWarm(1)
	f.awaitRefreshes(10) // Those that the first record prompted may still create the topic.

	f.deleteTopic()
	f.link.Cut()
	f.awaitRefreshes(10)
	require.Nil(t, f.Cluster.Fake().TopicInfo(f.Topic))

	f.succeed(f.send(0, 1)...)
}

func TestAddedPartitionsAreUsedAfterAPeriodicRefresh(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2)
	f.Conf.Metadata.RefreshFrequency = 200 * time.Millisecond
	f.Conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	f.startWarm(2)

	held := f.holdResponses()
	queued := f.send(0, 100)
	held.await(1)
	f.growTo(4)
	f.awaitRefreshes(3)
	held.lift()
	assert.ElementsMatch(t, []int32{0, 1}, f.partitionsOf(queued), "queued records keep their partitions")

	f.Poll("all partitions to be used", func() bool { return len(f.partitionsOf(f.send(0, 4))) == 4 })
}

func TestRecordForAnAddedPartitionPromptsARefresh(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2)
	f.startWarm(2)

	f.growTo(4)
	assert.Equal(t, []int32{3}, f.partitionsOf(f.send(3, 5)))
	f.failUnwritten(sarama.ErrInvalidPartition, f.send(4, 1)...)
}

func (f *fixture) awaitRefreshes(more int) {
	f.T.Helper()
	wanted := f.requestCount(kmsg.Metadata) + more
	f.awaitWire("further refreshes", func() bool { return f.requestCount(kmsg.Metadata) >= wanted })
}

// partitionsOf expects successes, and returns their distinct partitions.
func (f *fixture) partitionsOf(deliveries []*delivery) []int32 {
	f.T.Helper()
	f.succeed(deliveries...)
	return distinct(deliveries, func(d *delivery) int32 { return d.msg.Partition })
}

package saramapipe_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

// withLeaders describes the topic with so many partitions, of which only the first have a leader.
func withLeaders(partitions, led int) mocks.Reply {
	metadata := spreadOver(1, 1, partitions)
	metadata.Topics[0].Topic = kmsg.StringPtr(topic)
	for i := led; i < partitions; i++ {
		p := &metadata.Topics[0].Partitions[i]
		p.Leader, p.ErrorCode = -1, int16(sarama.ErrLeaderNotAvailable)
	}
	return mocks.Reply{Response: metadata}
}

func TestPartitionsThatGetTheirLeadersLateAreUsed(t *testing.T) {
	const partitions = 6
	for _, electionAt := range []time.Duration{0, 10 * time.Minute} { // The second meets a periodic refresh.
		inBubble(t, func(f *fixture) {
			f.broker.SetPartitions(topic, partitions)
			f.conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
			elected := time.Now().Add(electionAt + 2*f.conf.Metadata.Retry.Backoff)
			f.on(kmsg.Metadata, func(int) mocks.Reply {
				if left := time.Until(elected); left > 0 && left < time.Second {
					return withLeaders(partitions, 1)
				}
				return withLeaders(partitions, partitions)
			})
			p := f.syncProducer()
			time.Sleep(electionAt + time.Second)
			used := map[int32]bool{}
			for n := range partitions {
				partition, _, err := p.SendMessage(numbered(n))
				require.NoError(f, err)
				used[partition] = true
			}
			require.Len(f, used, partitions, electionAt)
		})
	}
}

func TestAPartitionThatStaysWithoutALeaderIsAskedAboutOnlyOnceMore(t *testing.T) {
	inBubble(t, func(f *fixture) {
		refreshes := f.on(kmsg.Metadata, func(int) mocks.Reply { return withLeaders(2, 1) })
		f.producer()
		time.Sleep(time.Minute)
		require.Equal(f, 2, refreshes.seen())
	})
}

func TestAPartitionOutOfRangeHoldsItsTopicForOneRefreshOnly(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Partitioner = sarama.NewManualPartitioner
		f.on(kmsg.Metadata, func(int) mocks.Reply { return withLeaders(2, 1) })
		p := f.producer()
		time.Sleep(time.Minute)
		began, beyond := time.Now(), f.send(p, &sarama.ProducerMessage{Topic: topic, Partition: 7})
		require.NoError(f, <-f.send(p, numbered(0)))
		require.ErrorIs(f, <-beyond, sarama.ErrInvalidPartition)
		require.Less(f, time.Since(began), f.conf.Metadata.Retry.Backoff)
	})
}

func TestATopicThatHasComeBackHasItsThreeFailedLookupsAgain(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var missing atomic.Bool
		f.on(kmsg.Metadata, func(int) mocks.Reply {
			reply := withLeaders(1, 1)
			if missing.Load() {
				reply.Response.(*kmsg.MetadataResponse).Topics = nil
			}
			return reply
		})
		missing.Store(true)
		p := f.producer()
		for range 3 {
			require.Error(f, <-f.send(p, numbered(0)))
		}
		for _, gone := range []bool{false, true} {
			missing.Store(gone)
			time.Sleep(f.conf.Metadata.RefreshFrequency + time.Second)
			require.Equal(f, gone, <-f.send(p, numbered(0)) != nil)
		}
		missing.Store(false)
		require.NoError(f, <-f.send(p, numbered(1)), "the breaker is open")
	})
}

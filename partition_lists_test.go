package saramapipe_test

import (
	"math"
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
	for name, c := range map[string]struct {
		from, until time.Duration
		retries     int
	}{
		"at the start":          {0, 500 * time.Millisecond, 3},
		"at a periodic refresh": {10 * time.Minute, 10*time.Minute + 500*time.Millisecond, 3},
		"after seconds":         {0, 3 * time.Second, 3},
		"with endless retries":  {0, 500 * time.Millisecond, math.MaxInt},
	} {
		inBubble(t, func(f *fixture) {
			f.broker.SetPartitions(topic, partitions)
			f.conf.Producer.Partitioner, f.conf.Metadata.Retry.Max = sarama.NewRoundRobinPartitioner, c.retries
			began := time.Now()
			f.on(kmsg.Metadata, func(int) mocks.Reply {
				if since := time.Since(began); since >= c.from && since < c.until {
					return withLeaders(partitions, 1)
				}
				return withLeaders(partitions, partitions)
			})
			p := f.syncProducer()
			time.Sleep(c.until + 10*time.Second)
			used := map[int32]bool{}
			for n := range partitions {
				partition, _, err := p.SendMessage(numbered(n))
				require.NoError(f, err)
				used[partition] = true
			}
			require.Len(f, used, partitions, name)
		})
	}
}

func TestAPartitionThatStaysWithoutALeaderIsAskedAboutOnlyWithinTheRetries(t *testing.T) {
	inBubble(t, func(f *fixture) {
		refreshes := f.on(kmsg.Metadata, func(int) mocks.Reply { return withLeaders(2, 1) })
		f.producer()
		time.Sleep(time.Minute)
		require.Equal(f, 1+f.conf.Metadata.Retry.Max, refreshes.seen())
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

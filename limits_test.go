package saramapipe_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

// streamKilobytes sends so many messages on a warm producer, and requires that all succeed. It returns when the requests came.
func (f *fixture) streamKilobytes(messages int, gap time.Duration) (arrivals []time.Time) {
	f.on(kmsg.Produce, func(int) mocks.Reply {
		arrivals = append(arrivals, time.Now())
		return mocks.Reply{Delay: 70 * time.Millisecond}
	})
	p := f.producer()
	for n := range 10 {
		f.send(p, numbered(n))
		time.Sleep(gap)
	}
	time.Sleep(time.Minute)
	failed := 0
	for range messages {
		require.NoError(f, p.Produce(f.Context(), &sarama.ProducerMessage{Topic: topic, Value: make(sarama.ByteEncoder, 1000)}, func(_ *sarama.ProducerMessage, err error) {
			if err != nil {
				failed++
			}
		}))
		time.Sleep(gap)
	}
	require.NoError(f, p.Flush(f.Context()))
	require.Zero(f, failed)
	return arrivals
}

func TestALingerEndsBeforeItFillsMaxPartitionBytes(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxPartitionBytes = 256 << 10
		f.conf.Producer.Flush.Bytes, f.conf.Producer.Flush.Frequency = 512<<10, time.Second
		f.streamKilobytes(2000, 2*time.Millisecond)
	})
}

func TestTheStickyPartitionerMovesOnBeforeMaxPartitionBytes(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.broker.SetPartitions(topic, 24)
		f.pipe.MaxPartitionBytes, f.conf.Producer.Partitioner = 256<<10, saramapipe.NewStickyPartitioner
		f.streamKilobytes(1000, 0)
	})
}

func TestMaxRequestRateHoldsInEachSecondOverManyConnections(t *testing.T) {
	const rate = 5
	for _, ordering := range []saramapipe.Ordering{saramapipe.Strict, saramapipe.Relaxed} {
		inBubble(t, func(f *fixture) {
			f.broker.SetPartitions(topic, 8)
			f.pipe.MaxRequestRate, f.pipe.Connections, f.pipe.Ordering = rate, 8, ordering
			arrivals := f.streamKilobytes(1000, 5*time.Millisecond)
			require.Greater(f, len(arrivals), 3*rate)
			for i := rate; i < len(arrivals); i++ {
				assert.GreaterOrEqual(f, arrivals[i].Sub(arrivals[i-rate]), time.Second-time.Millisecond, "%v, request %d", ordering, i)
			}
		})
	}
}

package saramapipe_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

// requireLinear requires that a job of four times the size allocates less than six times as much.
func requireLinear(t *testing.T, size int, job func(f *fixture, size int)) {
	t.Helper()
	allocated := func(size int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		inBubble(t, func(f *fixture) { job(f, size) })
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	require.Less(t, allocated(4*size), 6*allocated(size))
}

func TestSmallRequestsOverManyPartitionsTakeLinearMemory(t *testing.T) {
	requireLinear(t, 1000, func(f *fixture, partitions int) {
		f.broker.SetPartitions(topic, partitions)
		f.conf.Producer.Partitioner, f.conf.Producer.Flush.MaxMessages = sarama.NewRoundRobinPartitioner, 10
		f.on(kmsg.Produce, always(mocks.Reply{Delay: 10 * time.Millisecond}))
		p := f.producer()
		require.NoError(f, p.ProduceSync(f.Context(), numberedFrom(0, partitions)...))
	})
}

func TestAGaplessStopBehindALongQueueTakesLinearMemory(t *testing.T) {
	requireLinear(t, 1000, func(f *fixture, queued int) {
		f.gapless()
		f.conf.Producer.Flush.MaxMessages = 1
		f.on(kmsg.Produce, only(1, mocks.Reply{Delay: time.Second}))
		p := f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		for n := range 2 * queued {
			msg := numbered(n)
			if n == queued {
				msg.Value = spoiltEncoder{}
			}
			require.NoError(f, p.Produce(f.Context(), msg, nil))
		}
		require.NoError(f, p.Flush(f.Context()))
	})
}

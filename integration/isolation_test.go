package integration_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

const (
	smallBuffer = 256 << 10
	// bulkyValue is a size of which about thirty fill smallBuffer.
	bulkyValue = 8 << 10
)

func TestSilentBrokerStallsNoOtherUntilTheBufferIsFull(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 3).with(s)
		revive := f.startWithPartitionZeroSilent()

		var stuck []*delivery
		for {
			f.succeed(append(f.send(1, 1), f.send(2, 1)...)...)
			f.Poll("their room to be freed", func() bool { return f.Producer.Stats().BufferedMessages == len(stuck) })
			stuck = append(stuck, f.produce(f.sized(0, bulkyValue)))
			if f.Producer.Stats().BufferedBytes >= smallBuffer {
				break
			}
		}
		assert.Greater(t, len(stuck), smallBuffer/bulkyValue*3/4)
		require.ErrorIs(t, f.Producer.TryProduce(f.Message(1), nil), saramapipe.ErrBufferFull)
		ctx, cancel := context.WithTimeout(f.Ctx, 100*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, f.Producer.Produce(ctx, f.Message(1), nil), context.DeadlineExceeded)

		revive()
		f.succeed(f.spread(3, 30)...)
		f.succeed(stuck...)
	})
}

func TestSilentBrokerNeverStallsAnotherWithMaxPartitionBytes(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 3).with(s)
		f.Pipe.MaxPartitionBytes = smallBuffer / 4
		revive := f.startWithPartitionZeroSilent()

		var offered []*delivery
		for range 2 * smallBuffer / bulkyValue {
			offered = append(offered, f.produce(f.sized(0, bulkyValue)))
			f.succeed(f.produce(f.sized(1, bulkyValue)), f.produce(f.sized(2, bulkyValue)))
		}
		revive()

		kept := 0
		for !errors.Is(f.result(offered[kept]), saramapipe.ErrBufferFull) {
			kept++
		}
		assert.InDelta(t, f.Pipe.MaxPartitionBytes/bulkyValue, kept, 1)
		f.succeed(offered[:kept]...)
		f.failUnwritten(saramapipe.ErrBufferFull, offered[kept:]...)
	})
}

// startWithPartitionZeroSilent starts a producer with a small buffer for three
// partitions on three brokers, the first of which then falls silent.
func (f *fixture) startWithPartitionZeroSilent() (revive func()) {
	f.T.Helper()
	brokers := threeBrokers(f.T)
	f.place(brokers...)
	f.Pipe.MaxBufferedBytes = smallBuffer
	f.startWarm(3)
	restore := f.link.Silence(brokers[0].Addr)
	return func() {
		restore()
		f.link.Cut(brokers[0].Addr)
	}
}

package integration_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestFlushThresholdReleasesOneBatch(t *testing.T) {
	t.Parallel()
	const count, valueBytes = 10, 10_000
	for name, configure := range map[string]func(*sarama.Config){
		"Messages": func(conf *sarama.Config) { conf.Producer.Flush.Messages = count },
		"Bytes":    func(conf *sarama.Config) { conf.Producer.Flush.Bytes = count * valueBytes },
	} {
		parallel(t, name, func(t *testing.T) {
			f := newFixture(t, 1)
			configure(f.Conf)
			f.startLingering()

			var deliveries []*delivery
			client := f.otherClient()
			for range count {
				deliveries = append(deliveries, f.produce(f.sized(0, valueBytes)))
				// A round trip, in which a producer that did not linger would send.
				_, err := kmsg.NewPtrApiVersionsRequest().RequestWith(f.Ctx, client)
				require.NoError(t, err)
			}
			f.succeed(deliveries...)
			assert.Equal(t, []int32{count}, f.batchSizes())
		})
	}
}

func TestLoneRecordLeavesAfterFlushFrequency(t *testing.T) {
	t.Parallel()
	for _, linger := range []time.Duration{0, 500 * time.Millisecond} {
		parallel(t, linger.String(), func(t *testing.T) {
			f := newFixture(t, 1)
			f.Conf.Producer.Flush.Frequency = linger
			f.start()
			f.succeed(f.send(0, 1)...)

			began := time.Now()
			f.succeed(f.send(0, 1)...)
			assert.GreaterOrEqual(t, f.attempts()[1].sentAt.Sub(began), linger)
		})
	}
}

func TestFlushMaxMessagesCapsARequest(t *testing.T) {
	t.Parallel()
	const most = 7
	f := newFixture(t, 2)
	f.place(f.leader(0), f.leader(0))
	f.Conf.Producer.Flush.MaxMessages = most
	f.onRequests(func(fr *frame) {
		var records int32
		for _, a := range fr.picked {
			records += a.Count
		}
		assert.LessOrEqual(t, records, int32(most))
	})
	f.start()

	f.succeed(f.spread(2, 500)...)
	assert.Contains(t, f.batchSizes(), int32(most))
}

func TestFlushAndShutdownEndTheLinger(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		f.startLingering()

		f.send(0, 3)
		require.NoError(t, f.Producer.Flush(f.Ctx))
		assert.Zero(t, f.Producer.Stats().BufferedMessages)

		lingering := f.send(0, 4)
		require.NoError(t, f.Producer.Shutdown(f.Ctx))
		f.succeed(lingering...)
		assert.Equal(t, []int32{3, 4}, f.batchSizes())
	})
}

func TestAFullWindowAndNoMoreLeavesInEachRoundTrip(t *testing.T) {
	t.Parallel()
	const count = 20 * window
	f := newLightFixture(t, 1)
	f.link.SetRoundTrip(50 * time.Millisecond)
	f.startWithWindow(window)
	leader := f.leader(0)

	held := f.holdResponses()
	deliveries := f.send(0, count)
	held.await(window)
	require.Len(t, f.attempts(), window)

	// Each turn is one round trip. The window may shrink in some, to probe the RTT.
	roundTrips := 1
	for sent := window; sent < count; sent = len(f.attempts()) {
		previous := held
		held = f.holdResponses()
		previous.lift()
		f.succeed(deliveries[:sent]...)
		f.Poll("the window to fill", func() bool { return len(f.attempts()) >= min(sent+f.connectionTo(leader).Window, count) })
		held.await(1)
		roundTrips++
	}
	held.lift()
	assert.LessOrEqual(t, roundTrips, count/window*3/2)
	f.succeed(deliveries...)
	assert.Equal(t, window, f.link.Stats().DeepestPipeline)
}

func TestOnePartitionIsPipelinedOnlyWithEnable(t *testing.T) {
	t.Parallel()
	deepest := func(enable bool) int {
		f := newFixture(t, 1)
		f.link.SetRoundTrip(50 * time.Millisecond)
		f.Pipe.Enable = enable
		f.Conf.Producer.Flush.MaxMessages = 1
		producer := f.startAsync()
		f.pump(producer, f.tracked(1, 60))
		require.NoError(t, producer.Close())
		return f.link.Stats().DeepestPipeline
	}
	assert.Equal(t, 1, deepest(false))
	assert.Greater(t, deepest(true), 5)
}

func TestBacklogLeavesInFullBatches(t *testing.T) {
	t.Parallel()
	const batchBytes, valueBytes, count = 100_000, 1000, 3000
	f := newFixture(t, 1)
	f.Conf.Producer.MaxMessageBytes = batchBytes
	f.start()
	f.succeed(f.send(0, 1)...)

	held := f.holdResponses()
	var deliveries []*delivery
	for range count {
		deliveries = append(deliveries, f.produce(f.sized(0, valueBytes)))
	}
	held.await(1)
	f.forgetAttempts()
	held.lift()
	f.succeed(deliveries...)

	fewest := count * valueBytes / batchBytes
	assert.Less(t, len(f.attempts()), fewest*5/4, "batches of %v records", f.batchSizes())
}

// startLingering starts a connected producer whose linger does not end by itself.
func (f *fixture) startLingering() {
	f.T.Helper()
	f.Conf.Producer.Flush.Frequency = never
	f.start()
	f.send(0, 1)
	require.NoError(f.T, f.Producer.Flush(f.Ctx))
	f.forgetAttempts()
}

// sized returns a message whose value has that many bytes, in a pattern of its own.
func (f *fixture) sized(partition int32, valueBytes int) *sarama.ProducerMessage {
	msg := f.Message(partition)
	pattern := []byte(msg.Value.(sarama.StringEncoder))
	msg.Value = sarama.ByteEncoder(bytes.Repeat(pattern, valueBytes/len(pattern)+1)[:valueBytes])
	return msg
}

func (f *fixture) batchSizes() (sizes []int32) {
	for _, a := range f.attempts() {
		sizes = append(sizes, a.Count)
	}
	return sizes
}

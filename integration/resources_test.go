package integration_test

import (
	"bytes"
	"errors"
	"math"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// These tests measure the whole process, so they are not parallel: the parallel
// ones wait until these have ended.

const mebibyte = 1 << 20

func TestHeapStaysBoundedThroughAnOutage(t *testing.T) {
	const limit = 16 * mebibyte
	// The overhead is that of Config.MaxBufferedBytes, for one connection and one
	// partition. The link, the ledger and an embedded broker have to fit in it too.
	const pooledBatches, perConnection, perPartition = 8 * mebibyte, 2 * mebibyte, 2 << 10
	large := func(f *fixture) *sarama.ProducerMessage { return f.sized(0, 256<<10) }
	tiny := func(f *fixture) *sarama.ProducerMessage { return f.Message(0) }
	empty := func(f *fixture) *sarama.ProducerMessage { return &sarama.ProducerMessage{Topic: f.Topic} }

	refusing := func(f *fixture) (heal func()) {
		refusals := f.refuse(sarama.ErrNotEnoughReplicas)
		return func() {
			refusals.await(2)
			refusals.lift()
		}
	}
	unreachable := func(f *fixture) (heal func()) {
		defer f.link.Cut()
		return f.link.Refuse()
	}
	unknownTopic := func(f *fixture) (heal func()) {
		f.Topic += "-later"
		return func() { f.CreateTopic(kafkatest.Topic{Name: f.Topic}) }
	}

	for _, test := range []struct {
		name    string
		message func(*fixture) *sarama.ProducerMessage
		outage  func(*fixture) (heal func())
	}{
		{"large records, refused", large, refusing},
		{"tiny records, refused", tiny, refusing},
		{"empty records, refused", empty, refusing},
		{"large records, no broker", large, unreachable},
		{"empty records, unknown topic", empty, unknownTopic},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newLightFixture(t, 1).with(patient)
			f.Pipe.MaxBufferedBytes, f.Pipe.Connections = limit, 1
			f.Conf.Producer.Retry.Max, f.Conf.Producer.Retry.Backoff = math.MaxInt, 100*time.Millisecond
			if strings.HasSuffix(test.name, "unknown topic") {
				f.Conf.Metadata.Retry.Max = int(harness.TestTimeout / f.Conf.Metadata.Retry.Backoff)
			}
			runtime.GC() // The second collection, below, empties the pools that earlier tests filled.
			before := liveHeap()
			f.startWarm(1)
			heal := test.outage(f)

			accepted, peak := f.offerTenBuffers(test.message)
			t.Logf("%d records fill a buffer of %d MiB; the live heap grew by %.1f MiB",
				accepted, limit/mebibyte, float64(peak-before)/mebibyte)
			assert.Less(t, peak-before, int64(limit+pooledBatches+perConnection+perPartition))
			assert.Greater(t, peak-before, int64(limit/2), "the measurement missed the buffer")

			heal()
			require.NoError(t, f.Producer.Flush(f.Ctx))
			assert.Zero(t, f.Producer.Stats().BufferedBytes)
		})
	}
}

// offerTenBuffers fills the buffer, offers nine times as many records again, and
// returns the highest live heap on the way. Records without a value are not tracked,
// since the ledger's header would fill them; their offsets are checked instead.
func (f *fixture) offerTenBuffers(message func(*fixture) *sarama.ProducerMessage) (accepted int, peak int64) {
	f.T.Helper()
	var latest atomic.Int64
	latest.Store(-1)
	untracked := func(msg *sarama.ProducerMessage, err error) {
		if previous := latest.Swap(msg.Offset); err != nil || previous >= 0 && msg.Offset != previous+1 {
			f.T.Errorf("offset %d follows %d, with error %v", msg.Offset, previous, err)
		}
	}
	tracked := func(msg *sarama.ProducerMessage, err error) {
		assert.NoError(f.T, err)
		f.Resolve(msg, err)
	}
	for f.Producer.Stats().BufferedBytes < f.Pipe.MaxBufferedBytes {
		msg, done := message(f), tracked
		if msg.Value == nil {
			f.Allow.AllowForeign, done = true, untracked
		} else {
			f.Ledger.Track(msg)
		}
		require.NoError(f.T, f.Producer.TryProduce(msg, done))
		accepted++
	}
	for range 9 {
		for range accepted {
			if err := f.Producer.TryProduce(message(f), nil); !errors.Is(err, saramapipe.ErrBufferFull) {
				f.T.Fatalf("a full buffer answered %v", err)
			}
		}
		peak = max(peak, liveHeap())
	}
	return accepted, peak
}

func TestGoroutinesDoNotGrowWithPartitions(t *testing.T) {
	const partitions = 10_000
	f := newFixtureOn(t, privateFake(t, 3), kafkatest.Topic{Partitions: partitions})
	f.Pipe.Connections = 1
	f.startWarm(3)
	few := producerGoroutines()

	held := f.holdResponses()
	deliveries := f.spread(partitions, partitions)
	held.await(3)
	busy := producerGoroutines()
	held.lift()
	f.succeed(deliveries...)
	many := producerGoroutines()

	t.Logf("%d goroutines with 3 partitions, %d with %d busy ones, %d once those are idle", few, busy, partitions, many)
	assert.Positive(t, few)
	assert.LessOrEqual(t, max(busy, many), few+goroutineSlack)
}

func TestReconnectsLeakNothing(t *testing.T) {
	f := newLightFixture(t, 1)
	f.link.SetRoundTrip(0)
	f.Pipe.Connections, f.Pipe.ReconnectBackoff, f.Conf.Producer.Retry.Backoff = 1, time.Millisecond, 0
	f.startWarm(1)
	goroutines := producerGoroutines()

	f.onResponses(cut, every(2))
	for f.connection(0).Reconnects < 200 {
		f.succeed(f.send(0, 1)...)
	}
	assert.LessOrEqual(t, producerGoroutines(), goroutines+2*goroutineSlack)
	assert.LessOrEqual(t, f.link.Stats().Open, 10)
}

func TestProducersThatEndOrNeverStartLeakNothing(t *testing.T) {
	f := newLightFixture(t, 1).with(patient)
	f.link.SetRoundTrip(0)
	f.Conf.Metadata.Retry.Max = 0
	awaitNothingLeft := func() {
		f.Poll("every goroutine and connection to end", func() bool {
			return producerGoroutines() == 0 && f.link.Stats().Open == 0
		})
	}

	for range 50 {
		producer := f.startAsync()
		f.pump(producer, f.tracked(1, 1))
		require.NoError(t, producer.Close())
	}
	awaitNothingLeft()

	f.refuseProducerIDs()
	_, err := f.Pipe.NewAsyncProducer(f.Cluster.Addrs(), f.Conf)
	require.ErrorIs(t, err, sarama.ErrClusterAuthorizationFailed)
	awaitNothingLeft()

	f.link.Refuse()
	_, err = f.Pipe.NewSyncProducer(f.Cluster.Addrs(), f.Conf)
	require.ErrorIs(t, err, sarama.ErrOutOfBrokers)
	awaitNothingLeft()
}

// goroutineSlack allows for those that come and go with a lookup or a handshake.
const goroutineSlack = 10

// producerGoroutines counts the goroutines that run in saramapipe or sarama.
func producerGoroutines() (count int) {
	var dump bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&dump, 2)
	for stack := range strings.SplitSeq(dump.String(), "\n\n") {
		if strings.Contains(stack, "saramapipe/saramapipe.") || strings.Contains(stack, "IBM/sarama.") {
			count++
		}
	}
	return count
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

package saramapipe_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

// A batch of one such record takes eight round trips to pass the gateway's window.
const (
	bulkRecordBytes = 8 * gatewayWindow
	bulkBatchTime   = 8 * gatewayRoundTrip
)

var bulkPadding = make(sarama.ByteEncoder, bulkRecordBytes)

// beginBulk hands a new producer a backlog of full batches, with one numbered message in each.
func (f *fixture) beginBulk(batches int) (p *saramapipe.Producer, results []<-chan error) {
	f.conf.Producer.MaxMessageBytes = bulkRecordBytes + 1000
	p = f.producer()
	for i := range batches {
		msg := numbered(i)
		msg.Key = bulkPadding
		results = append(results, f.send(p, msg))
	}
	return p, results
}

// sendBulk returns when the backlog is in the log, in order. took leaves out the first dial and its ApiVersions.
func (f *fixture) sendBulk(batches int) (stats saramapipe.Stats, took time.Duration) {
	f.Helper()
	p, results := f.beginBulk(batches)
	began := time.Now().Add(2 * gatewayRoundTrip)
	for _, result := range results {
		require.NoError(f, <-result)
	}
	f.requireLog(batches)
	return p.Stats(), time.Since(began)
}

func (f *fixture) awaitRelease(p *saramapipe.Producer) {
	for waited := 0; p.Stats().UploadsReleased == 0; waited++ {
		require.Less(f, waited, 300, "no upload is released")
		time.Sleep(gatewayRoundTrip)
	}
}

func TestByDefaultABacklogOnOnePartitionKeepsToOneConnection(t *testing.T) {
	for _, connections := range []int{0, 5} {
		inBubble(t, func(f *fixture) {
			f.pipe.Connections = connections
			g := f.behindGateway(0)
			stats, _ := f.sendBulk(60)
			assert.Equal(f, 2, g.dialCount(), "the other is the control connection")
			assert.Zero(f, stats.UploadsReleased+stats.UploadsTakenBack)
		})
	}
}

// Another client may take the place of a lost connection, where a broker limits them.
func TestSparesMakeWayForTheFirstConnection(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const batches = 30
		f.pipe.EarlyUploads = true
		g := f.behindGateway(0)
		p, results := f.beginBulk(batches)
		f.awaitRelease(p)
		g.cut(func(number int) bool { return number == controlDial })
		synctest.Wait()
		g.locked(func() { g.limit = len(g.open) - 1 })
		g.cut(func(number int) bool { return number == firstProduceDial })
		time.Sleep(gatewayRoundTrip)
		g.locked(func() { g.next = &mocks.Reply{Err: sarama.ErrNotEnoughReplicasAfterAppend} }) // for a resend
		for _, result := range results {
			require.NoError(f, <-result)
		}
		f.requireLog(batches)
	})
}

// Each session is renewed at a random share of its life, which decides how many uploads are taken back.
// So the gain is that of the median run.
func TestUploadsKeepTheirGainThroughSessionsOfAFewBatches(t *testing.T) {
	const batches = 60
	for session, runs := range map[time.Duration]int{0: 1, 3 * bulkBatchTime: 7, 8 * bulkBatchTime: 3} {
		t.Run(fmt.Sprint(session), func(t *testing.T) {
			times := make([]time.Duration, runs)
			for i := range times {
				inBubble(t, func(f *fixture) {
					f.pipe.EarlyUploads = true
					g := f.behindGateway(session)
					stats, took := f.sendBulk(batches)
					assert.Zero(f, g.expiredRequests())
					assert.Zero(f, stats.Retries)
					times[i] = took
				})
			}
			slices.Sort(times)
			assert.Less(t, times[runs/2], batches*bulkBatchTime/3)
		})
	}
}

func TestABacklogGetsThroughSessionsThatEndUnderItsUploads(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const batches = 30
		f.pipe.EarlyUploads = true
		f.behindGateway(bulkBatchTime * 3 / 2)
		stats, took := f.sendBulk(batches)
		assert.Positive(f, stats.UploadsTakenBack)
		assert.Less(f, took, batches*bulkBatchTime*3/2, "a redial for every other batch")
	})
}

func TestASessionThatEndedUnusedCostsNoRetry(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const session = time.Minute
		f.conf.Producer.Retry.Max, f.pipe.IdleTimeout = 0, 3*session
		g := f.behindGateway(session)
		p := f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		time.Sleep(2 * session)
		require.Equal(f, 1, f.broker.Connections())
		assert.NoError(f, <-f.send(p, numbered(1)))
		assert.Zero(f, g.expiredRequests())
	})
}

// A request waits in the socket behind those before it, and must still arrive within the session.
func TestABacklogOnOneConnectionRenewsItsSessionInTime(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const batches = 30
		f.pipe.Connections, f.conf.Producer.Retry.Max = 1, 0
		g := f.behindGateway(8 * bulkBatchTime)
		_, took := f.sendBulk(batches)
		assert.Zero(f, g.expiredRequests())
		assert.Equal(f, 2, g.dialCount(), "the other is the control connection")
		assert.Less(f, took, batches*bulkBatchTime*11/10)
	})
}

// The engine's simulation has such faults too, but no sockets, sessions or goroutines.
func TestResultsMatchTheLogWhateverMeetsAnUpload(t *testing.T) {
	var released, takenBack int64
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				random := rand.New(rand.NewPCG(seed, 0))
				f.pipe.EarlyUploads, f.pipe.Connections, f.conf.Producer.Retry.Max = true, 5*random.IntN(2), 100
				g := f.behindGateway(time.Duration(random.IntN(3)) * 4 * bulkBatchTime)
				p, results := f.beginBulk(50)
				f.awaitRelease(p)
				for range 6 {
					time.Sleep(time.Duration(random.Int64N(int64(bulkBatchTime))))
					g.misbehave(random)
				}
				ctx, cancel := context.WithTimeout(f.Context(), pick(random, 0, time.Hour))
				defer cancel()
				f.checkAgainstLog(results, p.Shutdown(ctx) != nil)
				stats := p.Stats()
				released, takenBack = released+stats.UploadsReleased, takenBack+stats.UploadsTakenBack
			})
		})
	}
	assert.Positive(t, released)
	assert.Positive(t, takenBack)
}

func (g *gateway) misbehave(random *rand.Rand) {
	replies := []mocks.Reply{
		{Drop: true, HangUp: true},
		{Err: sarama.ErrNotLeaderForPartition},
		{Throttle: bulkBatchTime},
		{Delay: 5 * bulkBatchTime},
	}
	switch fault, some := random.IntN(len(replies)+2), 1+random.IntN(4); fault {
	case len(replies):
		g.cut(func(number int) bool { return number%some == 0 })
	case len(replies) + 1:
		g.locked(func() { g.limit = 2 * some })
	default:
		g.locked(func() { g.next = &replies[fault] })
	}
}

// checkAgainstLog allows failures only if a Shutdown has cut the backlog short.
func (f *fixture) checkAgainstLog(results []<-chan error, cutShort bool) {
	errs := make([]error, len(results))
	for i, result := range results {
		errs[i] = <-result
	}
	time.Sleep(time.Minute) // for what is still on its way
	log := f.broker.Messages(topic, 0)
	for i, msg := range log {
		require.Equal(f, strconv.Itoa(i), string(msg.Value))
	}
	for i, err := range errs {
		assert.Empty(f, results[i], "a second result for %d", i)
		if err != nil {
			require.True(f, cutShort, "%d: %v", i, err)
			assert.ErrorIs(f, err, sarama.ErrShuttingDown)
		}
		if !errors.Is(err, saramapipe.ErrOutcomeUnknown) {
			assert.Equal(f, err == nil, i < len(log), "%d: %v", i, err)
		}
	}
	assert.Zero(f, f.broker.Connections())
}

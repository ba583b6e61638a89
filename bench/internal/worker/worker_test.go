package worker

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

func TestLatencyRunsFromWhenARecordWasDue(t *testing.T) {
	load := job.Load{Rate: 1000, WarmUp: 50 * time.Millisecond, Phases: []time.Duration{100 * time.Millisecond, 100 * time.Millisecond}}
	ackedAt := make([]time.Duration, 250)
	for record := range ackedAt {
		switch {
		case record < 50:
			ackedAt[record] = time.Hour
		case record < 150:
			ackedAt[record] = time.Duration(record+7) * time.Millisecond
		default: // a stall, after which all are answered at once
			ackedAt[record] = 250 * time.Millisecond
		}
	}
	assert.Equal(t, []job.Latency{{P50: 7, P99: 7, Max: 7}, {P50: 50, P99: 99, Max: 100}}, latencies(load, ackedAt))
}

// stub hands each record to a function, with its number from one.
type stub struct {
	records atomic.Int64
	handle  func(record int64, done func(error))
	done    Done
}

func (s *stub) Send(slot int, _ int32) {
	s.handle(s.records.Add(1), func(err error) { s.done(slot, err) })
}

func (s *stub) Requests() (int64, time.Time) { return s.records.Load(), time.Now() }

func (s *stub) BytesWritten() int64 { return 10 * s.records.Load() }
func (s *stub) Throttles() int64    { return 0 }

func (s *stub) perform(sent job.Load) (job.Outcome, error) {
	sent.Partitions, sent.Size, sent.Phases = 2, 10, append(sent.Phases, 20*time.Millisecond)
	return perform(job.Job{Load: sent}, func(_ job.Job, _ []load.Record, done Done) (Client, error) {
		s.done = done
		return s, nil
	}, func() {})
}

func TestCountsBoundWhatTheClientWasGiven(t *testing.T) {
	for name, load := range map[string]job.Load{"paced": {Rate: 1000}, "flood": {}, "callers": {Callers: 4}} {
		t.Run(name, func(t *testing.T) {
			client := &stub{handle: func(_ int64, done func(error)) { done(nil) }}
			outcome, err := client.perform(load)
			require.NoError(t, err)
			assert.Greater(t, outcome.Acked, int64(2), "more than the priming")
			assert.LessOrEqual(t, outcome.Acked, client.records.Load())
			assert.GreaterOrEqual(t, outcome.Sent, client.records.Load())
		})
	}
}

func TestAFloodKeepsSoManyRecordsOutstanding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open, most atomic.Int64
		outcome, err := (&stub{handle: func(record int64, done func(error)) {
			most.Store(max(most.Load(), open.Add(1)))
			if record != 10 { // which holds up no other
				time.AfterFunc(5*time.Millisecond, func() {
					open.Add(-1)
					done(nil)
				})
			}
		}}).perform(job.Load{Outstanding: 20})
		require.NoError(t, err)
		assert.EqualValues(t, 20, most.Load())
		assert.Greater(t, outcome.Acked, int64(60))
	})
}

func TestARecordWithoutAResultCountsWithItsAge(t *testing.T) {
	load := job.Load{Rate: 1000}
	outcome, err := (&stub{handle: func(record int64, done func(error)) {
		if record != 10 {
			done(nil)
		}
	}}).perform(load)
	require.NoError(t, err)
	assert.True(t, outcome.Behind)
	assert.Equal(t, []int64{22, 21}, []int64{outcome.Sent, outcome.Acked})
	assert.GreaterOrEqual(t, outcome.Phases[0].Max, float64(load.DrainTimeout().Milliseconds()))
}

func TestAFailedRecordFailsTheRun(t *testing.T) {
	refused := errors.New("refused")
	for _, load := range []job.Load{{Rate: 1000}, {}} {
		for _, from := range []int64{1, 5} {
			_, err := (&stub{handle: func(record int64, done func(error)) {
				if record >= from {
					done(refused)
				} else {
					done(nil)
				}
			}}).perform(load)
			assert.ErrorIs(t, err, refused)
		}
	}
}

func TestFailuresAreCountedUnderADeliveryTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expired := errors.New("expired")
		outcome, err := (&stub{handle: func(record int64, done func(error)) {
			switch record { // the first two prime, and the rest fall due each millisecond
			case 10, 11, 12:
				done(expired)
			case 13, 14:
				done(ErrUnknown)
			default:
				done(nil)
			}
		}}).perform(job.Load{Rate: 1000, WarmUp: time.Millisecond, DeliveryTimeout: time.Second})
		require.NoError(t, err)
		assert.Equal(t, []int64{23, 18, 5}, []int64{outcome.Sent, outcome.Acked, outcome.Failed})
		assert.Equal(t, "expired", outcome.FirstFailure)
		assert.InDelta(t, 0.1, outcome.Unknown, 0.01)
		assert.False(t, outcome.Behind)
		assert.Equal(t, []job.Latency{{}}, outcome.Phases, "a failure has no latency")
	})
}

func TestABacklogIsKeptFullUntilTheLastPhase(t *testing.T) {
	const answerTime = 10 * time.Millisecond
	for name, c := range map[string]struct {
		lead          []time.Duration
		sent, written int64
	}{
		"one phase":  {sent: 2 + 5, written: 10 * 2},
		"two phases": {lead: []time.Duration{5 * answerTime / 2}, sent: 2 + 3*5, written: 10 * (2 + 3*5)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				outcome, err := (&stub{handle: func(_ int64, done func(error)) {
					time.AfterFunc(answerTime, func() { done(nil) })
				}}).perform(job.Load{Queued: 5, Phases: c.lead})
				require.NoError(t, err)
				assert.Equal(t, []int64{c.sent, c.sent, c.written}, []int64{outcome.Sent, outcome.Acked, outcome.WrittenBefore})
				assert.False(t, outcome.Behind)
			})
		})
	}
}

func TestABacklogThatDoesNotDrainIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcome, err := (&stub{handle: func(record int64, done func(error)) {
			if record != 4 {
				done(nil)
			}
		}}).perform(job.Load{Queued: 5})
		require.NoError(t, err)
		assert.True(t, outcome.Behind)
	})
}

// tally counts its records by partition.
type tally struct {
	mu     sync.Mutex
	counts [4]int
	done   Done
}

func (c *tally) Send(slot int, partition int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[partition]++
	c.done(slot, nil)
}

func (c *tally) Requests() (int64, time.Time) { return 0, time.Now() }

func TestEachProducerOfAFleetSendsToEveryPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := make(chan *tally, 6)
		sent := job.Load{Partitions: 4, Size: 10, Producers: cap(clients), Rate: 240, WarmUp: 100 * time.Millisecond, Phases: []time.Duration{time.Second}}
		outcome, err := perform(job.Job{Load: sent}, func(_ job.Job, _ []load.Record, done Done) (Client, error) {
			client := &tally{done: done}
			clients <- client
			return client, nil
		}, func() {})
		require.NoError(t, err)
		assert.Zero(t, outcome.Phases[0].Max, "each result finds its record")
		require.Len(t, clients, cap(clients))
		for range cap(clients) {
			assert.Equal(t, [4]int{12, 12, 12, 12}, (<-clients).counts)
		}
	})
}

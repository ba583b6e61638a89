package worker

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/bench/internal/job"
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

func (s *stub) perform(load job.Load) (job.Outcome, error) {
	load.Partitions, load.Size, load.Phases = 2, 10, []time.Duration{20 * time.Millisecond}
	return perform(job.Job{Load: load}, func(_ job.Job, _ [][]byte, done Done) (Client, error) {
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

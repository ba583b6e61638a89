package load_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

const ms = time.Millisecond

func TestPaceKeepsItsScheduleWhenTheCallerStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		schedule := load.Schedule{Start: time.Now(), Rate: 100}
		ctx, cancel := context.WithTimeout(t.Context(), 55*ms)
		defer cancel()
		var dueAt, yieldedAt []time.Duration
		for record, due := range schedule.Pace(ctx, math.MaxInt) {
			dueAt, yieldedAt = append(dueAt, due.Sub(schedule.Start)), append(yieldedAt, time.Since(schedule.Start))
			if record == 1 {
				time.Sleep(25 * ms)
			}
		}
		assert.Equal(t, []time.Duration{0, 10 * ms, 20 * ms, 30 * ms, 40 * ms, 50 * ms}, dueAt)
		assert.Equal(t, []time.Duration{0, 10 * ms, 35 * ms, 35 * ms, 40 * ms, 50 * ms}, yieldedAt)
		assert.Equal(t, 55*ms, time.Since(schedule.Start))
	})
}

func TestALoadAllocatesNothingForARecord(t *testing.T) {
	const records = 500
	values, bytes := load.NewValues(100), 0
	allocations := testing.AllocsPerRun(1, func() {
		bytes = 0
		for range (load.Schedule{Start: time.Now(), Rate: 10_000}).Pace(t.Context(), records) {
			bytes += len(values.Next())
		}
	})
	assert.Equal(t, 100*records, bytes)
	assert.Less(t, allocations, 20.0)
}

func TestPercentileIsTheNearestRank(t *testing.T) {
	for _, count := range []int{1000, 11_000, 41_000} {
		var samples []time.Duration
		for rank := count; rank > 0; rank-- {
			samples = append(samples, time.Duration(rank))
		}
		latencies := load.NewLatencies(samples)
		for percent, want := range map[float64]int{0: 1, 50: count / 2, 50.001: count/2 + 1, 99.9: count / 1000 * 999, 100: count} {
			assert.EqualValues(t, want, latencies.Percentile(percent), "p%v of %d", percent, count)
		}
	}
	assert.Zero(t, load.Latencies{}.Percentile(50))
}

func TestResultsThatComeInLumpsAreNoBacklog(t *testing.T) {
	stream := load.Stream{Rate: 200, WarmUp: 2 * time.Second, Duration: 2500 * ms}
	start := time.Now()
	for linger := 10 * ms; linger < 2*time.Second; linger += 10 * ms {
		meter := load.NewMeter(stream, start)
		for due := time.Duration(0); due < stream.Length(); due += 5 * ms {
			meter.Succeeded(start.Add(due), start.Add(due.Truncate(linger)+linger+70*ms))
		}
		assert.InDelta(t, 200, meter.Result().Rate, 0.01, linger)
	}
}

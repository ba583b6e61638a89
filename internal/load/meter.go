package load

import (
	"math"
	"slices"
	"time"
)

// Result is what a run measured.
type Result struct {
	// P50, P99 and Max are over the successes that fell due after the warm-up.
	P50, P99, Max time.Duration
	// Rate is those successes a second. It is below the stream's when the
	// producer falls behind.
	Rate float64

	Failed     int // over the whole run
	FirstError error
}

type meter struct {
	from      time.Time // the end of the warm-up
	duration  time.Duration
	latencies []time.Duration
	first     time.Time // of the measured successes
	last      time.Time

	failures   int
	firstError error
}

func newMeter(stream Stream, start time.Time) *meter {
	return &meter{
		from:      start.Add(stream.WarmUp),
		duration:  stream.Duration,
		latencies: make([]time.Duration, 0, stream.recordsIn(stream.Duration)+1),
	}
}

func (m *meter) succeeded(due, now time.Time) {
	if due.Before(m.from) {
		return
	}
	if len(m.latencies) == 0 {
		m.first = now
	}
	m.last = now
	m.latencies = append(m.latencies, now.Sub(due))
}

func (m *meter) failed(err error) {
	if m.failures == 0 {
		m.firstError = err
	}
	m.failures++
}

func (m *meter) result() Result {
	slices.Sort(m.latencies)
	return Result{
		P50:        percentile(m.latencies, 50),
		P99:        percentile(m.latencies, 99),
		Max:        percentile(m.latencies, 100),
		Rate:       float64(len(m.latencies)) / max(m.duration, m.last.Sub(m.first)).Seconds(),
		Failed:     m.failures,
		FirstError: m.firstError,
	}
}

// percentile picks by nearest rank.
func percentile(sorted []time.Duration, percent float64) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[int(math.Ceil(percent*float64(len(sorted))/100))-1]
}

package load

import "time"

// Result is what a run measured.
type Result struct {
	// Latencies are those of the successes that fell due after the warm-up.
	Latencies Latencies
	// Elapsed runs from the end of the warm-up to the last of those successes.
	Elapsed time.Duration
	// Rate is those successes a second, if the stream ran to its end. It is below
	// the stream's when the producer falls behind.
	Rate float64

	Failed     int // over the whole run
	FirstError error
}

// Meter gathers a stream's results, on one goroutine.
type Meter struct {
	from        time.Time // the end of the warm-up
	duration    time.Duration
	samples     []time.Duration
	first, last time.Time     // of the measured successes
	pause       time.Duration // the longest between two of them

	failures   int
	firstError error
}

// NewMeter returns the meter for a stream that begins at start.
func NewMeter(stream Stream, start time.Time) *Meter {
	from := start.Add(stream.WarmUp)
	return &Meter{
		from: from, first: from, last: from, duration: stream.Duration,
		samples: make([]time.Duration, 0, Schedule{Rate: stream.Rate}.RecordsIn(stream.Duration)+1),
	}
}

// Succeeded notes the success of a record.
func (m *Meter) Succeeded(due, now time.Time) {
	if due.Before(m.from) {
		return
	}
	if len(m.samples) == 0 {
		m.first, m.last = now, now
	}
	m.last, m.pause = now, max(m.pause, now.Sub(m.last))
	m.samples = append(m.samples, now.Sub(due))
}

// Failed notes the failure of a record.
func (m *Meter) Failed(err error) {
	if m.failures == 0 {
		m.firstError = err
	}
	m.failures++
}

// Result ends the measurement.
func (m *Meter) Result() Result {
	// Results come in lumps, as with a linger, and the last lump may end after the stream. That is no backlog.
	span := m.last.Sub(m.first)
	if span-m.pause <= m.duration {
		span = m.duration
	}
	return Result{
		Latencies:  NewLatencies(m.samples),
		Elapsed:    m.last.Sub(m.from),
		Rate:       float64(len(m.samples)) / span.Seconds(),
		Failed:     m.failures,
		FirstError: m.firstError,
	}
}

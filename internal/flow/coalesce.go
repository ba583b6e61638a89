package flow

import "time"

const (
	// A connection rests for each batch of its last request, and up to MinGap for the
	// records. A broker takes about as long over them, so a light load never waits.
	delayPerBatch  = 10 * time.Microsecond
	delayPerRecord = 2 * time.Microsecond
	// leastRest is the shortest that is worth a timer.
	minDelay = 100 * time.Microsecond
	// A rest was in vain if it gathered less than one record in each sparseGap, or
	// none in its last quarter.
	sparseGap = 10 * time.Microsecond
	// After mostVainRests in a row, the senders must be waiting for their results.
	// There is no rest then for restlessTime.
	maxUselessDelays = 3
	delayHoldoff     = 100 * time.Millisecond
)

// rest holds partial requests back even on an idle connection. A dense stream to a
// near broker would otherwise spend both sides' CPU on tiny batches.
type coalesceDelay struct {
	began, until time.Time
	held         bool // a request has waited for it
	useless      int
	offUntil     time.Time
}

func (r *coalesceDelay) holds(now time.Time) bool {
	holds := r.until.After(now)
	r.held = r.held || holds
	return holds
}

// begin takes the request that is leaving, which ends the rest before it.
func (r *coalesceDelay) begin(batches, records int, lastRecord, now time.Time) {
	switch lasted := now.Sub(r.began); {
	case !r.held:
	case lasted <= time.Duration(records)*sparseGap && now.Sub(lastRecord) <= lasted/4:
		r.useless = 0
	case r.useless+1 < maxUselessDelays:
		r.useless++
	default:
		r.useless, r.offUntil = 0, now.Add(delayHoldoff)
	}
	length := time.Duration(batches)*delayPerBatch + min(time.Duration(records)*delayPerRecord, MinGap)
	if length < minDelay || now.Before(r.offUntil) {
		length = 0
	}
	r.began, r.until, r.held = now, now.Add(length), false
}

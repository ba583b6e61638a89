package engine

import "time"

const (
	// A lane rests for each batch of its last request, and up to minGap for the
	// records. A broker takes about as long over them, so a light load never waits.
	restByBatch  = 10 * time.Microsecond
	restByRecord = 2 * time.Microsecond
	// leastRest is the shortest that is worth a timer.
	leastRest = 100 * time.Microsecond
	// A rest was in vain if it gathered less than one record in each sparseGap, or
	// none in its last quarter.
	sparseGap = 10 * time.Microsecond
	// After mostVainRests in a row, the senders must be waiting for their results.
	// There is no rest then for restlessTime.
	mostVainRests = 3
	restlessTime  = 100 * time.Millisecond
)

// rest holds partial requests back even on an idle lane. A dense stream to a
// near broker would otherwise spend both sides' CPU on tiny batches.
type rest struct {
	began, until  time.Time
	held          bool // a request has waited for it
	vain          int
	restlessUntil time.Time
}

func (r *rest) holds(now time.Time) bool {
	holds := r.until.After(now)
	r.held = r.held || holds
	return holds
}

// begin takes the request that is leaving, which ends the rest before it.
func (r *rest) begin(batches, records int, lastRecord, now time.Time) {
	switch lasted := now.Sub(r.began); {
	case !r.held:
	case lasted <= time.Duration(records)*sparseGap && now.Sub(lastRecord) <= lasted/4:
		r.vain = 0
	case r.vain+1 < mostVainRests:
		r.vain++
	default:
		r.vain, r.restlessUntil = 0, now.Add(restlessTime)
	}
	length := time.Duration(batches)*restByBatch + min(time.Duration(records)*restByRecord, minGap)
	if length < leastRest || now.Before(r.restlessUntil) {
		length = 0
	}
	r.began, r.until, r.held = now, now.Add(length), false
}

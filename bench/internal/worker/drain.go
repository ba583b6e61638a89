package worker

import (
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

// drain keeps Queued records without a result until the last phase begins, and
// then waits for their results. Only that wait is measured.
func (r *run) drain() (job.Outcome, error) {
	metered, ok := r.client.(Metered)
	if !ok {
		return job.Outcome{}, fmt.Errorf("%s does not count the bytes that it writes", r.Library)
	}
	defer r.stopped.Store(true)
	lead, length := r.Window()
	until, written := time.Now().Add(lead), metered.BytesWritten()
	for record := 0; record < r.Queued || time.Now().Before(until); {
		if slot := record % r.Queued; r.busy[slot].Load() {
			time.Sleep(time.Millisecond)
		} else {
			r.send(slot, record)
			record++
		}
	}
	if lead > 0 {
		written = metered.BytesWritten()
	}

	var drained bool
	outcome, err := r.measure(func() error {
		drained = r.await(length+r.DrainTimeout(), func() bool { return r.resolved() == r.sent.Load() })
		return nil
	})
	outcome.Behind, outcome.WrittenBefore = !drained, written
	return outcome, err
}

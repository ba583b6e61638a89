package worker

import (
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

// waveLength is enough for the results of one answer to be delivered.
const waveLength = 10 * time.Millisecond

// flood sends as fast as the client takes records.
func (r *run) flood() (job.Outcome, error) {
	if r.Callers == 0 {
		go func() {
			for record := 0; r.awaitRoom() && r.claim(record%len(r.busy)); record++ {
				r.send(record%len(r.busy), record)
			}
		}()
	}
	for caller := range r.Callers {
		go func() {
			for record := caller; r.claim(caller); record++ {
				r.send(caller, record)
			}
		}()
	}
	defer func() {
		r.stopped.Store(true)
		r.await(r.DrainTimeout(), func() bool { return r.acked.Load() == r.sent.Load() })
	}()

	if err := r.waveAfter(r.WarmUp); err != nil {
		return job.Outcome{}, err
	}
	return r.measure(func() error { return r.waveAfter(r.Measured()) })
}

// awaitRoom waits until fewer than Outstanding records lack a result, and reports whether the run goes on.
func (r *run) awaitRoom() bool {
	for r.Outstanding > 0 && r.sent.Load()-r.resolved() >= int64(r.Outstanding) {
		if r.stopped.Load() {
			return false
		}
		time.Sleep(time.Millisecond)
	}
	return true
}

// waveAfter sleeps, and then waits for the next wave of results to pass. On a
// slow link waves are most of a second apart, so a rate is only right when
// it is taken from one to another.
func (r *run) waveAfter(pause time.Duration) error {
	time.Sleep(pause)
	before := r.acked.Load()
	if !r.await(stallTimeout, func() bool { return r.acked.Load() > before }) {
		return fmt.Errorf("no result for %v", stallTimeout)
	}
	time.Sleep(waveLength)
	return nil
}

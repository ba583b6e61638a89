package worker

import (
	"cmp"
	"fmt"
	"runtime"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

// Grouping is a Client that can send a load's Group together.
type Grouping interface {
	// BeginGroup precedes the group's calls of Send.
	BeginGroup() error
	// EndGroup returns once the group is written, and in a transaction committed.
	EndGroup() error
}

// groups sends one group after another, and measures a whole number of them.
func (r *run) groups() (job.Outcome, error) {
	if err := r.sendGroupsFor(r.WarmUp); err != nil {
		return job.Outcome{}, err
	}
	return r.measure(func() error { return r.sendGroupsFor(r.Measured()) })
}

func (r *run) sendGroupsFor(length time.Duration) error {
	for start := time.Now(); time.Since(start) < length; {
		if err := r.sendGroup(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) sendGroup() error {
	client, ok := r.client.(Grouping)
	if !ok {
		return fmt.Errorf("%s does not send records in groups", r.Library)
	}
	if err := client.BeginGroup(); err != nil {
		return fmt.Errorf("begin a group: %w", err)
	}
	start := time.Now()
	for slot := range r.Group {
		if r.Spread > 0 {
			r.sleeper.Until(start.Add(r.Spread*time.Duration(slot+1)/time.Duration(r.Group)), nil)
		}
		r.send(slot, slot)
	}
	if err := client.EndGroup(); err != nil {
		return fmt.Errorf("end a group: %w", err)
	}
	runtime.Gosched() // The last result may have been received, but not yet counted.
	if !r.await(stallTimeout, func() bool { return r.acked.Load() == r.sent.Load() }) {
		return cmp.Or(r.err(), fmt.Errorf("a group has ended with %d results missing", r.sent.Load()-r.acked.Load()))
	}
	return nil
}

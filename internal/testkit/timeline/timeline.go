// Package timeline is the virtual time of the engine's simulations.
package timeline

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Start is the time at which every timeline begins.
const Start = mono.Start

// Timestamp returns what a record would carry for a time, whose zero is taken to be 1970.
func Timestamp(t mono.Time) int64 { return t.Sub(0).Milliseconds() }

// Timeline runs events by their time, and those of one time in the order of their making.
type Timeline struct {
	// Elapsed is the time of the event that is running.
	Elapsed time.Duration
	// Made counts the events.
	Made int
	// queue is a binary heap. Package heap would allocate for each of billions of events.
	queue []event
}

type event struct {
	at     time.Duration
	order  int
	action func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

// Now returns the present time.
func (t *Timeline) Now() mono.Time { return Start.Add(t.Elapsed) }

// At is After for a point in time.
func (t *Timeline) At(when mono.Time, action func()) { t.After(when.Sub(t.Now()), action) }

// After arranges for action to run once delay has passed.
func (t *Timeline) After(delay time.Duration, action func()) {
	t.Made++
	t.queue = append(t.queue, event{at: t.Elapsed + max(delay, 0), order: t.Made, action: action})
	for q, i := t.queue, len(t.queue)-1; i > 0 && q[i].before(&q[(i-1)/2]); i = (i - 1) / 2 {
		q[i], q[(i-1)/2] = q[(i-1)/2], q[i]
	}
}

// Step runs the next event, and reports whether there was one.
func (t *Timeline) Step() bool {
	q, last := t.queue, len(t.queue)-1
	if last < 0 {
		return false
	}
	next := q[0]
	q[0], t.queue = q[last], q[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && q[child+1].before(&q[child]) {
			child++
		}
		if !q[child].before(&q[i]) {
			break
		}
		q[i], q[child] = q[child], q[i]
	}
	t.Elapsed = next.at
	next.action()
	return true
}

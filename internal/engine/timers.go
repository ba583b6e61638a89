package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// scanGap is the least time between two passes over all partitions. It keeps
// thousands of distinct backoffs from costing a pass each.
const scanGap = 5 * time.Millisecond

// timers folds all of the engine's deadlines into one timer.
type timers struct {
	tickAt   mono.Time // the earliest deadline of any kind
	scanAt   mono.Time // the earliest that belongs to a partition
	lastScan mono.Time
}

// Tick acts on the deadlines that have passed. Calling it early does no harm.
func (e *Engine[M]) Tick(now mono.Time) {
	e.now = now
	c := &e.timers
	c.tickAt = 0
	if e.isDue(e.producerID.giveUpAt) {
		e.setProducerID(producerIDSource{state: producerIDAbsent})
	}
	for _, b := range e.brokerList {
		b.tick()
	}
	if e.isDue(c.scanAt) {
		c.scanAt, c.lastScan = 0, now
		for _, p := range e.partitions {
			if p.records == 0 && !p.retry.pause.active { // Most may be of topics that are no longer used.
				continue
			}
			e.uploader.endIfLate(p)
			p.expire()
			p.retry.resumeIfDue()
			p.advance()
		}
	}
}

// isDue reports whether a deadline has passed, and otherwise keeps it on the timer. Zero is no deadline.
func (e *Engine[M]) isDue(deadline mono.Time) bool {
	if deadline.After(e.now) {
		e.tickBy(deadline)
		return false
	}
	return !deadline.IsZero()
}

func (e *Engine[M]) tickBy(t mono.Time) {
	if c := &e.timers; c.tickAt.IsZero() || t.Before(c.tickAt) {
		c.tickAt, e.effects.TickAt = t, t
	}
}

func (e *Engine[M]) scanBy(t mono.Time) {
	c := &e.timers
	if earliest := c.lastScan.Add(scanGap); t.Before(earliest) {
		t = earliest
	}
	if c.scanAt.IsZero() || t.Before(c.scanAt) {
		c.scanAt = t
		e.tickBy(t)
	}
}

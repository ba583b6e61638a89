package engine

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
)

// divert moves the partitions of a connection that could not be opened to one that is open,
// and reports whether there is one. The broker is then up, and limits connections.
func (c *Conn[M]) divert() bool {
	e, b := c.engine, c.broker
	open := slices.IndexFunc(b.conns[:b.active], func(other *Conn[M]) bool { return other.connected })
	if open < 0 {
		return false
	}
	for _, p := range e.partitions {
		if p.conn == c {
			p.moveTo(b.conns[open])
			p.advance()
		}
	}
	if b.divertedUntil.IsZero() {
		b.divertedUntil = e.now.Add(flow.MinHold)
		e.tickBy(b.divertedUntil)
	}
	return true
}

// endDiversionIfDue shares the partitions out over all connections again.
func (b *broker[M]) endDiversionIfDue() {
	switch {
	case b.divertedUntil.IsZero():
	case b.divertedUntil.After(b.engine.now):
		b.engine.tickBy(b.divertedUntil)
	default:
		b.divertedUntil = time.Time{}
		b.shareOut()
	}
}

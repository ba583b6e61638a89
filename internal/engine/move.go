package engine

import (
	"slices"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
)

// mover changes a partition's connection.
type mover[M any] struct {
	p  *Partition[M]
	to *Conn[M] // set while it drains in order to move
}

// moveTo has the partition change to another connection of its broker. It sends
// nothing new until then, since there is no order across connections.
func (m *mover[M]) moveTo(c *Conn[M]) {
	if c == m.p.conn {
		c = nil
	}
	b := m.p.conn.broker
	if m.to != nil {
		b.moving--
	}
	if m.to = c; c != nil {
		b.moving++
	} else if b.moving == 0 {
		b.sampler.Restart()
	}
}

// moveIfDrained follows moveTo. Nothing may be in flight. A resend pass has to
// start afresh on a new connection anyway, so it may as well start elsewhere.
func (m *mover[M]) moveIfDrained() {
	if p := m.p; m.to != nil && (len(p.stream.Unacked()) == 0 || !p.conn.connected) {
		m.setConn(m.to)
		p.stream.OnNewConnection()
		p.advanceStream()
	}
}

func (m *mover[M]) setConn(c *Conn[M]) {
	p, uploader := m.p, &m.p.engine.uploader
	if old := p.conn; old != nil {
		m.moveTo(old)
		old.setDemand(p, demandNone)
		old.members--
		old.broker.senders.Add(-p.records)
		if old.closeIfUnused(); uploader.hasWorkFor(old) {
			old.wake()
		}
	}
	if p.conn = c; c != nil {
		c.members++
		c.broker.senders.Add(p.records)
		uploader.takeBackFrom(c)
	}
}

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
			p.mover.moveTo(b.conns[open])
			p.advance()
		}
	}
	if b.divertedUntil.IsZero() {
		b.divertedUntil = e.now.Add(flow.MinHold)
		e.tickBy(b.divertedUntil)
	}
	return true
}

package engine

import (
	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// broker is what the connections to one broker have in common.
type broker[M any] struct {
	engine         *Engine[M]
	conns          []*Conn[M]
	assigned       int
	inFlight       int
	lastSend       mono.Time
	busySince      mono.Time // when it was last given something to do after having nothing
	pricedAt       mono.Time // when a request last left that had waited for its price
	throttledUntil mono.Time
	linger         lingerState[M]
	probing        bool // a Read with Probe is under way

	senders     flow.Senders
	sendersWait bool // the latest record has brought their count back to its peak
	repriceAt   int  // the count at which a request that waits for its price is judged again

	// active is the number of connections in use. It becomes target once the connections in
	// between have connected, so that no partition waits for a dial.
	active, target int
	spares         int       // connections that take uploads
	moving         int       // partitions that are draining for another connection
	divertedUntil  mono.Time // see divert
	sampler        flow.Sampler
	scaler         flow.Scaler
	roundTrips     roundTrips
}

func (e *Engine[M]) broker(id int32) *broker[M] {
	if b := e.brokers[id]; b != nil {
		return b
	}
	b := &broker[M]{engine: e, active: e.opts.Conns}
	if e.opts.Scale {
		b.active = 1
	}
	b.target, b.scaler = b.active, flow.Scaler{Base: b.active, Fixed: !e.opts.Scale, Timeout: e.opts.RequestTimeout}
	shared := new(readyQueue[M])
	for i := range e.opts.Conns {
		c := &Conn[M]{Broker: id, Index: i, engine: e, broker: b, readyQueue: shared, flow: flow.NewPacer(e.opts.flowParams())}
		if !e.opts.Relaxed {
			c.readyQueue = new(readyQueue[M])
		}
		b.conns = append(b.conns, c)
	}
	e.brokers[id] = b
	e.brokerList = append(e.brokerList, b)
	return b
}

// assignConn takes the connections in turn. Relaxed partitions all stand on the
// first, whose ready queue the others share.
func (b *broker[M]) assignConn() *Conn[M] {
	if b.engine.opts.Relaxed {
		return b.conns[0]
	}
	b.assigned++
	return b.conns[(b.assigned-1)%b.active]
}

// partitions returns the broker's partitions that have, or have not, been in use since a time.
func (b *broker[M]) partitions(since mono.Time, busy bool) (found []*Partition[M]) {
	for _, p := range b.engine.partitions {
		if p.conn != nil && p.conn.broker == b && busy == (p.oldest() != nil || !p.stream.LastAck().Before(since)) {
			found = append(found, p)
		}
	}
	return found
}

func (b *broker[M]) aimFor(width flow.Width) {
	if width == b.width() {
		return
	}
	if b.target = width.Conns; b.target > b.active {
		for _, c := range b.conns[b.active:b.target] {
			c.wake()
		}
	}
	if b.engine.uploader.setSpares(b, width.Spares); b.isWidened() {
		b.engine.tickBy(b.scaler.ExpiresAt())
	}
	b.reachTarget()
}

func (b *broker[M]) isWidened() bool { return b.target > b.scaler.Base || b.spares > 0 }

// reachTarget shares the partitions out anew, as soon as the connections are there.
func (b *broker[M]) reachTarget() {
	for i := b.active; i < b.target; i++ {
		if !b.conns[i].connected {
			return
		}
	}
	if b.active != b.target {
		if before := b.conns[0].flow.Snapshot(b.engine.now); b.target > b.active {
			for _, c := range b.conns[:b.target] {
				c.flow.OnShared(before, float64(b.active)/float64(b.target))
			}
		}
		b.active = b.target
		b.shareOut()
	}
	for _, c := range b.conns {
		c.closeIfUnused()
		if c.Wanted() {
			c.wake()
		}
	}
}

// shareOut gives the connections in use the busy partitions in turn, and then the others.
func (b *broker[M]) shareOut() {
	b.assigned = 0
	since := b.inUseSince()
	for _, p := range append(b.partitions(since, true), b.partitions(since, false)...) {
		p.mover.moveTo(b.assignConn())
		p.advance()
	}
	b.sampler.Restart()
}

// shrinkTo gives up the connections from index on, and waits before it tries them again.
func (b *broker[M]) shrinkTo(index int) {
	width := b.width()
	for width.Conns+width.Spares > max(index, b.scaler.Base) {
		width = b.scaler.GiveUp(b.engine.now)
	}
	b.aimFor(width)
}

// tick is the broker's part of [Engine.Tick].
func (b *broker[M]) tick() {
	e := b.engine
	if e.isDue(b.linger.deadline) {
		b.endLinger()
	}
	if e.isDue(b.divertedUntil) {
		b.divertedUntil = 0
		b.shareOut()
	}
	if b.isWidened() && e.isDue(b.scaler.ExpiresAt()) {
		if b.aimFor(b.scaler.Expire(b.width(), e.now)); b.isWidened() {
			e.tickBy(b.scaler.ExpiresAt())
		}
	}
}

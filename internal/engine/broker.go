package engine

import "time"

// broker is what the lanes to one broker have in common.
type broker[M any] struct {
	engine         *Engine[M]
	lanes          []*Conn[M]
	assigned       int
	inFlight       int
	lastSend       time.Time
	busySince      time.Time // when it was last given something to do after having nothing
	throttledUntil time.Time
	linger         lingerState[M]

	// width is the number of lanes in use. It becomes target once the lanes in
	// between have connected, so that no partition waits for a dial.
	width, target int
	moving        int // partitions that are draining for another lane
	gauge         gauge
	widener       widener
}

func (e *Engine[M]) broker(id int32) *broker[M] {
	if b := e.brokers[id]; b != nil {
		return b
	}
	b := &broker[M]{engine: e, width: e.opts.Conns}
	if e.opts.Scale {
		b.width = 1
	}
	b.target = b.width
	shared := new(readyList[M])
	for i := range e.opts.Conns {
		l := &Conn[M]{Broker: id, Index: i, engine: e, broker: b, readyList: shared, pacer: newPacer(e.opts.MaxInFlight, e.opts.MaxRTT)}
		if !e.opts.Relaxed {
			l.readyList = new(readyList[M])
		}
		b.lanes = append(b.lanes, l)
	}
	e.brokers[id] = b
	e.brokerList = append(e.brokerList, b)
	return b
}

// assignLane takes the lanes in turn. Relaxed partitions all stand on the
// first, whose ready list the others share.
func (b *broker[M]) assignLane() *Conn[M] {
	if b.engine.opts.Relaxed {
		return b.lanes[0]
	}
	b.assigned++
	return b.lanes[(b.assigned-1)%b.width]
}

// measure takes the share of an acknowledged flight in the broker's load.
func (b *broker[M]) measure(answer load, baseRTT time.Duration) {
	e, since := b.engine, b.gauge.began
	if !b.gauge.record(answer, baseRTT, b.width, e.now) || !e.opts.Scale || b.target != b.width || b.moving > 0 {
		return
	}
	usable := func() int {
		if e.opts.Relaxed {
			return len(b.lanes)
		}
		return min(len(b.lanes), len(b.partitions(since, true)))
	}
	l := b.gauge.latest
	b.aimFor(b.widener.judge(l, b.isPressed(l, 1), b.width, usable, e.now))
}

// partitions returns the broker's partitions that have, or have not, been in use since a time.
func (b *broker[M]) partitions(since time.Time, busy bool) (found []*Partition[M]) {
	for _, p := range b.engine.partitions {
		if p.lane != nil && p.lane.broker == b && busy == (p.oldest() != nil || !p.lastAck.Before(since)) {
			found = append(found, p)
		}
	}
	return found
}

func (b *broker[M]) aimFor(target int) {
	if target == b.target {
		return
	}
	if b.target = target; target > b.width {
		b.widener.neededAt = b.engine.now
		b.engine.tickBy(b.engine.now.Add(narrowAfter))
		for _, l := range b.lanes[b.width:target] {
			l.wake()
		}
	}
	b.reachTarget()
}

// reachTarget shares the partitions out anew, as soon as the lanes are there.
func (b *broker[M]) reachTarget() {
	for i := b.width; i < b.target; i++ {
		if !b.lanes[i].connected {
			return
		}
	}
	if b.width != b.target {
		b.width, b.assigned = b.target, 0
		since := b.engine.now.Add(-2 * b.gauge.latest.span)
		for _, p := range append(b.partitions(since, true), b.partitions(since, false)...) {
			p.moveTo(b.assignLane())
			p.advance()
		}
		b.gauge.restart()
	}
	for _, l := range b.lanes {
		l.retireIfUnused()
		if l.Wanted() {
			l.wake()
		}
	}
}

// narrowBelow gives up the lanes from index on, and waits before it tries them again.
func (b *broker[M]) narrowBelow(index int) {
	target := b.target
	for target > index {
		target = b.widener.giveUp(b.engine.now)
	}
	b.aimFor(target)
}

func (e *Engine[M]) narrowIfDue() {
	if !e.opts.Scale {
		return
	}
	for _, b := range e.brokerList {
		if b.target > 1 && e.now.Sub(b.widener.neededAt) >= narrowAfter {
			b.aimFor(b.widener.stepBack(e.now))
		}
		if b.target > 1 {
			e.tickBy(b.widener.neededAt.Add(narrowAfter))
		}
	}
}

// sharedPace is when the next partial request may leave on any of a Relaxed
// broker's lanes. Without it they would all send together, and then all wait.
func (b *broker[M]) sharedPace(l *Conn[M]) time.Time {
	if !b.engine.opts.Relaxed || b.width == 1 || b.inFlight == 0 {
		return time.Time{}
	}
	return b.lastSend.Add(max(l.pacer.baseRTT/time.Duration(b.width*l.pacer.window), minGap))
}

// moveTo has the partition change to another lane of its broker. It sends
// nothing new until then, since there is no order across connections.
func (p *Partition[M]) moveTo(l *Conn[M]) {
	if l == p.lane {
		l = nil
	}
	b := p.lane.broker
	if p.nextLane != nil {
		b.moving--
	}
	if p.nextLane = l; l != nil {
		b.moving++
	} else if b.moving == 0 {
		b.gauge.restart()
	}
}

// moveIfDrained follows moveTo. Nothing may be outstanding. A round has to
// start afresh on a new connection anyway, so it may as well start elsewhere.
func (p *Partition[M]) moveIfDrained() {
	if p.nextLane != nil && (len(p.unresolved) == 0 || !p.lane.connected) {
		p.setLane(p.nextLane)
		if p.phase != confirming {
			p.interrupt() // Had the broker restarted, the old connection might never tell.
			p.nextPhase()
		}
	}
}

func (p *Partition[M]) setLane(l *Conn[M]) {
	if old := p.lane; old != nil {
		p.moveTo(old)
		old.list(p, demandNone)
		old.members--
		old.retireIfUnused()
	}
	if p.lane = l; l != nil {
		l.members++
	}
}

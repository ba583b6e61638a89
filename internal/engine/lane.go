package engine

import (
	"slices"
	"time"
)

// demand is how urgently a partition wants to send.
type demand uint8

const (
	demandNone    demand = iota
	demandPartial        // a batch with room left: waits for the window and the pace
	demandFull           // waits for the window only
	demandResend         // part of a round: waits for neither
)

// readyList holds the partitions that could send, in turn.
type readyList[M any] struct {
	first, last *Partition[M]
	ready       [demandResend + 1]int
}

// Conn is one connection to a broker, through all its reconnections.
type Conn[M any] struct {
	// Broker and Index identify the lane and never change.
	Broker int32
	Index  int

	engine   *Engine[M]
	broker   *broker[M]
	pacer    pacer
	inFlight int
	lost     bool // a flight was lost on the present connection
	overfull bool // the last flight could not hold all that was ready
	// connected is set by the first call of Next on a connection.
	connected bool
	members   int // partitions that stand on it

	*readyList[M]
}

// ConnStats is a snapshot of one lane.
type ConnStats struct {
	Window   int
	InFlight int
	BaseRTT  time.Duration
}

// Stats returns a snapshot of the lane.
func (l *Conn[M]) Stats() ConnStats {
	if l.isSpare() && l.inFlight == 0 {
		return ConnStats{}
	}
	return ConnStats{Window: l.pacer.window, InFlight: l.inFlight, BaseRTT: l.pacer.baseRTT}
}

// Wanted reports whether the lane has something to send, and so needs a connection.
func (l *Conn[M]) Wanted() bool {
	if l.isJoining() && !l.connected {
		return true
	}
	return l.first != nil && !l.isSpare()
}

// isJoining reports whether the lane is to be used once it has connected.
func (l *Conn[M]) isJoining() bool { return l.Index >= l.broker.width && l.Index < l.broker.target }

// isSpare reports whether the lane has no part in its broker's ready lists.
func (l *Conn[M]) isSpare() bool { return l.Index >= l.broker.width && l.members == 0 }

func (l *Conn[M]) isInUse() bool { return l.inFlight > 0 || l.connected && !l.isSpare() }

func (l *Conn[M]) retireIfUnused() {
	if l.connected && l.isSpare() && !l.isJoining() && l.inFlight == 0 {
		l.connected = false
		l.engine.effects.Close = append(l.engine.effects.Close, l)
	}
}

// demand is the most urgent demand among the ready partitions.
func (l *Conn[M]) demand() demand {
	d := demandResend
	for d > demandNone && l.ready[d] == 0 {
		d--
	}
	return d
}

// list records p's demand, and wakes the lane if it may now send sooner.
func (l *Conn[M]) list(p *Partition[M], d demand) {
	if d == p.queuedAs {
		return
	}
	if d > l.demand() {
		l.wakeForDemand()
	}
	if p.queuedAs == demandNone {
		l.link(p)
	} else {
		l.ready[p.queuedAs]--
	}
	if d == demandNone {
		l.unlink(p)
	} else {
		l.ready[d]++
	}
	p.queuedAs = d
}

func (l *Conn[M]) wakeForDemand() {
	b := l.broker
	if b.inFlight == 0 && l.first == nil {
		b.busySince = l.engine.now
	}
	if !l.engine.opts.Relaxed {
		l.wake()
		return
	}
	for _, sharing := range b.lanes[:b.width] {
		sharing.wake()
	}
}

func (l *Conn[M]) wake() {
	wake := &l.engine.effects.Wake
	if n := len(*wake); n == 0 || (*wake)[n-1] != l {
		*wake = append(*wake, l)
	}
}

func (l *Conn[M]) link(p *Partition[M]) {
	p.prev = l.last
	if l.last == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	l.last = p
}

func (l *Conn[M]) unlink(p *Partition[M]) {
	if p.prev == nil {
		l.first = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		l.last = p.prev
	} else {
		p.next.prev = p.prev
	}
	p.prev, p.next = nil, nil
}

// OnDisconnected reports that the lane's connection has ended, after all of its
// flights were answered or lost. Unless we closed it for being idle, the leaders
// on it are looked up again. It costs no retry in itself.
func (e *Engine[M]) OnDisconnected(l *Conn[M], idle bool, now time.Time) {
	e.now = now
	l.connected = false
	if l.lost {
		l.lost = false
		l.pacer.backOff()
	}
	for _, p := range e.partitions {
		if p.lane != l {
			continue
		}
		if !idle {
			e.markStale(p.topic)
		}
		if p.phase != confirming {
			p.interrupt() // A round counts only on one connection.
		}
		p.advance()
	}
}

// OnUnreachable reports that the lane could not connect. Whatever was ready to go
// on it pays a retry, unless another lane can take it.
func (e *Engine[M]) OnUnreachable(l *Conn[M], cause error, now time.Time) {
	e.now = now
	l.connected = false
	if e.opts.Scale && l.Index > 0 {
		// The broker may limit connections. If it is down, the first lane will tell.
		l.broker.narrowBelow(l.Index)
		for _, p := range e.partitions {
			if p.lane == l {
				p.advance()
			}
		}
		return
	}
	if e.opts.Relaxed && (l.Index > 0 || slices.ContainsFunc(l.broker.lanes, (*Conn[M]).isInUse)) {
		return
	}
	var ready []*Partition[M]
	for p := l.first; p != nil; p = p.next {
		ready = append(ready, p)
	}
	for _, p := range ready {
		p.stall(cause)
		p.setBack(cause, lookupAlways)
		p.advance()
	}
}

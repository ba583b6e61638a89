package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Linger holds the triggers that release a broker's new records; the first one
// reached counts. With all of them zero, nothing lingers.
type Linger struct {
	Bytes   int
	Records int
	Time    time.Duration
}

// lingerState counts what a broker was given since its last trigger.
type lingerState[M any] struct {
	records, bytes int
	deadline       mono.Time
	partitions     []*Partition[M]
	// untilDrained says that the trigger came with requests in flight. sarama would have waited for
	// their responses and taken later records along, so those linger only until none is left.
	untilDrained bool
}

// SetFlushing suspends or restores lingering and the price of a request, for while someone waits on the results.
func (e *Engine[M]) SetFlushing(on bool, now mono.Time) {
	e.now = now
	if e.flushing == on {
		return
	}
	if e.flushing = on; !on {
		return
	}
	e.EndLinger(now)
	for _, b := range e.brokerList {
		b.wakeForDemand()
	}
}

// Push ends the wait of each partial batch for its price, at the start of a flush. It is not for
// a sender who only waits for room, since that has more to come.
func (e *Engine[M]) Push(now mono.Time) {
	e.now = now
	e.pushes++
	for _, p := range e.partitions {
		if len(p.unsent) > 0 {
			p.nextBatchAt = now
			p.advance()
		}
	}
	for _, b := range e.brokerList {
		b.wakeForDemand()
	}
}

// mayPush reports whether the next request is not to be paced. A flush gives each connection
// one such request, and a commit one more for each AddPartitionsToTxn that it has to wait for.
func (c *Conn[M]) mayPush() bool { return c.engine.flushing && c.pushed != c.engine.pushes }

// EndLinger releases the records that linger now. It visits only their partitions.
func (e *Engine[M]) EndLinger(now mono.Time) {
	e.now = now
	for len(e.leaderless) > 0 {
		p := pop(&e.leaderless)
		p.linger.leaderless, p.linger.done = false, true
		p.advance()
	}
	for _, b := range e.brokerList {
		b.endLinger()
	}
}

// lingerer is a partition's part in lingering.
type lingerer[M any] struct {
	p          *Partition[M]
	done       bool       // for all of its unsent batches
	leaderless bool       // it is in Engine.leaderless
	at         *broker[M] // the broker whose next trigger will end its linger
}

// count counts new records towards the triggers of the partition's broker.
func (l *lingerer[M]) count(records, bytes int, filled bool) {
	p, e := l.p, l.p.engine
	limits := &e.opts.Linger
	if e.flushing || *limits == (Linger{}) {
		l.done = true
		return
	}
	if p.conn == nil {
		l.done = l.done || filled
		if !l.leaderless {
			l.leaderless, e.leaderless = true, append(e.leaderless, p)
		}
		return
	}

	b := p.conn.broker
	state := &b.linger
	if l.at != b {
		l.at = b
		state.bytes += batchOverhead
		state.partitions = append(state.partitions, p)
	}
	if limits.Time > 0 && state.deadline.IsZero() {
		state.deadline = e.now.Add(limits.Time)
		e.tickBy(state.deadline)
	}
	state.records += records
	state.bytes += bytes
	if filled ||
		e.opts.MaxRequestRecords > 0 && state.records >= e.opts.MaxRequestRecords ||
		limits.Records > 0 && state.records >= limits.Records ||
		limits.Bytes > 0 && state.bytes >= limits.Bytes {
		b.endLinger()
		state.untilDrained = b.inFlight > 0
	}
}

// afterMove counts what a partition brings along to a new leader.
func (l *lingerer[M]) afterMove() {
	p := l.p
	if l.done || len(p.unsent) == 0 {
		return
	}
	records, bytes := 0, 0
	for _, b := range p.unsent {
		records, bytes = records+b.count, bytes+b.size-batchOverhead
	}
	l.count(records, bytes, false)
}

func (b *broker[M]) endLinger() {
	lingering := b.linger.partitions
	b.linger = lingerState[M]{}
	for _, p := range lingering {
		if p.linger.at == b {
			p.linger.at = nil
		}
		p.linger.done = true
		p.advance()
	}
}

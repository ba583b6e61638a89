package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/engine/ordering"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file puts the engine's state into the numbers that package flow decides by.

// mayWrite reports whether the connection may begin a request now. If not, it
// returns when to ask again, or zero if it will be woken.
func (c *Conn[M]) mayWrite() (bool, mono.Time) {
	e, b := c.engine, c.broker
	c.dueAt = 0
	switch {
	case b.throttledUntil.After(e.now):
		return false, b.throttledUntil
	case c.inFlight >= e.opts.MaxInFlight:
		return false, 0
	}
	first := c.firstDue(e.now)
	if first == nil {
		c.priced = true
		return false, c.dueAt
	}

	q := c.queue()
	q.NextBytes = first.upcoming().size
	hold, at := c.flow.CanSend(q, e.now)
	if hold == flow.HoldNone && !q.Full {
		if at = b.sharedPace(c); at.After(e.now) {
			hold = flow.HoldBroker
		}
	}
	if hold == flow.HoldNone {
		if at = c.reserveSlot(); at.After(e.now) {
			hold = flow.HoldPrice
		}
	}
	if hold == flow.HoldPrice {
		// The price falls with the square root of the records, so this many pay for one more request in flight.
		n := max(c.inFlight, 1)
		c.priced, b.repriceAt = true, b.senders.Records()*(n+1)*(n+1)/(n*n)+1
	}
	return hold == flow.HoldNone, at
}

func (c *Conn[M]) queue() flow.Queue {
	b := c.broker
	return flow.Queue{
		Requests: c.inFlight, Bytes: c.bytesInFlight, Records: b.senders.Records() / b.active,
		Batches:     c.batchesInFlight + c.ready[demandIdle] + c.ready[demandPipelined],
		Full:        c.isBacklogged() || c.ready[demandResend] > 0,
		Last:        c.mayPush(),
		IdleBytes:   c.idleBytes,
		SendersWait: b.sendersWait || c.engine.flushing,
	}
}

func (c *Conn[M]) isBacklogged() bool { return c.ready[demandFull] > 0 || c.overfull && c.first != nil }

// reserveSlot returns when Options.MaxRequestRate lets the connection send. Connections are served in
// the order in which they asked. One that did not need its turn keeps it, but not to go right after another.
func (c *Conn[M]) reserveSlot() mono.Time {
	e := c.engine
	if e.opts.MaxRequestRate == 0 {
		return 0
	}
	gap := time.Second / time.Duration(e.opts.MaxRequestRate)
	if c.slot.IsZero() {
		c.slot = max(e.nextSlot, e.now)
		e.nextSlot = c.slot.Add(gap)
	}
	c.slot = max(c.slot, e.usedSlot.Add(gap))
	return c.slot
}

// sharedPace is when the next partial request may leave on any of a Relaxed
// broker's connections. Without it they would all send together, and then all wait.
func (b *broker[M]) sharedPace(c *Conn[M]) mono.Time {
	if !b.engine.opts.Relaxed || b.active == 1 || b.inFlight == 0 {
		return 0
	}
	s := c.flow.Snapshot(b.engine.now)
	return b.lastSend.Add(max(s.BaseRTT/time.Duration(b.active*s.Window), flow.MinGap))
}

// countRecords follows the records that the partition holds.
func (p *Partition[M]) countRecords(records int) {
	p.records += records
	if p.conn == nil {
		return
	}
	b := p.conn.broker
	b.sendersWait = b.senders.Add(records) && records > 0
	if records > 0 && (b.sendersWait || b.senders.Records() == b.repriceAt) {
		b.wakeForDemand()
	}
}

// countIdleBytes follows the batch with which a partition waits as [demandIdle].
func (p *Partition[M]) countIdleBytes(bytes int) {
	if p.queuedAs != demandIdle {
		return
	}
	c, full := p.conn, p.engine.opts.MaxRequestBytes
	p.idleBytes += bytes
	if c.idleBytes += bytes; c.idleBytes >= full && c.idleBytes-bytes < full {
		c.wakeForDemand()
	}
}

func (b *broker[M]) wakeForDemand() {
	for _, c := range b.conns[:b.active] {
		if c.first != nil {
			c.wake()
		}
	}
}

// priceNextBatch sets when the partition may follow the batch just taken with a
// partial one, if that is still in flight then.
func (p *Partition[M]) priceNextBatch(plan *flow.Plan) {
	now := p.engine.now
	if p.nextBatchAt = now; plan.BeginsPair {
		return
	}
	switch plan.Prefer {
	case flow.LowLatency:
	case flow.LowCost:
		p.nextBatchAt = mono.Never
	case flow.Balanced:
		// The unacked batches hold at least a round trip's records.
		unacked, bytes, records := p.stream.Unacked(), 0, 0
		for _, b := range unacked {
			bytes, records = bytes+b.size-batchOverhead, records+b.count
		}
		share := float64(plan.RTT) / float64(max(plan.RTT, now.Sub(unacked[0].accepted), 1))
		p.nextBatchAt = now.Add(p.topic.price.Gap(share*float64(bytes), share*float64(records), plan.RTT, now))
	}
	// Five batches that left together would leave the sixth waiting for a whole round trip.
	if p.topic.readBack.state == ReadBackUnavailable && p.stream.Numbered() {
		paced := time.Duration(ordering.RememberedBatches)
		if p.engine.opts.Transactional {
			paced-- // The commit's own batch must find room.
		}
		if spread := now.Add(plan.RTT / paced); spread.After(p.nextBatchAt) {
			p.nextBatchAt = spread
		}
	}
}

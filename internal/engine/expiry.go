package engine

import (
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file is Options.DeliveryTimeout. Until a record has met it, it fails none by a forecast, which could be
// wrong. Nor does it cut batches while all goes well, since a slow broker would fall behind smaller ones.

// arrivalShare is the part of DeliveryTimeout within which unsent records expire together.
const arrivalShare = 10

// arrival is when one of a batch's records was accepted. It stands for those up to the next arrival.
type arrival struct {
	index int
	at    mono.Time
}

// noteArrival precedes the adding of a record.
func (b *batch[M]) noteArrival(accepted mono.Time, timeout time.Duration) {
	latest := b.accepted
	if n := len(b.arrivals); n > 0 {
		latest = b.arrivals[n-1].at
	}
	if accepted.Sub(latest) > timeout/arrivalShare {
		b.arrivals = append(b.arrivals, arrival{b.count, accepted})
	}
}

// mayExpireTogether returns how many records of an unsent batch may go together. Once sent they expire
// with the first, so where that has become likely, only those of one arrival do. But a batch spans
// at least the time that even a small request takes, or a slow broker would never catch up.
func (p *Partition[M]) mayExpireTogether(b *batch[M]) int {
	if len(b.arrivals) == 0 || !p.trouble.retrying && !p.engine.isLate() {
		return b.count
	}
	var span time.Duration
	if c := p.conn; c != nil {
		s := c.flow.Snapshot(p.engine.now)
		span = min(c.lightRTT, s.BaseRTT+s.Stall)
	}
	for _, a := range b.arrivals {
		if a.at.Sub(b.accepted) >= span {
			return a.index
		}
	}
	return b.count
}

// splitArrivals follows a cut that has taken head's records from the start of b.
func (b *batch[M]) splitArrivals(head *batch[M]) {
	all := b.arrivals
	head.arrivals, b.arrivals = nil, nil
	for _, a := range all {
		if a.index < head.count {
			head.arrivals = append(head.arrivals, a)
		}
		if a.index -= head.count; a.index > 0 {
			b.arrivals = append(b.arrivals, a)
		} else {
			b.lateness, b.accepted = max(b.lateness-time.Duration(b.count)*a.at.Sub(b.accepted), 0), a.at
		}
	}
}

// isLate reports whether a record has failed for the timeout, within as long a time.
func (e *Engine[M]) isLate() bool { return e.now.Before(e.lateUntil) }

// wouldExpire reports whether a record that was accepted at a time cannot wait so much longer.
func (e *Engine[M]) wouldExpire(accepted mono.Time, wait time.Duration) bool {
	timeout := e.opts.DeliveryTimeout
	return timeout > 0 && e.now.Sub(accepted)+wait > timeout
}

func (e *Engine[M]) watchDeadline(b *batch[M]) {
	if timeout := e.opts.DeliveryTimeout; timeout > 0 {
		e.scanBy(b.accepted.Add(timeout))
	}
}

// expire fails the batches whose time is up, even those on the wire. It stops
// at one that a writer is reading; [Engine.OnEncoded] carries on from there.
func (p *Partition[M]) expire() {
	e := p.engine
	for b := p.oldest(); b != nil && !b.pinned; b = p.oldest() {
		switch timeout := e.opts.DeliveryTimeout; {
		case e.aborted != nil:
			p.fail(b, e.aborted)
		case timeout == 0 || e.now.Sub(b.accepted) < timeout:
			e.watchDeadline(b)
			return
		default:
			p.failLate(b)
		}
	}
}

// failLate fails the oldest records of b, if it is the next new batch, and else all of them.
func (p *Partition[M]) failLate(b *batch[M]) {
	if len(b.arrivals) > 0 && b == p.unsent[0] {
		b = p.splitter.cutAt(b.arrivals[0].index)
		p.countIdleBytes(batchOverhead - b.size)
	}
	p.engine.lateUntil = p.engine.now.Add(p.engine.opts.DeliveryTimeout)
	if p.conn != nil {
		for _, c := range p.conn.broker.conns { // They may share the link.
			c.flow.OnTooLate(p.engine.now)
		}
	}
	if b.cause == nil {
		p.fail(b, ErrDeliveryTimeout)
	} else {
		p.fail(b, fmt.Errorf("%w; the last error was: %w", ErrDeliveryTimeout, b.cause))
	}
}

// isTooLate reports whether b would expire before its response, as the last of a request of so many bytes.
// Only sending can tell after a loss, which shows that the broker was silent and not how slow it is.
func (c *Conn[M]) isTooLate(b *batch[M], bytes int) bool {
	if c.unmeasured || c.engine.opts.DeliveryTimeout == 0 {
		return false
	}
	return c.flow.IsTooLate(c.bytesInFlight+bytes, b.accepted, c.engine.now)
}

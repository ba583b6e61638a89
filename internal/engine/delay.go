package engine

import (
	"cmp"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file finds the option that a batch has waited for. No decision depends on it.

// delayShare is the part of a round trip from which a wait counts. Records wait half of
// one in sarama, and less than this for their price under [flow.Balanced].
const delayShare = 5

// Cause is an option that makes records wait.
type Cause uint8

// The causes. Those from CauseAddPartitions on cost round trips, and so matter only
// where the link takes most of a request's time.
const (
	CauseNone           Cause = iota
	CauseLinger               // Options.Linger
	CauseRequestRate          // Options.MaxRequestRate
	CauseRedial               // the connection had been closed for being idle
	CauseAddPartitions        // see [Engine.SetAwaitingTxn]
	CauseLowCost              // Options.Prefer
	CauseWindow               // Options.MaxInFlight
	CauseRequestRecords       // the same, with requests cut short by Options.MaxRequestRecords
	CauseOneBatch             // [SequenceNever]
	CauseFiveBatches          // Options.NoReadBack
)

// Delay is how long the records of a batch have waited for a cause, on average.
type Delay struct {
	Cause   Cause
	Records int
	Wait    time.Duration
}

// blockedSpan is the latest time span in which a cause has kept a partition or a connection from sending.
type blockedSpan struct {
	cause    Cause
	from, to mono.Time // to is zero while it lasts
}

func (s *blockedSpan) set(cause Cause, now mono.Time) {
	switch lasts := s.cause != CauseNone && s.to.IsZero(); {
	case cause == CauseNone && lasts:
		s.to = now
	case cause != CauseNone && (!lasts || cause != s.cause):
		*s = blockedSpan{cause: cause, from: now}
	}
}

// share returns the part of a wait, which ends now, that the span explains. Full batches pass
// a window in bursts, so that each span is short and yet they make the whole queue.
func (s *blockedSpan) share(wait time.Duration, full bool, roundTrip time.Duration, now mono.Time) time.Duration {
	to := cmp.Or(s.to, now)
	switch since := now.Sub(to); {
	case s.cause == CauseNone || since > roundTrip+flow.MinGap:
		return 0
	case full && s.cause >= CauseWindow:
		return wait - since
	default:
		return min(wait-since, to.Sub(s.from))
	}
}

// blockedBy returns the option that keeps the partition's next batch from being sent.
func (p *Partition[M]) blockedBy() Cause {
	switch opts := &p.engine.opts; {
	case len(p.unsent) == 0:
	case !p.linger.done:
		return CauseLinger
	case p.awaitingTxn:
		return CauseAddPartitions
	case p.stream.InFlight() == 0:
	case !p.unsent[0].sealed && p.nextBatchAt == mono.Never:
		if opts.Prefer == flow.LowCost { // Otherwise a throttle has imposed it.
			return CauseLowCost
		}
	case opts.Sequencing == SequenceNever && !opts.Relaxed:
		return CauseOneBatch
	case opts.NoReadBack != nil && p.stream.AtBrokersMemory():
		return CauseFiveBatches
	}
	return CauseNone
}

// blockedBy returns the option that keeps the connection from sending.
func (c *Conn[M]) blockedBy() Cause {
	switch {
	case c.inFlight >= c.engine.opts.MaxInFlight:
		return CauseWindow
	case c.slot.After(c.engine.now):
		return CauseRequestRate
	}
	return CauseNone
}

// delayOf returns what b, which p is about to send, has waited for the longest.
func (c *Conn[M]) delayOf(p *Partition[M], b *batch[M]) Delay {
	if b.sent {
		return Delay{}
	}
	opts, now := &c.engine.opts, c.engine.now
	wait, roundTrip := b.waitingUntil(now)/time.Duration(b.count), c.flow.BaseRTT()
	d := Delay{Cause: p.blocked.cause, Records: b.count, Wait: p.blocked.share(wait, b.sealed, roundTrip, now)}
	// What has waited for its price would have done so with a larger window too.
	if ofConn := c.blocked.share(wait, b.sealed, roundTrip, now); ofConn > d.Wait && (c.blocked.cause != CauseWindow || !c.priced) {
		d.Cause, d.Wait = c.blocked.cause, ofConn
	}
	if d.Cause == CauseWindow && b.count == opts.MaxRequestRecords {
		d.Cause = CauseRequestRecords
	}
	if d.Wait < max(roundTrip/delayShare, flow.MinGap) {
		return Delay{}
	}
	return d
}

// OnIdleClose reports that the connection was closed for having had nothing to send.
func (c *Conn[M]) OnIdleClose(now mono.Time) { c.blocked.set(CauseRedial, now) }

// Trip is the way of an answered request.
type Trip struct {
	Sent    mono.Time
	Records int
	// OnLink says that it spent more time travelling than being queued, transmitted and served.
	OnLink bool
}

// Trip describes a request that is answered now.
func (r *Request[M]) Trip(now mono.Time) Trip {
	base := r.conn.flow.BaseRTT()
	return Trip{Sent: r.sentAt, Records: r.sample.Records, OnLink: now.Sub(r.sentAt) < 2*min(cmp.Or(r.HandshakeRTT, base), base)}
}

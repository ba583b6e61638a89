package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file is what a partition does while it has no leader to send to. sarama then fails about
// one record for each lookup. The others wait, and may outlive the outage, so they wait here too.

// outage lasts from a failed lookup until one names a leader. It costs no retries, so that
// records which outlive it have theirs for the new leader.
type outage struct {
	unanswered bool // no broker answered the latest refresh
	refreshes  int  // those that have failed in this lookup, which has LookupRetries more than one
	lookups    int  // those that have failed
	doomed     int  // records that may fail, and have not
}

// onUnreachable takes a failed dial. If no broker answers refreshes either, it is part of
// their failure. Otherwise the next dial waits only for the backoff, since a redial has a
// round trip of its own to make, and a new leader moves the partition whenever it shows.
func (t *retrier[M]) onUnreachable(cause error) {
	p := t.p
	e := p.engine
	switch {
	case t.outage.unanswered:
		t.refreshFailed(cause)
	case e.closing || e.opts.Retries == 0:
		t.countMissedAttempt(cause)
		t.noteFailure(cause, errcode.RefreshAlways)
	default:
		if t.budget.dialCostsRetry(t.pause.length, p.topic.refreshTime(e.now), e.now) {
			t.countMissedAttempt(cause)
		}
		t.noteFailure(cause, errcode.RefreshNever)
		if t.budget.redial = true; p.topic.refreshing == 0 {
			e.markStale(p.topic)
		}
	}
}

// refreshTime is how long the latest refresh took, or the one under way has taken if that is longer.
func (t *Topic[M]) refreshTime(now mono.Time) time.Duration {
	if t.refreshing == 0 {
		return t.refreshTook
	}
	return max(t.refreshTook, now.Sub(t.askedAt))
}

func (t *retrier[M]) refreshFailed(cause error) {
	p := t.p
	if p.stream.InFlight() > 0 {
		return // advance asks again once the partition has drained.
	}
	e, o := p.engine, &t.outage
	backoff := Backoff[M]{Lookup: true, Retry: o.refreshes, from: e.now}
	if o.refreshes++; o.refreshes > e.opts.LookupRetries {
		t.countFailedLookup(cause)
		o.refreshes, backoff.Lookup, backoff.Retry = 0, false, min(o.lookups, max(e.opts.Retries, 1))
	}
	if p.oldest() != nil {
		p.trouble.onRetry(cause)
		t.backoff(backoff, true)
	}
}

// countFailedLookup fails one record for each lookup beyond the retries, or all of them when closing.
func (t *retrier[M]) countFailedLookup(cause error) {
	p := t.p
	e, o := p.engine, &t.outage
	t.sealForBudget()
	t.budget.queuePaid = true
	for _, queued := range p.batches() {
		if queued.cause = cause; queued.sealed {
			queued.retries.lookups++
		}
	}
	o.lookups++
	o.doomed++
	for b := p.oldest(); b != nil && !b.pinned && b.retries.spent()+b.retries.lookups > e.opts.Retries; b = p.oldest() {
		switch {
		case e.closing:
		case b.count <= o.doomed:
			o.doomed -= b.count
		case o.doomed > 0 && len(p.stream.Unacked()) == 0 && !b.MaybeWritten():
			b, o.doomed = p.splitter.cutAt(o.doomed), 0
		default:
			return // A batch that has its sequences fails whole.
		}
		p.fail(b, cause)
	}
	o.doomed = 0
}

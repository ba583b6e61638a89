package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/errcode"
)

// This file is what a partition does while it has no leader to send to.
//
// sarama fails one record for each lookup that finds none. After the third its breaker
// opens, and for ten seconds it fails one for each backoff. The others wait, and may
// outlive the outage. So no more records than that fail here, even if they are out of retries.
const (
	breakerLookups = 3
	retryLookups   = 2 // what the retry of a batch in flight may make first, unseen by the breaker
	breakerTime    = 10 * time.Second
)

// dialLookups is the most lookups that sarama has between a record's retries while dials
// fail: its broker's, its partition's, and one for the batch ahead.
const dialLookups = 3

// outage lasts from a failed lookup until one names a leader.
type outage struct {
	unanswered bool      // no broker answered the latest refresh
	refreshes  int       // those that have failed in this lookup, which has LookupRetries more than one
	lookups    int       // those that have failed
	openUntil  time.Time // the end of the ten seconds
	allowance  int       // records that sarama would fail by then, less those that we have
}

// onUnreachable takes a failed dial. If no broker answers lookups either, it is part of
// their failure. Otherwise the next dial waits only for the backoff, since a redial has a
// round trip of its own to make, and a new leader moves the partition whenever it shows.
func (p *Partition[M]) onUnreachable(cause error) {
	e, t := p.engine, &p.retry
	switch {
	case p.route.outage.unanswered:
		p.lookupFailed(cause)
	case e.closing || e.opts.Retries == 0:
		p.countMissedAttempt(cause)
		p.noteFailure(cause, errcode.RefreshAlways)
	default:
		if p.dialCostsRetry() {
			t.owed, t.lookedUp = t.owed-1, false
			p.countMissedAttempt(cause)
		}
		p.noteFailure(cause, errcode.RefreshNever)
		if t.redial = true; p.topic.refreshing == 0 {
			e.markStale(p.topic)
		}
	}
}

// dialCostsRetry makes the budget last as long as sarama's, whose queued records wait
// out lookups between their retries: a dial costs interval / (interval + 3 * lookup) of one.
func (p *Partition[M]) dialCostsRetry() bool {
	t := &p.retry
	if t.streak == 0 {
		t.owed = 1
		return true
	}
	interval := max(p.engine.now.Sub(t.since), 1)
	t.owed = min(t.owed+float64(interval)/float64(interval+dialLookups*p.topic.lookupTook), 1.5)
	return t.owed >= 0.5 && t.lookedUp
}

func (p *Partition[M]) lookupFailed(cause error) {
	if p.stream.InFlight() > 0 {
		return // advance asks again once the partition has drained.
	}
	e, o := p.engine, &p.route.outage
	backoff := Backoff[M]{Lookup: true, Retry: o.refreshes, from: e.now}
	if o.refreshes++; o.refreshes > e.opts.LookupRetries {
		p.countFailedLookup(cause)
		o.refreshes, backoff.Lookup, backoff.Retry = 0, false, min(o.lookups, max(e.opts.Retries, 1))
	}
	if p.oldest() != nil {
		p.observeRetry(cause)
		p.backoff(backoff, true)
	}
}

// countFailedLookup makes the queue pay for it, but only while the outage lasts: records
// that outlive it still have their retries for the new leader.
func (p *Partition[M]) countFailedLookup(cause error) {
	e, o := p.engine, &p.route.outage
	p.enrol(o.lookups)
	for _, b := range p.batches() {
		if b.cause = cause; b.sharing {
			b.lookups++
		}
	}

	uncounted := 0
	if e.opts.Retries > 0 {
		uncounted = retryLookups
	}
	switch o.lookups++; {
	case e.closing: // Closing takes one budget.
		o.allowance = p.records
	case o.lookups < breakerLookups+uncounted:
		o.allowance++
	case !e.now.Before(o.openUntil):
		o.openUntil = e.now.Add(breakerTime)
		o.allowance = min(o.allowance, breakerLookups+uncounted) + 1 + int(breakerTime/max(p.retry.length, time.Microsecond))
	}
	for b := p.oldest(); b != nil && !b.pinned && o.allowance > 0 && b.spentRetries()+b.lookups > e.opts.Retries; b = p.oldest() {
		// A batch that has its sequences fails whole.
		if o.allowance < b.count && len(p.stream.Unacked()) == 0 && !b.MaybeWritten() {
			b = p.cutAt(o.allowance)
		}
		o.allowance -= b.count
		p.fail(b, cause)
	}
}

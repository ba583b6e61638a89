package engine

import (
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file is when a batch is out of retries. There is one rule: it fails once its own failed
// attempts, and the rounds that it has waited through without progress, come to more than
// Options.Retries.

// retrier is a partition's retries and backoffs.
type retrier[M any] struct {
	p      *Partition[M]
	budget budget
	pause  pause
	outage outage
	lostAt mono.Time // the latest loss of a connection that had one of its batches
}

// count makes b pay for a failed attempt. Behind another batch it pays only as all that is
// queued does: a slow broker must not wear out the deep end of a window.
func (t *retrier[M]) count(b *batch[M], refresh errcode.Refresh) {
	p := t.p
	limit := p.engine.opts.Retries
	t.noteFailure(b.cause, refresh)
	if limit > 0 && !t.budget.charged { // Without retries, every batch gets its one attempt.
		t.budget.charged = true
		t.beginRound()
	}
	if !b.finished() && (b == p.oldest() || limit == 0) {
		b.retries.own, b.retries.owes = b.retries.own+1, false
		if b.retries.spent() > limit {
			p.fail(b, b.cause)
		}
	}
}

// beginRound notes which batches are to pay for a failure.
func (t *retrier[M]) beginRound() {
	t.sealForBudget()
	t.budget.queuePaid = true
	for _, b := range t.p.batches() {
		b.retries.owes = b.sealed
	}
}

// sealForBudget starts the budget of all that is queued when that of the oldest batch begins or ends, so
// that no record waits for more than two. Only sealed batches pay, since a later record is owed all of its retries.
func (t *retrier[M]) sealForBudget() {
	p := t.p
	oldest := p.oldest()
	if oldest == nil {
		return
	}
	if spent := oldest.retries.spent() + oldest.retries.lookups; spent == 0 || spent == p.engine.opts.Retries || !oldest.sealed {
		for _, b := range p.unsent {
			b.sealed = true
		}
	}
}

// chargeQueue makes the batches pay for a round. Nothing may be in flight.
func (t *retrier[M]) chargeQueue(cause error, behind bool) {
	p := t.p
	for _, b := range p.batches() {
		if r := &b.retries; r.owes {
			if r.shared, r.owes, r.behind, b.cause = r.shared+1, false, behind, cause; r.spent() > p.engine.opts.Retries {
				p.fail(b, cause)
			}
		}
	}
}

// countMissedAttempt is for a chance to send that did not come, because there was no connection, no
// producer ID or no word from the log. Nothing may be in flight.
func (t *retrier[M]) countMissedAttempt(cause error) {
	t.beginRound()
	t.chargeQueue(cause, false)
	t.p.trouble.onRetry(cause)
}

// excuse reports whether an attempt that was lost behind our own backlog costs no retry. That
// holds for one budget without progress, since a partition that is silent while others are served
// looks the same. Without retries, it must not risk a duplicate either.
func (t *retrier[M]) excuse(b *batch[M]) bool {
	p := t.p
	limit := p.engine.opts.Retries
	if p.stream.Numbered() {
		limit = max(limit, 1)
	}
	if b == p.oldest() {
		t.budget.excused++
	}
	return limit > 0 && t.budget.excused <= limit
}

func (t *retrier[M]) noteFailure(cause error, refresh errcode.Refresh) {
	p := t.p
	if t.budget.noteFailure(cause, refresh, p.engine.now) {
		p.engine.markStale(p.topic)
	}
}

// backOffIfFailed ends a round of failures, once nothing is in flight, and reports whether there was one.
func (t *retrier[M]) backOffIfFailed() (failed bool) {
	if failed = t.budget.failed; failed {
		t.backOffAfterRound()
	}
	return failed
}

func (t *retrier[M]) backOffAfterRound() {
	p := t.p
	e, round := p.engine, t.budget.endRound()
	if round.charged {
		t.chargeQueue(round.cause, true)
	}
	if e.closing && round.rounds-1 > e.opts.Retries {
		p.failAll(round.cause)
	}

	staleLeader := round.refresh != errcode.RefreshNever
	// Unless it is idempotent, sarama looks the leader up before every retry, whatever the
	// error. Without those lookups the same budget would ride out a shorter outage.
	repeatLookups := staleLeader || e.opts.Sequencing != SequenceAlways
	refreshAfter := round.refresh == errcode.RefreshAlways || repeatLookups && round.rounds > 1 && !round.redial
	switch oldest := p.oldest(); {
	case oldest != nil:
		t.backoff(Backoff[M]{Retry: max(oldest.retries.spent(), 1), from: round.began}, refreshAfter)
	case staleLeader && refreshAfter && e.opts.Retries == 0:
		// The next record has one attempt, so give an election time to show.
		t.backoff(Backoff[M]{Retry: 1, from: round.began}, true)
	case staleLeader:
		p.route.joinRefresh()
	}
}

// onProgress forgives what the batches paid for the failures of others.
func (t *retrier[M]) onProgress() {
	if t.budget.noteProgress() {
		for _, b := range t.p.batches() {
			b.retries = retries{own: b.retries.own}
		}
	}
}

// failAll fails every batch. Nothing may be in flight.
func (p *Partition[M]) failAll(cause error) {
	for _, b := range p.batches() {
		p.fail(b, cause)
	}
}

// endExcusedAttempt ends an attempt that costs no retry.
func (t *retrier[M]) endExcusedAttempt(b *batch[M], cause error, class errcode.Class) {
	p := t.p
	b.cause = cause
	t.budget.noteTrouble(p.engine.now)
	p.trouble.onRetry(cause)
	p.stream.OnError(b, fate(class))
	p.advance()
}

// waitsForCoordinator reports whether a failed attempt costs no retry, because
// the previous transaction is still ending.
func (t *retrier[M]) waitsForCoordinator(b *batch[M], code errcode.Code) bool {
	if code != errcode.ConcurrentTransactions || b.waits >= t.p.engine.opts.CoordinatorRetries {
		return false
	}
	b.waits++
	return true
}

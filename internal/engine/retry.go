package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/errcode"
)

// budgetSteps bounds how many batches a retry budget cuts a queue into. A record may
// wait for 1/budgetSteps of a long budget before its own begins.
const budgetSteps = 16

// retryState is what a partition's failures have to say about its next attempt.
type retryState struct {
	pending bool            // something failed, and the backoff for it has not begun
	refresh errcode.Refresh // the strongest wish for metadata among those failures
	since   time.Time       // the first of them
	cause   error           // the latest of them
	streak  int             // backoffs since the last acknowledgement
	charge  bool            // one of them costs a retry
	missed  bool            // batches have missed or excused attempts since then

	redial   bool    // the pending failure is a dial, and the next need not wait for a lookup
	owed     float64 // the part of a retry that failed dials have cost, and batches have not paid
	lookedUp bool    // metadata has come since they last paid

	backingOff   bool
	backoffs     int           // counts them
	resumeAt     time.Time     // zero until the backoff has its length
	length       time.Duration // of the latest backoff before a batch
	refreshAfter bool          // ask for metadata when the backoff ends, and wait for it
}

// countRetry makes b pay for a failed attempt. What a batch pays while another is
// first in line is forgiven on progress: a slow broker must not wear out the deep
// end of a window.
func (p *Partition[M]) countRetry(b *batch[M], refresh errcode.Refresh) {
	p.noteFailure(b.cause, refresh)
	p.shareBudget()
	if b.finished() {
		return
	}
	if b == p.oldest() {
		b.failures++
	} else {
		b.missed++
		b.behind, p.retry.missed = true, true
	}
	b.paidUntil = p.retry.backoffs + 1
	if b.spentRetries() > p.engine.opts.Retries {
		p.fail(b, b.cause)
	}
}

// excuse reports whether an attempt of b that was lost behind our own backlog costs no
// retry. That holds for one budget without progress, since a partition that is silent while
// others are served looks the same. Without retries, it must not risk a duplicate either.
func (p *Partition[M]) excuse(b *batch[M]) bool {
	limit := p.engine.opts.Retries
	if p.stream.Sequenced() {
		limit = max(limit, 1)
	}
	b.excused++
	p.retry.missed = true
	return b.excused <= limit
}

// shareBudget makes all that is queued pay for a failure, as in sarama, so that a
// partition without progress holds each record for one budget, however many batches are
// ahead of it. Without retries every batch gets its one attempt.
func (p *Partition[M]) shareBudget() {
	if t := &p.retry; !t.charge && p.engine.opts.Retries > 0 {
		t.charge = true
		p.enrol(t.streak)
	}
}

// enrol starts the budget of what has been queued lately, at the nth failure in a row.
// It seals the batches, so that later records do not inherit what these pay.
func (p *Partition[M]) enrol(n int) {
	p.retry.missed = true
	if oldest := p.oldest(); oldest != nil && (!oldest.sharing || n%(1+p.engine.opts.Retries/budgetSteps) == 0) {
		for _, b := range p.batches() {
			b.sharing, b.sealed = true, true
		}
	}
}

// chargeQueue follows shareBudget once nothing is in flight.
func (p *Partition[M]) chargeQueue() {
	t := &p.retry
	for _, b := range p.batches() {
		if b.sharing && b.paidUntil <= t.backoffs {
			b.behind = true
			p.countMissed(b, t.cause)
		}
	}
}

func (p *Partition[M]) countMissed(b *batch[M], cause error) {
	b.cause = cause
	if b.missed++; b.spentRetries() > p.engine.opts.Retries {
		p.fail(b, cause)
	}
}

// countMissedAttempt makes every batch pay for a chance to send that did not come, because
// there was no connection or no producer ID. Nothing may be in flight.
func (p *Partition[M]) countMissedAttempt(cause error) {
	p.enrol(p.retry.streak)
	for _, b := range p.batches() {
		b.behind = false
		p.countMissed(b, cause)
	}
	p.observeRetry(cause)
}

func (p *Partition[M]) noteFailure(cause error, refresh errcode.Refresh) {
	t := &p.retry
	if !t.pending {
		t.since = p.engine.now
	}
	// A new leader ends the first backoff early. Later ones end with a lookup anyway.
	if t.streak == 0 && t.refresh == errcode.RefreshNever && refresh != errcode.RefreshNever {
		p.engine.markStale(p.topic)
	}
	t.pending, t.cause, t.refresh = true, cause, max(t.refresh, refresh)
}

// backOffIfFailed starts one backoff for all that has failed since the last one.
func (p *Partition[M]) backOffIfFailed() {
	t, e := &p.retry, p.engine
	if !t.pending {
		return
	}
	t.streak++
	staleLeader := t.refresh != errcode.RefreshNever
	// Unless it is idempotent, sarama looks the leader up before every retry, whatever the
	// error. Without those lookups the same budget would ride out a shorter outage.
	repeatLookups := staleLeader || e.opts.Sequencing != SequenceAlways
	refreshAfter := t.refresh == errcode.RefreshAlways || repeatLookups && t.streak > 1 && !t.redial
	if t.charge {
		p.chargeQueue()
	}
	t.pending, t.charge, t.redial, t.refresh = false, false, false, errcode.RefreshNever

	if e.closing && t.streak-1 > e.opts.Retries {
		p.failAll(t.cause)
	}
	switch oldest := p.oldest(); {
	case oldest != nil:
		p.backoff(Backoff[M]{Retry: max(oldest.spentRetries(), 1), from: t.since}, refreshAfter)
	case staleLeader && refreshAfter && e.opts.Retries == 0:
		// The next record has one attempt, so give an election time to show.
		p.backoff(Backoff[M]{Retry: 1, from: t.since}, true)
	case staleLeader:
		p.joinRefresh()
	}
}

// Backoff is one backoff of one partition.
type Backoff[M any] struct {
	// Lookup says that it precedes a leader lookup, and not a batch.
	Lookup bool
	Retry  int

	partition *Partition[M]
	serial    int
	from      time.Time // the failure, so that draining adds nothing to the wait
}

func (p *Partition[M]) backoff(backoff Backoff[M], refreshAfter bool) {
	e, t := p.engine, &p.retry
	t.backoffs++
	t.backingOff, t.resumeAt, t.refreshAfter = true, time.Time{}, refreshAfter
	backoff.partition, backoff.serial = p, t.backoffs
	length := e.opts.Backoff
	if backoff.Lookup {
		length = e.opts.LookupBackoff
	}
	if length == nil {
		e.effects.Backoffs = append(e.effects.Backoffs, backoff)
	} else {
		e.SetBackoff(backoff, length(backoff.Retry), e.now)
	}
}

// SetBackoff gives a backoff its length.
func (e *Engine[M]) SetBackoff(backoff Backoff[M], length time.Duration, now time.Time) {
	e.now = now
	if t := &backoff.partition.retry; t.backingOff && t.backoffs == backoff.serial {
		if t.resumeAt = backoff.from.Add(length); !backoff.Lookup {
			t.length = length
		}
		e.scanBy(t.resumeAt)
	}
}

func (p *Partition[M]) resumeIfDue() {
	t := &p.retry
	switch {
	case !t.backingOff || t.resumeAt.IsZero():
	case t.resumeAt.After(p.engine.now):
		p.engine.scanBy(t.resumeAt)
	default:
		t.backingOff = false
		if t.refreshAfter {
			p.joinRefresh()
		}
	}
}

// noteProgress forgives what the batches paid for the failures of others.
func (p *Partition[M]) noteProgress() {
	if t := &p.retry; t.streak > 0 || t.missed {
		t.streak, t.owed, t.missed, t.charge = 0, 0, false, false
		for _, b := range p.batches() {
			b.missed, b.excused, b.sharing = 0, 0, false
			b.lookups, b.behind = 0, false
		}
		p.mergeUnsent()
	}
}

// failAll fails every batch. Nothing may be in flight.
func (p *Partition[M]) failAll(cause error) {
	for _, b := range p.batches() {
		p.fail(b, cause)
	}
}

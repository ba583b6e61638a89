package engine

import "time"

// trouble is what a partition's failures have to say about its next attempt.
type trouble struct {
	pending bool   // something failed, and the pause for it has not begun
	lookup  lookup // the strongest wish for metadata among those failures
	cause   error  // the latest of them
	streak  int    // backoffs since the last acknowledgement
	stalled bool   // batches have paid for stalls since then

	paused      bool
	pauses      int       // counts them
	resumeAt    time.Time // zero until the pause has its length
	lookupAfter bool      // ask for metadata when the pause ends, and wait for it
}

// charge makes b pay for a failed attempt. The batches behind it pay nothing
// for being refused in its wake, and what they pay for failing with it is
// forgiven on progress: a slow broker must not wear out the deep end of a window.
func (p *Partition[M]) charge(b *batch[M], l lookup) {
	p.setBack(b.cause, l)
	if b.finished() {
		return
	}
	if b == p.oldest() {
		b.failures++
	} else {
		b.stalls++
		p.trouble.stalled = true
	}
	if b.spentRetries() > p.engine.opts.Retries {
		p.fail(b, b.cause)
	}
}

// stall makes every batch pay for a chance to send that did not come, because
// there was no leader or no connection. Nothing may be outstanding.
func (p *Partition[M]) stall(cause error) {
	p.trouble.stalled = true
	if len(p.unsent) > 0 {
		// New records would otherwise renew this batch's retries for ever.
		p.unsent[0].sealed = true
	}
	for _, b := range p.batches() {
		b.cause = cause
		if b.stalls++; b.spentRetries() > p.engine.opts.Retries {
			p.fail(b, cause)
		}
	}
}

func (p *Partition[M]) setBack(cause error, l lookup) {
	t := &p.trouble
	t.pending, t.cause, t.lookup = true, cause, max(t.lookup, l)
	if l != lookupNever {
		p.engine.markStale(p.topic)
	}
}

// pauseIfSetBack starts one backoff for all that has failed since the last one.
func (p *Partition[M]) pauseIfSetBack() {
	t, e := &p.trouble, p.engine
	if !t.pending {
		return
	}
	t.streak++
	lookupAfter := t.lookup == lookupAlways || t.lookup == lookupIfRepeated && t.streak > 1
	t.pending, t.lookup = false, lookupNever

	if e.closing && t.streak-1 > e.opts.Retries {
		p.failAll(t.cause)
	}
	if oldest := p.oldest(); oldest != nil {
		p.pause(Backoff[M]{Retry: max(oldest.spentRetries(), 1)}, lookupAfter)
	}
}

// Backoff is one backoff of one partition.
type Backoff[M any] struct {
	// Lookup says that it precedes a leader lookup, and not a batch.
	Lookup bool
	Retry  int

	partition *Partition[M]
	serial    int
}

func (p *Partition[M]) pause(pause Backoff[M], lookupAfter bool) {
	e, t := p.engine, &p.trouble
	t.pauses++
	t.paused, t.resumeAt, t.lookupAfter = true, time.Time{}, lookupAfter
	pause.partition, pause.serial = p, t.pauses
	length := e.opts.Backoff
	if pause.Lookup {
		length = e.opts.LookupBackoff
	}
	if length == nil {
		e.effects.Backoffs = append(e.effects.Backoffs, pause)
	} else {
		e.SetBackoff(pause, length(pause.Retry), e.now)
	}
}

// SetBackoff gives a pause its length, counted from now.
func (e *Engine[M]) SetBackoff(pause Backoff[M], length time.Duration, now time.Time) {
	e.now = now
	if t := &pause.partition.trouble; t.paused && t.pauses == pause.serial {
		t.resumeAt = now.Add(length)
		e.scanBy(t.resumeAt)
	}
}

func (p *Partition[M]) resumeIfDue() {
	t := &p.trouble
	switch {
	case !t.paused || t.resumeAt.IsZero():
	case t.resumeAt.After(p.engine.now):
		p.engine.scanBy(t.resumeAt)
	default:
		t.paused = false
		if t.lookupAfter && p.oldest() != nil {
			p.awaitRefresh()
		}
	}
}

// progressed forgives what the batches paid while nothing could be sent.
func (p *Partition[M]) progressed() {
	p.lastAck = p.engine.now
	if t := &p.trouble; t.streak > 0 || t.stalled {
		t.streak, t.stalled = 0, false
		for _, b := range p.batches() {
			b.stalls = 0
		}
	}
}

// failAll fails every batch. Nothing may be outstanding.
func (p *Partition[M]) failAll(cause error) {
	for _, b := range p.batches() {
		p.fail(b, cause)
	}
}

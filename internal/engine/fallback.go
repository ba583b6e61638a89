package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/saramapipe/saramapipe/internal/errcode"
	"github.com/saramapipe/saramapipe/internal/ordering"
)

// This file is what a partition does when a broker refuses its sequences: it tries
// the next epoch, then a new producer ID, and then, unless the user asked for
// idempotence, none.

// fallbackTime is how long a partition goes without sequences before it tries them again.
const fallbackTime = 5 * time.Minute

// ErrIDRefused fails the records of an idempotent producer whose broker takes no sequences.
var ErrIDRefused = errors.New("saramapipe: the broker refuses even a new producer ID")

type fallback struct {
	startRefused bool      // the broker has refused the start of an epoch, and acknowledged nothing since
	asIssued     bool      // the epoch in use is the one that the broker gave with its ID
	until        time.Time // new batches have no sequences before then
	confirmed    bool      // one of them was acknowledged, so the sequences were at fault
}

func (p *Partition[M]) fallingBack() bool { return p.engine.now.Before(p.fallback.until) }

func (p *Partition[M]) fallBack() {
	p.fallback.startRefused, p.fallback.until = false, p.engine.now.Add(fallbackTime)
}

// onStartRefused reports whether the producer ID is to be replaced. Some brokers take
// only the epoch that they issued, and some forget IDs. Neither costs a retry.
func (p *Partition[M]) onStartRefused() (replaceID bool) {
	e := p.engine
	switch {
	case !p.fallback.startRefused || !p.fallback.asIssued:
		p.fallback.startRefused = true
	case e.opts.Sequencing == SequenceIfPossible:
		p.fallBack()
		return false
	case p.oldest() != nil:
		// A new ID was refused too. Counting a retry bounds the loop.
		oldest := p.oldest()
		oldest.cause = cmp.Or(oldest.cause, ErrIDRefused)
		p.countRetry(oldest, errcode.RefreshNever)
		p.backOffIfFailed()
	}
	return true
}

// tryUnsequenced takes a final error, and reports whether b is to be sent again
// without sequences, in case they caused it.
func (p *Partition[M]) tryUnsequenced(b *batch[M], code errcode.Code, class errcode.Class) bool {
	switch {
	case p.engine.opts.Sequencing != SequenceIfPossible:
		return false
	case !p.stream.Sequenced():
		if !p.fallback.confirmed {
			p.fallback.until = time.Time{} // The cause is another.
		}
		return false
	case !errcode.RefusesIdempotence(code):
		return false
	case !class.MaybeWritten:
		p.fallBack()
		p.stream.OnError(b, ordering.NotWritten)
		p.stream.Fence()
		return true
	case p.stream.Fresh():
		// b may be in the log, and so fails. Each further try of sequences could fail another.
		p.fallback.startRefused, p.fallback.until = false, never
	}
	// If the broker took this producer ID and no longer does, the next epoch will show it.
	p.stream.Fence()
	return false
}

// failIfLackingSequences fails the batches next in line that may be in the log, if they would now go
// without sequences.
func (p *Partition[M]) failIfLackingSequences() {
	for len(p.unsent) > 0 && p.stream.LacksSequences(p.unsent[0], p.producerIDOnOffer()) && !p.awaitsProducerID() {
		p.fail(p.unsent[0], p.unsent[0].cause)
	}
}

// noteSequencing learns from an acknowledgement whether the partition takes sequences.
func (p *Partition[M]) noteSequencing() {
	e, f := p.engine, &p.fallback
	switch sequenced := p.stream.Sequenced(); {
	case sequenced && f.confirmed:
		e.fallenBack--
		fallthrough
	case sequenced:
		f.startRefused, f.confirmed = false, false
	case p.fallingBack() && !f.confirmed:
		f.confirmed, e.effects.Unsequenced = true, true
		e.fallenBack++
	}
}

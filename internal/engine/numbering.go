package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/ordering"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file is what a partition does when a broker refuses its sequences: it tries
// the next epoch, then a new producer ID, and then, unless the user asked for
// idempotence, none.

// fallbackTime is how long a partition goes without sequences before it tries them again.
const fallbackTime = 5 * time.Minute

// ErrIDRefused fails the records of an idempotent producer whose broker takes no sequences.
var ErrIDRefused = errors.New("saramapipe: the broker refuses even a new producer ID")

// numbering chooses the producer ID and epoch that a partition sends under.
type numbering[M any] struct {
	p            *Partition[M]
	startRefused bool      // the broker has refused the start of an epoch, and acknowledged nothing since
	asIssued     bool      // the epoch in use is the one that the broker gave with its ID
	until        mono.Time // new batches have no sequences before then
	confirmed    bool      // one of them was acknowledged, so the sequences were at fault
}

func (n *numbering[M]) fallingBack() bool { return n.p.engine.now.Before(n.until) }

func (n *numbering[M]) fallBack() {
	n.startRefused, n.until = false, n.p.engine.now.Add(fallbackTime)
}

// onStartRefused reports whether the producer ID is to be replaced. Some brokers take
// only the epoch that they issued, and some forget IDs. Neither costs a retry.
func (n *numbering[M]) onStartRefused() (replaceID bool) {
	p := n.p
	e := p.engine
	switch {
	case !n.startRefused || !n.asIssued:
		n.startRefused = true
	case e.opts.Sequencing == SequenceIfPossible:
		n.fallBack()
		return false
	case p.oldest() != nil:
		// A new ID was refused too. Counting a retry bounds the loop.
		oldest := p.oldest()
		oldest.cause = cmp.Or(oldest.cause, ErrIDRefused)
		p.retry.count(oldest, errcode.RefreshNever)
		p.retry.backOffIfFailed()
	}
	return true
}

// tryUnnumbered takes a final error, and reports whether b is to be sent again
// without sequences, in case they caused it.
func (n *numbering[M]) tryUnnumbered(b *batch[M], code errcode.Code, class errcode.Class) bool {
	p := n.p
	switch {
	case p.engine.opts.Sequencing != SequenceIfPossible:
		return false
	case !p.stream.Numbered():
		if !n.confirmed {
			n.until = 0 // The cause is another.
		}
		return false
	case !errcode.RefusesIdempotence(code):
		return false
	case !class.MaybeWritten:
		n.fallBack()
		p.stream.OnError(b, ordering.NotWritten)
		p.stream.Fence()
		return true
	case p.stream.Fresh():
		// b may be in the log, and so fails. Each further try of sequences could fail another.
		n.startRefused, n.until = false, mono.Never
	}
	// If the broker took this producer ID and no longer does, the next epoch will show it.
	p.stream.Fence()
	return false
}

// failIfLackingSequences fails the batches next in line that may be in the log, if they would now go
// without sequences.
func (n *numbering[M]) failIfLackingSequences() {
	p := n.p
	for len(p.unsent) > 0 && p.stream.LacksSequences(p.unsent[0], n.offer()) && !n.awaitsProducerID() {
		p.fail(p.unsent[0], p.unsent[0].cause)
	}
}

// onAck learns from an acknowledgement whether the partition takes sequences.
func (n *numbering[M]) onAck() {
	switch {
	case n.p.stream.Numbered():
		n.startRefused, n.confirmed = false, false
	case n.fallingBack() && !n.confirmed:
		n.confirmed, n.p.engine.effects.Unnumbered = true, true
	}
}

// awaitsProducerID reports whether a new batch has to wait for a producer ID, and
// starts the clock on that wait.
func (n *numbering[M]) awaitsProducerID() bool {
	e := n.p.engine
	if n.p.stream.Numbered() || n.fallingBack() || e.producerID.state != producerIDAwaited {
		return false
	}
	if e.opts.Sequencing == SequenceIfPossible && e.producerID.giveUpAt.IsZero() {
		e.producerID.giveUpAt = e.now.Add(producerIDTimeout)
		e.tickBy(e.producerID.giveUpAt)
	}
	if c := n.p.conn; c != nil && !c.connected && c.dialsAhead() {
		c.wake()
	}
	return true
}

func (n *numbering[M]) offer() ProducerID {
	if source := &n.p.engine.producerID; source.state == producerIDKnown && !n.fallingBack() {
		return source.current
	}
	return ordering.NoProducerID
}

// bumpEpoch ends the partition's epoch, and makes sure that the one which it
// takes next is a later one.
func (n *numbering[M]) bumpEpoch() {
	p := n.p
	e := p.engine
	p.stopper.failIfBehindLoss()
	deposed := p.route.Epoch >= 0 && p.route.Epoch < p.route.highestEpoch
	ended, failed := p.stream.EndEpoch(deposed)
	for _, r := range failed {
		if !r.MaybeWritten && !r.Batch.retries.behind { // With no failure ahead of it to blame, it fails for its sequence.
			r.Batch.cause = cmp.Or(r.Batch.refusal, r.Batch.cause)
		}
		p.reportFailure(r, r.Batch.cause)
	}
	p.settle()
	if e.opts.Transactional {
		p.stream.AdoptEpoch(e.producerID.current)
		return
	}
	replaceID := p.stream.RefusedAtStart() && n.onStartRefused()
	p.requeue()

	e.counters.EpochBumps++
	p.trouble.emit(EventEpochBump)
	source := &e.producerID
	switch next, ok := ended.Bump(); {
	case source.state != producerIDKnown || source.current.ID != ended.ID:
	case replaceID:
		e.dropProducerID()
	case source.current != ended:
	case ok:
		source.current = next
	default:
		e.dropProducerID()
	}
}

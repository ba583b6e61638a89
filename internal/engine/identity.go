package engine

import (
	"math"
	"time"
)

// identityPatience is how long records wait for a producer ID that the user
// did not ask for.
const identityPatience = time.Second

// Sequencing says whether batches carry a producer ID and sequence numbers.
type Sequencing uint8

const (
	// SequenceIfPossible numbers batches, and falls back to one unnumbered batch
	// at a time per partition while the cluster gives no producer ID.
	SequenceIfPossible Sequencing = iota
	// SequenceAlways sends nothing without a producer ID.
	SequenceAlways
	// SequenceNever is for requests that get no answer.
	SequenceNever
)

// ProducerID is a producer ID with its epoch.
type ProducerID struct {
	ID    int64
	Epoch int16
}

// BatchHeader is what a batch's header says about its producer. All three numbers
// are -1 in an unnumbered batch.
type BatchHeader struct {
	ProducerID
	Sequence int32
}

type identityState uint8

const (
	identityAwaited identityState = iota
	identityKnown
	identityAbsent
)

// identitySource holds the identity that a partition takes when it next starts
// its numbers. Brokers keep an epoch per partition, so the other partitions go
// on under the one they have.
type identitySource struct {
	state    identityState
	current  ProducerID
	giveUpAt time.Time // set while records wait for an optional identity
}

// numbers is a partition's state under one identity. Its sequences are
// exclusive ends, and do not wrap.
type numbers struct {
	active       bool
	identity     ProducerID
	next         int64
	acknowledged int64 // the end of the latest acknowledged batch
	abandoned    int64 // the end of the latest batch that failed in doubt
	anchor       anchor
	fenced       bool // to be given up as soon as nothing is outstanding
}

// anchor ties a sequence to an offset: both follow the same acknowledged batch.
type anchor struct {
	known            bool
	sequence, offset int64
}

func (n *numbers) acknowledge(end, count, offset int64) {
	n.acknowledged = end
	if offset >= 0 {
		n.anchor = anchor{known: true, sequence: end, offset: offset + count}
	}
}

func (n *numbers) stamp(sequence int64) BatchHeader {
	if !n.active {
		return BatchHeader{ProducerID{-1, -1}, -1}
	}
	return BatchHeader{n.identity, int32(sequence & math.MaxInt32)}
}

// SetProducerID supplies the producer ID. The caller fetches the first one unasked,
// and later ones when [Effects.Identify] says so. A transactional caller may
// supply one whenever every record has its result.
func (e *Engine[M]) SetProducerID(id ProducerID, now time.Time) {
	e.now = now
	if e.opts.Transactional {
		e.changeEpoch()
	}
	e.setIdentity(identitySource{state: identityKnown, current: id})
}

// ProducerIDFailed reports that an attempt to get a producer ID has failed for
// more than a moment. The caller keeps trying.
func (e *Engine[M]) ProducerIDFailed(cause error, now time.Time) {
	e.now = now
	switch {
	case e.identity.state != identityAwaited:
	case e.opts.Sequencing != SequenceAlways:
		e.setIdentity(identitySource{state: identityAbsent})
	default:
		for _, p := range e.partitions {
			if !p.numbers.active {
				p.stall(cause)
				p.advance()
			}
		}
	}
}

// Sequenced reports whether there is a producer ID, and no partition refuses it.
func (e *Engine[M]) Sequenced() bool { return e.identity.state == identityKnown && !e.numbersRefused }

func (e *Engine[M]) setIdentity(source identitySource) {
	e.identity = source
	for _, p := range e.partitions {
		p.advance()
	}
}

// dropIdentity asks for a new producer ID. Partitions that were ready to take
// the old one have to leave their lanes' lists.
func (e *Engine[M]) dropIdentity() {
	e.identity = identitySource{state: identityAwaited}
	e.effects.InitProducerID = true
	for _, p := range e.partitions {
		if p.lane != nil && !p.numbers.active {
			p.lane.list(p, p.demand())
		}
	}
}

// awaitsIdentity reports whether a new batch has to wait for a producer ID, and
// starts the clock on that wait.
func (p *Partition[M]) awaitsIdentity() bool {
	e := p.engine
	if p.numbers.active || p.refusesNumbers || e.identity.state != identityAwaited {
		return false
	}
	if e.opts.Sequencing == SequenceIfPossible && e.identity.giveUpAt.IsZero() {
		e.identity.giveUpAt = e.now.Add(identityPatience)
		e.tickBy(e.identity.giveUpAt)
	}
	return true
}

func (e *Engine[M]) giveUpIdentityIfDue() {
	switch at := e.identity.giveUpAt; {
	case at.IsZero():
	case at.After(e.now):
		e.tickBy(at)
	default:
		e.setIdentity(identitySource{state: identityAbsent})
	}
}

// number gives a new batch its sequence. An unnumbered partition takes up the
// identity only between batches, not while one is in doubt.
func (p *Partition[M]) number(b *batch[M]) {
	e := p.engine
	if !p.numbers.active && e.identity.state == identityKnown && !b.doubtful && !p.refusesNumbers {
		p.numbers = numbers{active: true, identity: e.identity.current}
	}
	if !p.numbers.active {
		e.effects.Unsequenced = e.opts.Sequencing != SequenceNever
		return
	}
	b.sequence = p.numbers.next
	p.numbers.next = b.end()
}

// retireNumbers ends the partition's epoch, and makes sure that the identity
// which it takes next is a later one.
func (p *Partition[M]) retireNumbers() {
	e, retired := p.engine, p.numbers.identity
	p.numbers = numbers{}
	e.counters.EpochBumps++
	switch {
	case e.identity.state != identityKnown || e.identity.current != retired:
	case retired.Epoch == math.MaxInt16:
		e.dropIdentity()
	default:
		e.identity.current.Epoch++
	}
}

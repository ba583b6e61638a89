package engine

import (
	"cmp"
	"time"

	"github.com/saramapipe/saramapipe/internal/ordering"
)

// producerIDTimeout is how long records wait for a producer ID that the user
// did not ask for.
const producerIDTimeout = time.Second

type (
	// ProducerID is a producer ID with its epoch.
	ProducerID = ordering.ProducerID
	// BatchHeader is what a batch's header says about its producer.
	BatchHeader = ordering.BatchHeader
)

type producerIDState uint8

const (
	producerIDAwaited producerIDState = iota
	producerIDKnown
	producerIDAbsent
)

// producerIDSource holds the ID and epoch that a partition takes when it next
// starts its sequences. Brokers keep an epoch per partition, so the other
// partitions go on under the one they have.
type producerIDSource struct {
	state    producerIDState
	current  ProducerID
	issued   ProducerID // the latest, with the epoch that the broker gave it
	giveUpAt time.Time  // set while records wait for an optional ID
}

// SetProducerID supplies the answer to InitProducerId. The caller fetches the
// first one unasked, and later ones when [Effects.InitProducerID] says so. A
// transactional caller may supply one whenever every record has its result.
func (e *Engine[M]) SetProducerID(id ProducerID, now time.Time) {
	e.now = now
	if e.opts.Transactional {
		for _, p := range e.partitions {
			p.stream.Fence()
		}
	}
	e.setProducerID(producerIDSource{state: producerIDKnown, current: id, issued: id})
}

// ProducerIDFailed reports that InitProducerId has failed for more than a moment.
// The caller keeps trying.
func (e *Engine[M]) ProducerIDFailed(cause error, now time.Time) {
	e.now = now
	switch {
	case e.producerID.state != producerIDAwaited:
	case e.opts.Sequencing != SequenceAlways:
		e.setProducerID(producerIDSource{state: producerIDAbsent})
	default:
		for _, p := range e.partitions {
			if !p.stream.Sequenced() {
				p.countMissedAttempt(cause)
				p.advance()
			}
		}
	}
}

// Sequenced reports whether there is a producer ID, and no partition refuses it.
func (e *Engine[M]) Sequenced() bool {
	return e.producerID.state == producerIDKnown && e.fallenBack == 0
}

func (e *Engine[M]) setProducerID(source producerIDSource) {
	e.producerID = source
	for _, p := range e.partitions {
		p.advance()
	}
}

// dropProducerID asks for a new producer ID. Partitions that were ready to take
// the old one have to leave their ready queues.
func (e *Engine[M]) dropProducerID() {
	e.producerID = producerIDSource{state: producerIDAwaited, issued: e.producerID.issued}
	e.effects.InitProducerID = true
	for _, p := range e.partitions {
		if p.conn != nil && !p.stream.Sequenced() {
			p.conn.setDemand(p, p.demand())
		}
	}
}

// awaitsProducerID reports whether a new batch has to wait for a producer ID, and
// starts the clock on that wait.
func (p *Partition[M]) awaitsProducerID() bool {
	e := p.engine
	if p.stream.Sequenced() || p.fallingBack() || e.producerID.state != producerIDAwaited {
		return false
	}
	if e.opts.Sequencing == SequenceIfPossible && e.producerID.giveUpAt.IsZero() {
		e.producerID.giveUpAt = e.now.Add(producerIDTimeout)
		e.tickBy(e.producerID.giveUpAt)
	}
	return true
}

func (e *Engine[M]) giveUpProducerIDIfDue() {
	switch at := e.producerID.giveUpAt; {
	case at.IsZero():
	case at.After(e.now):
		e.tickBy(at)
	default:
		e.setProducerID(producerIDSource{state: producerIDAbsent})
	}
}

func (p *Partition[M]) producerIDOnOffer() ProducerID {
	if source := &p.engine.producerID; source.state == producerIDKnown && !p.fallingBack() {
		return source.current
	}
	return ordering.NoProducerID
}

// bumpEpoch ends the partition's epoch, and makes sure that the one which it
// takes next is a later one.
func (p *Partition[M]) bumpEpoch() {
	e := p.engine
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
	replaceID := p.stream.RefusedAtStart() && p.onStartRefused()
	p.requeue()

	e.counters.EpochBumps++
	p.emit(EventEpochBump)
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

package engine

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/ordering"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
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
	giveUpAt mono.Time  // set while records wait for an optional ID
}

// SetProducerID supplies the response to InitProducerId. The caller fetches the
// first one unasked, and later ones when [Effects.InitProducerID] says so. A
// transactional caller may supply one whenever every record has its result.
func (e *Engine[M]) SetProducerID(id ProducerID, now mono.Time) {
	e.now = now
	if e.opts.Transactional {
		for _, p := range e.partitions {
			p.stream.OnNewEpoch(id)
		}
	}
	e.setProducerID(producerIDSource{state: producerIDKnown, current: id, issued: id})
}

// ProducerIDFailed reports that InitProducerId has failed for more than a moment.
// The caller keeps trying.
func (e *Engine[M]) ProducerIDFailed(cause error, now mono.Time) {
	e.now = now
	switch {
	case e.producerID.state != producerIDAwaited:
	case e.opts.Sequencing != SequenceAlways:
		e.setProducerID(producerIDSource{state: producerIDAbsent})
	default:
		for _, p := range e.partitions {
			if !p.stream.Numbered() {
				p.retry.countMissedAttempt(cause)
				p.advance()
			}
		}
	}
}

// Numbered reports whether there is a producer ID, and no partition refuses it.
func (e *Engine[M]) Numbered() bool {
	return e.producerID.state == producerIDKnown &&
		!slices.ContainsFunc(e.partitions, func(p *Partition[M]) bool { return p.numbering.confirmed })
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
		if p.conn != nil && !p.stream.Numbered() {
			p.conn.setDemand(p, p.demand())
		}
	}
}

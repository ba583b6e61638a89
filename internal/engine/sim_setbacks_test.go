package engine_test

import (
	"slices"

	"github.com/saramapipe/saramapipe/internal/engine/kafkamodel"
)

// setbacks counts, from the wire, what may have cost one record a retry.
type setbacks struct {
	own int // attempts that failed while it was first in line
	// The next two are forgiven when its partition gets an acknowledgement.
	shared  int // its other attempts that failed, and chances to send that did not come
	lookups int // of its leader, that failed

	waits       int // attempts that drew CONCURRENT_TRANSACTIONS
	whenClosing int // failures of any of its partition's batches since the close began
}

func (w *world) outOfRetries(r *record) bool {
	options, paid := &w.plan.options, r.setbacks
	// A series of lookups costs one retry, and may have begun before the record came.
	series := (paid.lookups + options.LookupRetries) / (options.LookupRetries + 1)
	return paid.own+paid.shared+series > options.Retries || paid.whenClosing > options.Retries
}

func (s *stream) eachPending(f func(*record)) {
	for _, r := range s.records {
		if r.result == nil {
			f(r)
		}
	}
}

// noteSetback takes the code that an attempt drew.
func (w *world) noteSetback(p wireBatch, code kafkamodel.Code) {
	switch code {
	case kafkamodel.None:
		p.stream.eachPending(func(r *record) { r.setbacks.shared, r.setbacks.lookups = 0, 0 })
	case kafkamodel.ConcurrentTransactions:
		for _, r := range p.records {
			r.setbacks.waits++
		}
		if p.records[0].setbacks.waits > w.plan.options.CoordinatorRetries {
			w.noteFailedAttempt(p)
		}
	case kafkamodel.OutOfOrderSequenceNumber, kafkamodel.UnknownProducerID, kafkamodel.InvalidProducerEpoch:
		if p.batch.Sequence == 0 { // No broker refuses the start of an epoch without a fault.
			w.noteFailedAttempt(p)
		}
	case kafkamodel.MessageTooLarge, kafkamodel.InvalidRecord:
	default:
		w.noteFailedAttempt(p)
	}
}

func (w *world) noteFailedAttempt(p wireBatch) {
	s := p.stream
	first := !slices.ContainsFunc(s.records[:p.records[0].ID], func(r *record) bool { return r.result == nil })
	for _, r := range p.records {
		if first || w.plan.options.Relaxed {
			r.setbacks.own++
		} else {
			r.setbacks.shared++
		}
	}
	w.noteFailureWhenClosing(s)
}

func (w *world) noteFailureWhenClosing(s *stream) {
	if w.plan.closes && w.user.finished {
		s.closingFailures++
		s.eachPending(func(r *record) { r.setbacks.whenClosing = s.closingFailures })
	}
}

func (s *stream) noteMissedAttempt() { s.eachPending(func(r *record) { r.setbacks.shared++ }) }

func (s *stream) noteFailedLookup() { s.eachPending(func(r *record) { r.setbacks.lookups++ }) }

func (w *world) noteFailedDial(b *broker) {
	for _, s := range w.streams {
		if s.history.toldLeaders&(1<<b.id) != 0 {
			s.noteMissedAttempt()
			w.noteFailureWhenClosing(s)
		}
	}
}

package engine_test

import (
	"slices"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

// setbacks counts, from the wire, what may have cost one record a retry.
type setbacks struct {
	own int // attempts that failed while it was first in line
	// The next three are forgiven when its partition gets an acknowledgement.
	shared  int // other failures of its partition, one for each time that it drained, and failed dials
	stalls  int // the same with its own failures, but without the dials
	lookups int // of its leader, that failed

	paidFor     int // the latest of its stream's drains to be counted
	waits       int // attempts that drew CONCURRENT_TRANSACTIONS
	whenClosing int // failures of any of its partition's batches since the close began
}

func (w *world) outOfRetries(r *record) bool {
	options, paid := &w.plan.options, r.setbacks
	// A series of lookups costs one retry, and may have begun before the record came.
	series := (paid.lookups + options.LookupRetries) / (options.LookupRetries + 1)
	return paid.own+paid.shared+series > options.Retries || paid.whenClosing > options.Retries
}

// overdue reports whether a record has waited out both the budget of the queue that it joined and its own.
func (w *world) overdue(r *record) bool {
	retries := w.plan.options.Retries
	return retries > 0 && !w.plan.patient() && r.setbacks.stalls >= 2*(retries+1)
}

func (s *stream) eachPending(f func(*record)) {
	for _, r := range s.records {
		if r.result == nil {
			f(r)
		}
	}
}

func (s *stream) forgiveSetbacks() {
	s.eachPending(func(r *record) {
		r.setbacks.shared, r.setbacks.stalls, r.setbacks.lookups, r.setbacks.paidFor = 0, 0, 0, 0
	})
}

// noteSetback takes the code that an attempt drew.
func (w *world) noteSetback(p wireBatch, code kafkamodel.Code) {
	switch code {
	case kafkamodel.None:
		p.stream.forgiveSetbacks()
	case kafkamodel.ConcurrentTransactions:
		for _, r := range p.records {
			r.setbacks.waits++
		}
		if p.records[0].setbacks.waits > w.plan.options.CoordinatorRetries {
			w.noteFailedAttempt(p)
		}
	case kafkamodel.OutOfOrderSequenceNumber, kafkamodel.DuplicateSequenceNumber, kafkamodel.UnknownProducerID, kafkamodel.InvalidProducerEpoch,
		kafkamodel.InvalidProducerIDMapping, kafkamodel.ProducerFenced:
		w.noteRefusedSequence(p)
	case kafkamodel.MessageTooLarge, kafkamodel.InvalidRecord, kafkamodel.UnsupportedForMessageFormat, kafkamodel.PolicyViolation,
		kafkamodel.TopicAuthorizationFailed, kafkamodel.UnknownServerError:
	default:
		w.noteFailedAttempt(p)
	}
}

func (w *world) noteRefusedSequence(p wireBatch) {
	// The first refusal of an epoch's start is met with a new producer ID, and the second with none if that is allowed.
	if h := &p.stream.history; p.batch.Sequence == 0 {
		if h.startRefused && w.plan.options.Sequencing == engine.SequenceAlways {
			p.stream.noteMissedAttempt()
			w.noteFailureWhenClosing(p.stream)
		}
		h.startRefused = true
	}
}

func (w *world) noteFailedAttempt(p wireBatch) {
	s := p.stream
	first := !slices.ContainsFunc(s.records[:p.records[0].ID], func(r *record) bool { return r.result == nil })
	if w.plan.options.Retries > 0 {
		s.eachPending(func(r *record) {
			if paid := &r.setbacks; paid.paidFor != s.drains {
				paid.shared, paid.stalls, paid.paidFor = paid.shared+1, paid.stalls+1, s.drains
			}
		})
	}
	if first || w.plan.options.Relaxed || w.plan.options.Retries == 0 {
		for _, r := range p.records {
			r.setbacks.own, r.setbacks.shared = r.setbacks.own+1, max(r.setbacks.shared-1, 0)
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

// noteSilence covers a connection that is lost after a long wait. That may cost a retry of the records that it had no
// room for, and may cost none of those on it if they had waited behind others.
func (l *link) noteSilence() {
	for _, s := range l.streams {
		s.noteMissedAttempt()
		l.noteFailureWhenClosing(s)
		s.eachPending(func(r *record) { r.setbacks.stalls-- })
	}
}

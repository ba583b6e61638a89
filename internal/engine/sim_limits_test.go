package engine_test

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/kafkamodel"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// This file is every limit of the promises. A check is relaxed here or nowhere, and only for the records that
// the fault did reach.

func (w *world) mayFail(r *record) bool {
	s, h, options := r.stream, &r.stream.history, &w.plan.options
	switch err := r.result.err; {
	case options.Transactional && r.transaction.failed:
		return true
	case errors.Is(err, errAborted):
		return w.user.aborted
	case errors.Is(err, engine.ErrBufferFull):
		return s.pendingCost > options.MaxPartitionBytes
	case errors.Is(err, engine.ErrDeliveryTimeout):
		// A record expires with its batch, which takes records for a tenth of the timeout.
		left := options.DeliveryTimeout*9/10 - (w.Elapsed - r.accepted)
		// One that is not on the wire fails early if it could not be answered in time. A slow response shows that a
		// link's worth of bytes is ahead, and any other that a round trip is. An upload needs one more for each
		// before it, and the stated margin of two.
		needed := w.slowestResponse
		if w.plan.uploads {
			needed *= time.Duration(2 * (1 + w.uploadsOf(s)))
		}
		return left <= 0 || !r.onWire && (left < needed || w.slowestResponse > 3*w.plan.rtt || w.slowestResponse > options.RequestTimeout/12)
	case r.bad() || r.condemned || w.outOfRetries(r):
		return true
	case s.proving && r.met(stateLost|lostAcked|skipped):
		// The broker took a later batch first.
		return true
	case s.proving && r.met(noOffset) && r.result.maybeWritten:
		return true
	case options.Transactional && (r.met(stateLost|fenced) || h.misled || h.strayWrite):
		// Its sequence is refused, and only an abort can give it another.
		return true
	case options.Transactional && w.plan.protocol == txn.FixedEpoch && s.lostSequenceBefore(r):
		return true
	case !r.result.maybeWritten:
		return false
	case s.proving:
		// Proof is not trusted after old timestamps. The span of five batches keeps a resend recognisable, unless the
		// broker remembers fewer. A new log takes away the offset that proof starts from.
		unrecognised := r.lastCode == kafkamodel.OutOfOrderSequenceNumber
		return h.sentOld && (!unrecognised || r.met(restarted)) || r.met(newLog)
	}
	// It cannot be resequenced. The engine goes back to an older leader if it cannot tell it from a new topic's, or
	// has been told of it for long.
	wentBack := h.olderReports > 0 && (!w.plan.topicIDs || h.recreated) || h.olderReports > 10
	lastBeforeWrap := r.header.Sequence == math.MaxInt32 && r.lastCode == kafkamodel.OutOfOrderSequenceNumber
	return h.abandoned > h.confirmed || r.met(fenced) || wentBack || lastBeforeWrap
}

// lostSequenceBefore reports whether r is refused for an earlier transaction's failure, which only a new epoch would mend.
func (s *stream) lostSequenceBefore(r *record) bool {
	// A record that is maybe written carries the reason for that instead.
	refused := errors.Is(r.result.err, sarama.ErrOutOfOrderSequenceNumber) || r.result.maybeWritten && r.lastCode == kafkamodel.OutOfOrderSequenceNumber
	return refused && slices.ContainsFunc(s.records[:r.ID], func(earlier *record) bool {
		return earlier.transaction != r.transaction && earlier.result.err != nil && (earlier.result.maybeWritten || earlier.met(stateLost|fenced))
	})
}

func (w *world) offsetsMaySkip() bool {
	return w.plan.allows[secondWriter] || w.plan.personality == leavesHoles
}

// mayLackOffset is about proved records: something else was written in between.
func (w *world) mayLackOffset(r *record) bool {
	return w.offsetsMaySkip() || r.met(forgotten|lostAcked)
}

func (w *world) mayBeMissing(r *record) bool {
	falseProof := r.maybeWritten && r.met(expiredEarly) && (w.offsetsMaySkip() || r.met(forgottenTwice))
	// DUPLICATE_SEQUENCE_NUMBER has no offset to show a gap: a refusal was lost with its connection, or a broker
	// without state took a later batch.
	falseDuplicate := r.trustedDuplicate && (r.skipped || r.met(stateLost|lostAcked))
	return r.dropped || falseProof || falseDuplicate
}

func (w *world) mayBeDuplicated(r *record) bool {
	warned := r.disowned && r.resequenced // An old broker says that it has forgotten, so there is no excuse.
	unchecked := r.outlivedTransaction && w.plan.personality == skipsFirstCheck
	return r.maybeWritten && !warned && (r.unsequenced || unchecked || r.met(forgotten|blindBump|refilled))
}

// mayBeMisjudged is about records that are in the log although they failed as not written. That takes the same
// resequencing of a written batch as a duplicate does.
func (w *world) mayBeMisjudged(r *record) bool {
	return r.maybeWritten && r.met(forgotten|blindBump|refilled)
}

func (w *world) mayBeOvertaken(r, by *record) bool {
	// Only sequences under the same producer ID shut out the late write of a batch that was given up.
	straggler := r.result.maybeWritten && (r.unsequenced || r.header.ID != by.header.ID)
	// Behind a skipped batch, one that then fails as maybe written can be in the log first.
	passed := r.met(skipped) && by.result.maybeWritten
	return w.plan.options.Relaxed || straggler || passed || r.met(forgotten|newLog|lostAcked|misrouted)
}

// mayJoinAnotherTransaction is about a write that comes after the EndTxn of its own.
func (w *world) mayJoinAnotherTransaction(r *record) bool {
	return w.plan.release.VerifiesNoTransactions && r.outlivedTransaction
}

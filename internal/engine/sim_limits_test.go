package engine_test

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// This file is every limit of the promises. A check is relaxed here or nowhere, and only for the records that
// the fault did reach.

func (w *world) mayFail(r *record) bool {
	s, h, options := r.stream, &r.stream.history, &w.plan.options
	switch err := r.result.err; {
	case options.Transactional && r.transaction.failed:
		return true
	case stopOf(err) != nil:
		return true // checkPrefixOfResults holds it to the failure that it names.
	case errors.Is(err, errUnfit):
		return r.unfit
	case errors.Is(err, errAborted):
		return w.user.aborted
	case errors.Is(err, engine.ErrBufferFull):
		return r.overLimit
	case errors.Is(err, engine.ErrDeliveryTimeout):
		// A record expires with those of a tenth of the timeout before it, and once sent with its batch.
		left := options.DeliveryTimeout*9/10 - (w.Elapsed - r.accepted + r.olderBy)
		// After that has happened to some record, one that is not on the wire fails early if it could not be answered in time. A slow
		// response shows that a link's worth of bytes is ahead, and any other that a round trip is. An upload needs one more
		// for each before it, and the stated margin of two.
		slowest := w.brokers[max(s.partition.Leader(), 0)].slowestResponse(w.Elapsed)
		needed := slowest
		if w.plan.uploads {
			needed *= time.Duration(2 * (1 + w.uploadsOf(s)))
		}
		w.someExpired = w.someExpired || left <= 0 || w.plan.uploads && left < w.plan.rtt
		return left <= 0 || w.someExpired && !r.onWire && (left < needed || slowest > 3*w.plan.rtt || slowest > options.RequestTimeout/12)
	case r.bad() || r.condemned || w.outOfRetries(r):
		return true
	case r.overtaken() && r.met(stateLost|lostAcked|skipped):
		// The broker took a later batch first.
		return true
	case r.overtaken() && w.plan.personality == skipsFirstCheck && options.Transactional && h.firstOvertaken == r.transaction:
		// Only this shows that the broker does not check a transaction's first batch.
		return true
	case options.Transactional && (r.met(stateLost|fenced) || h.misled || h.strayWrite):
		// Its sequence is refused, and only an abort can give it another.
		return true
	case options.Transactional && w.plan.protocol == txn.FixedEpoch && s.lostSequenceBefore(r):
		return true
	case options.Gapless && r.lastCode == kafkamodel.OutOfOrderSequenceNumber && r.ID > r.run.start && (h.misled || s.lostCountBy(r)):
		// That cannot be told from a broker which has lost the successes before it.
		return true
	case !r.result.maybeWritten:
		return false
	case r.spared && !w.readsAreDurable() && (r.met(truncated) || s.gaveUpUnconfirmed(r)), r.found && !w.readsAreDurable() && (r.met(truncated) || h.saidDuplicate):
		// No resend is acknowledged, and so nothing shows that enough replicas have it.
		return true
	case r.header.Epoch == math.MaxInt16 && r.lastCode == kafkamodel.OutOfOrderSequenceNumber && w.plan.producerID != producerIDPrompt:
		// The next producer ID is late, and it may not go without.
		return true
	case r.overtaken():
		// Only one that waited for replicas is asked about again. That the broker does not recognise a batch takes a
		// restart, a deposed leader or a write that came after the question, unless the window was deeper than its memory.
		unrecognised := r.met(restarted|writtenLate) || h.misled || h.wentDeep || h.saidDuplicate
		return w.cannotBeRead(r) && !r.replicating && (unrecognised || r.lastCode != kafkamodel.OutOfOrderSequenceNumber) || r.met(fenced)
	case options.Sequencing == engine.SequenceAlways && r.lastCode == kafkamodel.OutOfOrderSequenceNumber &&
		(r.met(stateLost|skipped) || h.gap || h.misled || s.failedBefore(r)):
		// Only a new sequence would get it past a hole.
		return true
	}
	// It cannot be renumbered. The engine goes back to an older leader if it cannot tell it from a new topic's, or
	// has been told of it for long.
	wentBack := h.olderReports > 0 && (!w.plan.topicIDs || h.recreated) || h.olderReports > 10
	lastBeforeWrap := r.header.Sequence == math.MaxInt32 && r.lastCode == kafkamodel.OutOfOrderSequenceNumber
	return s.gaveUpUnconfirmed(r) || r.met(fenced) || h.saidDuplicate || wentBack || lastBeforeWrap
}

// gaveUpUnconfirmed reports whether a batch that may be written was given up, and none acknowledged behind it.
// Under Gapless, the result of one that follows r is still to come.
func (s *stream) gaveUpUnconfirmed(r *record) bool {
	h := &s.history
	return h.abandoned > h.confirmed || r.atEpochEnd.gaveUp || r.run != nil && slices.ContainsFunc(s.records[max(r.ID+1, h.confirmed):], func(later *record) bool {
		return later.condemned && later.maybeWritten && later.header.ProducerID == r.header.ProducerID
	})
}

// lostSequenceBefore reports whether r is refused for an earlier transaction's failure, which only a new epoch would mend.
func (s *stream) lostSequenceBefore(r *record) bool {
	// A record that is maybe written carries the reason for that instead.
	refused := errors.Is(r.result.err, sarama.ErrOutOfOrderSequenceNumber) || r.result.maybeWritten && r.lastCode == kafkamodel.OutOfOrderSequenceNumber
	return refused && slices.ContainsFunc(s.records[:r.ID], func(earlier *record) bool {
		return earlier.transaction != r.transaction && earlier.result.err != nil && (earlier.result.maybeWritten || earlier.met(stateLost|fenced))
	})
}

// lostCountBy reports whether the broker has taken a sequence out of turn, or may have, under r's epoch.
func (s *stream) lostCountBy(r *record) bool {
	return slices.ContainsFunc(s.records[:r.ID+1], func(earlier *record) bool {
		return earlier.header.ProducerID == r.header.ProducerID && earlier.met(stateLost|skipped)
	})
}

// overtaken reports whether a later record of its stream is known to be written.
func (r *record) overtaken() bool {
	return r.stream.history.confirmed > r.ID+1 || slices.ContainsFunc(r.stream.records[r.ID:], func(later *record) bool {
		return later.found && later.header != r.header
	})
}

// failedBefore reports whether an earlier record has left a hole in r's sequences.
func (s *stream) failedBefore(r *record) bool {
	return r.atEpochEnd.failedBefore || slices.ContainsFunc(s.records[:r.ID], func(earlier *record) bool {
		refused := earlier.lastCode == kafkamodel.MessageTooLarge || earlier.lastCode == kafkamodel.InvalidRecord
		return earlier.attempts > 0 && earlier.header.ProducerID == r.header.ProducerID && (refused || earlier.result != nil && earlier.result.err != nil)
	})
}

// cannotBeRead reports whether the engine has had to do without the log's word on r.
func (w *world) cannotBeRead(r *record) bool {
	return w.plan.permission == readsNever || w.plan.permission == hangsUpOnFetch || w.plan.personality == rebuildsBatches || r.met(unread)
}

func (w *world) readsAreDurable() bool { return w.plan.version >= 37 || w.plan.acks != acksAll }

// mayBeMissing is the user's choice of acks. Nothing else excuses a success that is not in the log at its offset.
func (w *world) mayBeMissing(r *record) bool { return r.dropped && w.plan.acks != acksAll }

// mayFollowGap is for a record that is in the log although the one before it is not. It needs a broker that did
// not check its sequence, when the engine could not know that.
func (w *world) mayFollowGap(r *record) bool {
	return r.takenUnchecked && r.met(stateLost) || r.met(skipped) || w.plan.personality == writesPartOfRefusedBatch && r.inRefusedBatch
}

func (w *world) mayBeDuplicated(r *record) bool {
	warned := r.disowned && r.renumbered // An old broker says that it has forgotten, so there is no excuse.
	unchecked := r.outlivedTransaction && w.plan.personality == skipsFirstCheck
	// Before 3.7, a read alone does not show that a batch is on enough replicas, so the last one is resent.
	// An election can make an earlier one the last.
	resent := w.cannotBeRead(r) || r.met(writtenLate) || !w.readsAreDurable() && (!r.spared || r.met(truncated))
	renumbered := r.renumbered && r.met(blindBump)
	return r.maybeWritten && !warned && (r.unnumbered || unchecked || renumbered || r.met(refilled) || r.met(forgotten) && resent)
}

func (w *world) mayBeOvertaken(r, by *record) bool {
	// Only sequences under the same producer ID shut out the late write of a batch that was given up.
	straggler := r.result.maybeWritten && (r.unnumbered || r.header.ID != by.header.ID)
	// Behind a skipped batch, one that then fails as maybe written can be in the log first.
	passed := r.met(skipped) && by.result.maybeWritten
	return w.plan.options.Relaxed || straggler || passed || r.met(forgotten|newLog|lostAcked|misrouted)
}

// mayJoinAnotherTransaction is about a write that comes after the EndTxn of its own.
func (w *world) mayJoinAnotherTransaction(r *record) bool {
	// Under the first protocol a broker knows it only by its sequence, which a new log does not.
	return r.outlivedTransaction && (w.plan.release.VerifiesNoTransactions || w.plan.protocol != txn.Implicit && r.met(newLog))
}

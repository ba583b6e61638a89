package engine_test

import (
	"errors"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/kafkamodel"
)

// This file is every limit of the promises. A check is relaxed here or nowhere, and only for the record or the
// partition that the fault did reach.

func (w *world) mayFail(r *record) bool {
	s, h, options := r.stream, &r.stream.history, &w.plan.options
	switch err := r.result.err; {
	case errors.Is(err, errAborted):
		return w.user.aborted
	case errors.Is(err, engine.ErrBufferFull):
		return s.pendingCost > options.MaxPartitionBytes
	case errors.Is(err, engine.ErrDeliveryTimeout):
		// A record expires with its batch, which takes records for a tenth of the timeout.
		return w.elapsed-r.accepted >= options.DeliveryTimeout-options.DeliveryTimeout/10
	case r.last:
		// Metadata for a new topic of the same name can look outdated for a while.
		return h.newLog && !w.plan.patient()
	case r.bad() || r.condemned:
		return true
	case w.storm.struck && !w.plan.patient():
		return true
	case s.proving && (h.surprised || h.lostAcked):
		// The broker took a later batch first.
		return true
	case !r.result.maybeWritten:
		return false
	case s.proving:
		// Proof is not trusted after old timestamps. The span of five batches keeps a resend recognisable, unless the
		// broker remembers fewer or splitting has made more. A new log takes away the offset that proof starts from.
		unrecognised := r.lastCode == kafkamodel.OutOfOrderSequenceNumber
		return h.sentOld && (!unrecognised || h.restarted || h.split) || h.newLog
	}
	// It cannot be resequenced. The engine goes back to an older leader if it cannot tell it from a new topic's, or
	// has been told of it for long.
	wentBack := h.olderReports > 0 && (!w.plan.topicIDs || h.newLog) || h.olderReports > 10
	return h.abandoned > h.confirmed || h.disowned || wentBack || w.control.cluster > 0
}

// mayLackOffset is about proved records: something else was written in between.
func (w *world) mayLackOffset(s *stream) bool {
	return w.plan.allows[secondWriter] || s.history.forgotBusy || s.history.lostAcked
}

func (w *world) mayBeMissing(r *record) bool {
	h := &r.stream.history
	falseProof := r.maybeWritten && h.expiredEarly && h.surprised && (w.plan.allows[secondWriter] || h.forgotTwice)
	return r.dropped || falseProof
}

func (w *world) mayBeDuplicated(r *record) bool {
	h := &r.stream.history
	warned := r.disowned && r.resequenced // An old broker says that it has forgotten, so there is no excuse.
	return r.maybeWritten && !warned && (r.unsequenced || h.forgotBusy || h.blindBump || h.refilled)
}

// mayBeMisjudged is about records that are in the log although they failed without doubt. That takes the same
// resequencing of a written batch as a duplicate does.
func (w *world) mayBeMisjudged(r *record) bool {
	h := &r.stream.history
	return r.maybeWritten && (h.forgotBusy || h.blindBump || h.refilled)
}

func (w *world) mayBeOvertaken(r, by *record) bool {
	h := &r.stream.history
	// Only numbers under the same producer ID shut out the late write of a batch that was given up.
	straggler := r.result.maybeWritten && (r.unsequenced || r.header.ID != by.header.ID)
	return w.plan.options.Relaxed || straggler || h.forgotBusy || h.newLog && h.surprised || h.lostAcked || h.misrouted
}

package engine_test

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

// This file holds the checks that apply at every step of a run.

// timerSlack is how late the engine may act on a deadline, since it groups those that are close together.
const timerSlack = 5 * time.Millisecond

func (l *link) checkRequest(req *request) {
	options := &l.plan.options
	bytes, records := 0, 0
	for i, p := range req.batches {
		if slices.ContainsFunc(req.batches[:i], func(other wireBatch) bool { return other.stream == p.stream }) {
			l.violatef("two batches of %v in one request", p.stream)
		}
		size := l.checkBatch(p)
		bytes, records = bytes+size, records+len(p.records)
	}
	switch {
	case len(req.batches) == 0:
		l.violatef("an empty request")
	case len(l.awaiting) >= options.MaxInFlight:
		l.violatef("%v exceeds MaxInFlight", l)
	case len(req.batches) > 1 && bytes > options.MaxRequestBytes:
		l.violatef("a request of %d bytes", bytes)
	case options.MaxRequestRecords > 0 && records > options.MaxRequestRecords:
		l.violatef("a request of %d records", records)
	case l.Elapsed < l.broker.throttledUntil:
		l.violatef("%v sends while throttled", l)
	}
}

func (l *link) checkBatch(p wireBatch) (size int) {
	s, first, numbered := p.stream, p.records[0], p.batch.Producer != kafkamodel.NoProducer
	for _, r := range p.records {
		size += r.Size
		switch {
		case r.result != nil:
			l.violatef("%v is sent after its result", r)
		case r.run.isBehindKnownFailure(r):
			l.violatef("%v is sent behind a failure", r)
		case l.overdue(r):
			l.violatef("%v is sent although its queue has spent two retry budgets", r)
		case r.onWire:
			l.violatef("%v is sent while it awaits a response", r)
		case s.awaitingTxn && r.attempts == 0:
			l.violatef("%v is sent before AddPartitionsToTxn has succeeded", r)
		}
	}
	switch sequencing := l.plan.options.Sequencing; {
	case len(p.records) > 1 && size >= l.plan.options.MaxBatchBytes:
		l.violatef("%v has %d bytes", p, size)
	case l.plan.options.Relaxed && !numbered:
		l.reachIf(pathSharedPartition, s.inFlight > 0 && s.link != l)
	case s.inFlight > 0 && s.link != l:
		l.violatef("%v is on two connections", s)
	case s.inFlight > 0 && !numbered:
		l.violatef("%v is unnumbered and not alone", p)
	case s.inFlight > 0 && (first.attempts == 0 || p.batch.Sequence != first.header.Sequence) && s.history.ackedAfter != s.history.warnings:
		l.violatef("%v does not stop and wait", p)
	case s.inFlight > 0 && p.resend && !s.history.passOpen:
		l.violatef("%v does not wait for the oldest batch of its pass", p)
	case first.maybeWritten && !first.unnumbered && !numbered:
		l.violatef("%v may be written, and goes without sequences", p)
	case first.maybeWritten && numbered && !p.resend && sequencing == engine.SequenceAlways:
		l.violatef("%v may be written, and has a new sequence under Idempotent", p)
	case numbered && (first.attempts == 0 || p.batch.Sequence != first.header.Sequence) && !s.topic.readable && p.follows() >= 5:
		l.violatef("%v is the sixth batch although the log is not known to be readable", p)
	case first.holdsSequence && numbered && !p.resend && first.header.ProducerID == s.history.abandonedUnder && s.history.abandoned > s.history.confirmed &&
		first.header.ID >= l.control.validProducer:
		l.violatef("%v has a new sequence although a maybe-written batch was given up", p)
	case numbered && sequencing == engine.SequenceNever, !numbered && sequencing == engine.SequenceAlways:
		l.violatef("%v is against the setting for sequencing", p)
	case numbered && (p.batch.Epoch < 0 || p.batch.Sequence < 0):
		l.violatef("%v has a negative epoch or sequence", p)
	case numbered && int64(p.batch.Sequence)+int64(len(p.records))-1 > math.MaxInt32:
		l.violatef("%v lies across the wrap", p)
	case numbered && p.takesAnothersSequence():
		l.violatef("%v has the sequence of a batch that may be written", p)
	case numbered && p.batch.Producer < l.control.validProducer:
		l.violatef("%v has a producer ID from another cluster", p)
	}
	return size
}

// follows counts the batches under the same producer ID and epoch, from the oldest without a result up to p.
func (p wireBatch) follows() (batches int) {
	id, last := engine.ProducerID{ID: p.batch.Producer, Epoch: p.batch.Epoch}, int32(-1)
	for _, r := range p.stream.records[:p.records[0].ID] {
		takesSequence := r.result == nil || r.result.err == nil || r.result.maybeWritten
		if r.attempts > 0 && r.header.ProducerID == id && r.header.Sequence != last && takesSequence && (batches > 0 || r.result == nil) {
			batches, last = batches+1, r.header.Sequence
		}
	}
	return batches
}

func (p wireBatch) takesAnothersSequence() bool {
	id, from := engine.ProducerID{ID: p.batch.Producer, Epoch: p.batch.Epoch}, int64(p.batch.Sequence)
	return slices.ContainsFunc(p.stream.records, func(r *record) bool {
		held := int64(r.header.Sequence) // of its batch
		return r.holdsSequence && r.header.ProducerID == id && from <= held && held < from+int64(len(p.records)) &&
			(held != from || !slices.Contains(p.records, r))
	})
}

// checkUntouched runs at the last moment at which a writer may read a request's records.
func (l *link) checkUntouched(req *request) {
	for i, a := range req.Batches {
		same := func(now engine.Record[*record], then *record) bool { return now.Message == then }
		if !slices.EqualFunc(a.Records, req.batches[i].records, same) {
			l.violatef("%v changed under the writer", req.batches[i])
		}
	}
}

func (w *world) receive(result engine.Result[*record]) {
	first := result.Records[0].Message
	w.tracef("result %v+%d: err=%v maybe-written=%t offset=%d", first, len(result.Records)-1, result.Err, result.MaybeWritten, result.Offset)
	for i, carried := range result.Records {
		r, s := carried.Message, carried.Message.stream
		if r.result != nil || r.pinned {
			w.violatef("%v gets a second result, or one while a writer reads it", r)
		}
		r.result = &outcome{err: result.Err, maybeWritten: result.MaybeWritten, offset: -1}
		if result.Err == nil && result.Offset >= 0 {
			r.result.offset = result.Offset + int64(i)
		}
		w.checkPunctual(r)
		w.checkPrefixOfResults(r)
		if result.Err == nil {
			w.checkSuccess(r)
		} else {
			w.checkFailure(r)
		}
		s.pending--
		s.pendingCost -= r.Size
	}
	if result.Err != nil && w.plan.options.Transactional {
		w.failTransaction(result.Err)
	}
}

func (w *world) checkPunctual(r *record) {
	if timeout := w.plan.options.DeliveryTimeout; timeout > 0 && w.Elapsed > r.accepted+timeout+timerSlack+w.longestEncoding() {
		w.violatef("%v outlived DeliveryTimeout", r)
	}
	if w.user.aborted && w.Elapsed > max(w.user.abortedAt+w.longestEncoding(), r.accepted) {
		w.violatef("%v outlived Abort", r)
	}
}

func (w *world) checkSuccess(r *record) {
	s, acked := r.stream, r.lastCode == kafkamodel.None
	w.reachIf(pathFound, !acked)
	w.reachIf(pathFoundForgotten, !acked && r.met(forgotten))
	w.reachIf(pathAskedAgain, acked && r.replicating && s.history.confirmed > r.ID+1 && s.records[s.history.confirmed-1].header != r.header)
	switch {
	case !acked && !r.found:
		w.violatef("%v succeeded on nobody's word", r)
	case !acked && w.plan.acks == acksAll && !s.isCommitted(r.result.offset):
		w.violatef("%v succeeded although too few replicas have it", r)
	case r.ID < s.lastSuccess && !w.plan.options.Relaxed:
		w.violatef("the success of %v is reported out of order", r)
	case r.result.maybeWritten:
		w.violatef("%v succeeded and is maybe written", r)
	case r.result.offset < 0 && w.plan.acks != acksNone:
		w.violatef("%v has no offset", r)
	}
	s.lastSuccess, s.history.acked = r.ID+1, !r.met(newLog) || s.history.acked
	s.history.confirmed = max(s.history.confirmed, r.ID+1)
	if !acked && s.history.foundAt == w.Elapsed { // Otherwise it was held, and is no news.
		s.forgiveSetbacks()
	}
	r.failureExcused = w.mayFail(r)
}

func (w *world) checkFailure(r *record) {
	s, result := r.stream, r.result
	if s.history.firstOvertaken == nil && (s.history.confirmed > r.ID+1 || r.overtaken() && w.readsAreDurable()) {
		s.history.firstOvertaken = r.transaction
	}
	w.reachIf(pathOvertaken, r.overtaken() && result.maybeWritten)
	w.reachIf(pathQueueOutOfRetries, r.attempts == 0 && errors.Is(result.err, sarama.ErrNotEnoughReplicas) && !w.plan.options.Transactional)
	w.reachIf(pathExpiredOnWire, r.onWire && errors.Is(result.err, engine.ErrDeliveryTimeout))
	w.reachIf(pathAbortedOnWire, r.onWire && errors.Is(result.err, errAborted))
	w.reachIf(pathBufferFull, errors.Is(result.err, engine.ErrBufferFull))
	w.reachIf(pathAbandonedMaybeWritten, result.maybeWritten && w.plan.patient() && r.lastCode == kafkamodel.OutOfOrderSequenceNumber && !r.overtaken() && !r.onWire)
	written := r.run != nil && (r.found || r.attempts > 0 && r.lastCode == kafkamodel.None) // behind a failure
	if result.maybeWritten && !r.maybeWritten && !r.onWire && !written {
		w.violatef("%v is maybe-written although every attempt was refused", r)
	}
	if r.maybeWritten && !result.maybeWritten {
		w.violatef("%v is reported as not written although an attempt may have been", r)
	}
	if !w.mayFail(r) {
		w.violatef("%v failed for no good reason: %v", r, result.err)
	}
	// One that expires after its epoch has ended is in no pass any more.
	requeued := r.epochEnded && !r.onWire && r.lastCode == kafkamodel.OutOfOrderSequenceNumber && errors.Is(result.err, engine.ErrDeliveryTimeout)
	if result.maybeWritten && !requeued {
		if s.history.abandonedUnder != r.header.ProducerID {
			s.history.abandoned = 0 // Withdrawn records come again in a later epoch, with lower IDs.
		}
		s.history.abandoned = max(s.history.abandoned, r.ID+1)
		s.history.abandonedUnder = r.header.ProducerID
	}
}

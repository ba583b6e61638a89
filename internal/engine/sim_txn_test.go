package engine_test

import (
	"io"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// transaction is one of the user's.
type transaction struct {
	failed    bool // one of its records has
	decided   bool // EndTxn has been sent
	ended     bool
	committed bool

	offsets      bool          // it has a consumer's
	offsetsAcked bool          // by the latest TxnOffsetCommit
	checkedUntil time.Duration // how long after that one a commit may be decided
}

// transactor is the shell's part in transactions, around the producer's own [txn.State].
type transactor struct {
	coordinator *kafkamodel.Coordinator
	state       *txn.State
	id          engine.ProducerID
	current     *transaction

	adding          int // AddPartitionsToTxn requests under way
	offsetsUnderWay bool
	unanswered      bool // an attempt of the request under way got no response
	failedUnsent    bool // the unsent records of a failed transaction have been failed
	flushing        bool
	flushed         func() // what follows the flush
}

func (w *world) startTransactions() {
	w.txn.state = txn.New(w.plan.protocol)
	w.adoptEpoch(txn.InitProducerID, 0)
}

// apply ends the request under way.
func (t *transactor) apply(outcome txn.Outcome) error {
	outcome.Unanswered, t.unanswered = t.unanswered, false
	return t.state.Apply(outcome)
}

func (w *world) adoptEpoch(request txn.Request, epoch int16) {
	t := &w.txn
	t.id = engine.ProducerID{ID: 1, Epoch: epoch}
	w.tracef("producer ID %+v", t.id)
	w.engine.SetProducerID(t.id, w.Now())
	took := txn.Timing{Sent: w.Now().Add(-w.plan.rtt), Answered: w.Now(), RoundTrip: w.plan.rtt}
	_ = t.apply(txn.Outcome{Request: request, NewEpoch: true, Timing: took}) // A success has no error.
	w.collect()
}

// inTransaction runs action once a transaction is open, if the run has any and the producer can still begin one.
func (w *world) inTransaction(action func()) {
	t := &w.txn
	switch {
	case !w.plan.options.Transactional || t.current != nil && !t.current.ended:
		action()
	case t.state.NeedsEpoch():
		w.renewEpoch(func() { w.inTransaction(action) })
	case t.state.Begin() == nil:
		w.tracef("begin transaction")
		t.current, t.failedUnsent = new(transaction), false
		action()
	default:
		w.violatef("no transaction can begin: %v", t.state.Failure())
	}
}

// include reports whether the transaction takes a record.
func (w *world) include(s *stream, r *record) bool {
	t := &w.txn
	if !t.state.IsOpen() || t.state.Failure() != nil {
		return false
	}
	r.transaction = t.current
	if t.state.Use(txn.Partition{Topic: s.topic.name, Index: s.index}) {
		w.setAwaitingTxn(s, true)
		w.After(0, w.addPartitions)
	}
	return true
}

func (w *world) addPartitions() {
	t := &w.txn
	partitions, askAgain := t.state.NextPartitions(w.Now(), t.flushing)
	if !askAgain.IsZero() {
		w.After(askAgain.Sub(w.Now()), w.addPartitions)
	}
	if len(partitions) == 0 {
		return
	}
	epoch := t.id.Epoch
	w.reachIf(pathAddsSideBySide, t.adding > 0)
	t.adding++
	streams := slices.DeleteFunc(slices.Clone(w.streams), func(s *stream) bool {
		return !slices.Contains(partitions, txn.Partition{Topic: s.topic.name, Index: s.index})
	})
	add := func() (_ int16, code kafkamodel.Code) {
		for _, s := range streams {
			code = t.coordinator.AddPartition(epoch, s.name())
		}
		return epoch, code
	}
	w.callCoordinator("AddPartitionsToTxn", add, func(_ int16, code kafkamodel.Code) {
		w.requireAccepted("AddPartitionsToTxn", code)
		t.adding--
		_ = t.apply(txn.Outcome{Request: txn.AddPartitionsToTxn, Partitions: partitions})
		for _, s := range streams {
			w.setAwaitingTxn(s, false)
		}
		w.addPartitions()
	})
}

func (w *world) failTransaction(cause error) {
	w.txn.current.failed = true
	w.txn.state.MessageFailed(cause)
}

// advanceTransaction follows every event of the engine.
func (w *world) advanceTransaction(sequencesBroken bool) {
	t := &w.txn
	if sequencesBroken {
		t.state.SequenceGap()
	}
	if cause := t.state.Failure(); cause != nil && !t.failedUnsent {
		t.failedUnsent = true
		w.engine.FailUnsent(cause, w.Now())
		w.collect()
	}
	if t.flushing && !w.anyPending() && !t.offsetsUnderWay && !t.state.IsAdding() && (w.plan.protocol == txn.Implicit || w.engine.InFlight() == 0) {
		t.flushing = false
		w.After(0, t.flushed)
	}
}

// endTransaction commits or aborts, as a user does who aborts when a commit fails. In any run, next follows.
func (w *world) endTransaction(commit bool, next func()) {
	t := &w.txn
	if !w.plan.options.Transactional {
		next()
		return
	}
	w.tracef("end transaction, commit=%t", commit)
	if t.state.IsOpen() && w.percent(50) {
		t.current.offsets = true
		member := sarama.ConsumerGroupMetadata{GroupID: "group", MemberID: "member"}
		_ = t.state.AddOffsets(map[string][]*sarama.PartitionOffsetMetadata{"input": {{}}}, member) // It is open.
	}
	if err := t.state.Close(commit); err != nil {
		w.violatef("the transaction cannot end: %v", err)
	}
	decide := func() {
		w.setFlushing(w.user.finished)
		switch err := t.state.Decide(); {
		case err != nil && commit:
			w.endTransaction(t.state.Failure() == nil, next)
		case err != nil:
			w.violatef("the transaction cannot be aborted: %v", err)
		case t.state.NeedsEndTxn() && !commit && w.plan.protocol == txn.Implicit:
			w.abortIfOpen(next)
		case t.state.NeedsEndTxn():
			w.sendEndTxn(commit, next)
		default:
			w.noteEnded(commit)
			next()
		}
	}
	t.flushing, t.flushed = true, func() {
		t.state.RecordsSettled(w.Now())
		w.sendOffsets(decide)
	}
	if t.offsetsUnderWay = t.state.OffsetsGoBesideRecords(); t.offsetsUnderWay {
		w.sendOffsets(func() {
			t.offsetsUnderWay = false
			w.collect()
		})
	}
	w.setFlushing(true)
	w.addPartitions()
}

// sendOffsets goes on until a request fails or none is due. The group may have dropped the member,
// and a request may run out of retries.
func (w *world) sendOffsets(done func()) {
	t := &w.txn
	_, by, found := t.state.NextOffsets()
	if !found {
		done()
		return
	}
	current, epoch, sent, name := t.current, t.id.Epoch, w.Now(), "AddOffsetsToTxn"
	if by == txn.TxnOffsetCommit {
		w.reachIf(pathOffsetsBesideRecords, w.anyPending())
		w.reachIf(pathOffsetsAgain, current.offsetsAcked)
		name, current.offsetsAcked = "TxnOffsetCommit", false
	}
	add := func() (int16, kafkamodel.Code) {
		return epoch, t.coordinator.AddPartition(epoch, kafkamodel.PartitionName{Topic: "__consumer_offsets"})
	}
	w.callCoordinator(name, add, func(_ int16, code kafkamodel.Code) {
		w.requireAccepted(name, code)
		outcome := txn.Outcome{Request: by, Timing: txn.Timing{Sent: sent, Answered: w.Now()}}
		switch {
		case w.percent(5):
			outcome.Err = io.EOF
		case by == txn.TxnOffsetCommit && w.percent(5):
			w.reach(pathOffsetsRefused)
			outcome.Err, outcome.Refused, current.failed = sarama.ErrIllegalGeneration, sarama.ErrIllegalGeneration, true
		case by == txn.TxnOffsetCommit:
			current.offsetsAcked, current.checkedUntil = true, w.Elapsed+w.Now().Sub(sent)
		}
		if t.apply(outcome) != nil {
			w.collect()
			done()
			return
		}
		w.sendOffsets(done)
	})
}

func (w *world) anyPending() bool {
	return slices.ContainsFunc(w.streams, func(s *stream) bool { return s.pending > 0 })
}

// checkEndTxn holds a commit to what the brokers have acknowledged.
func (w *world) checkEndTxn(commit bool) {
	switch t := &w.txn; {
	case t.adding > 0:
		w.violatef("EndTxn overtakes an AddPartitionsToTxn")
	case !commit:
	case t.current.failed || w.anyPending():
		w.violatef("a commit is sent although not every record has succeeded")
	case t.current.offsets && !t.current.offsetsAcked:
		w.violatef("a commit is sent although its offsets are not acknowledged")
	case t.current.offsets && w.Elapsed > t.current.checkedUntil:
		w.violatef("a commit is sent long after the group has checked the member")
	}
}

// abortIfOpen sends no EndTxn if the coordinator has no transaction, which a late write may yet open.
func (w *world) abortIfOpen(next func()) {
	t := &w.txn
	w.After(w.plan.rtt/2, func() {
		_, state := t.coordinator.Describe()
		w.After(w.plan.rtt/2, func() {
			if state == "Ongoing" {
				w.sendEndTxn(false, next)
				return
			}
			t.current.decided = true
			_ = t.apply(txn.Outcome{Request: txn.EndTxn, NeedsEpoch: true}) // A success has no error.
			w.noteEnded(false)
			w.renewEpoch(next)
		})
	})
}

func (w *world) renewEpoch(next func()) {
	t, old := &w.txn, w.txn.id.Epoch
	w.reach(pathEpochRenewed)
	w.callCoordinator("InitProducerId", func() (int16, kafkamodel.Code) { return t.coordinator.InitProducerID(old) },
		func(epoch int16, code kafkamodel.Code) {
			w.requireAccepted("InitProducerId", code)
			w.adoptEpoch(txn.InitProducerID, epoch)
			next()
		})
}

func (w *world) sendEndTxn(commit bool, next func()) {
	t, old := &w.txn, w.txn.id.Epoch
	w.checkEndTxn(commit)
	t.current.decided = true
	w.callCoordinator("EndTxn", func() (int16, kafkamodel.Code) { return t.coordinator.EndTxn(old, commit) },
		func(epoch int16, code kafkamodel.Code) {
			outcome := txn.Outcome{Request: txn.EndTxn, Refused: sarama.KError(code)}
			if code != kafkamodel.None {
				outcome.Err = outcome.Refused
			}
			if t.apply(outcome) != nil {
				w.requireAccepted("EndTxn", code)
			}
			if w.plan.protocol == txn.Implicit {
				w.adoptEpoch(txn.EndTxn, epoch)
			}
			w.noteEnded(commit)
			next()
		})
}

func (w *world) noteEnded(committed bool) {
	t := &w.txn
	t.state.Ended()
	t.current.ended, t.current.committed = true, committed
	w.reachIf(pathCommitExplicit, committed && w.plan.protocol != txn.Implicit)
	w.reachIf(pathCommitImplicit, committed && w.plan.protocol == txn.Implicit)
	w.reachIf(pathAbortAfterFailure, t.current.failed)
	if committed && t.current.failed {
		w.violatef("a transaction was committed although a record had failed")
	}
}

func (w *world) requireAccepted(request string, code kafkamodel.Code) {
	if code != kafkamodel.None {
		w.violatef("%s is refused with code %d", request, code)
	}
}

// callCoordinator repeats a request until it has a final response. An attempt that gets none may be served much
// later, except where no new epoch can fence it, which is a stated limit.
func (w *world) callCoordinator(request string, serve func() (int16, kafkamodel.Code), done func(int16, kafkamodel.Code)) {
	t, oneWay := &w.txn, w.plan.rtt/2
	served := func() (int16, kafkamodel.Code) {
		ending := t.coordinator.Ending()
		epoch, code := serve()
		w.tracef("  the coordinator serves %s: code %d epoch %d", request, code, epoch)
		if !ending && t.coordinator.Ending() {
			w.After(w.roundTrips(2), w.writeMarkers)
		}
		return epoch, code
	}
	repeat := func() { w.callCoordinator(request, serve, done) }
	if (w.plan.allows[lostResponses] || w.plan.allows[lateWrites]) && w.storm.budget > 0 && w.percent(15) {
		w.storm.budget--
		w.tracef("FAULT %s goes unanswered", request)
		delay := oneWay
		if w.plan.protocol != txn.FixedEpoch && request != "InitProducerId" && w.percent(60) {
			w.reach(pathLateCoordinatorRequest)
			delay += w.roundTrips(12)
		}
		w.After(delay, func() { served() })
		w.After(2*w.plan.rtt, func() {
			t.unanswered = true
			repeat()
		})
		return
	}
	w.After(oneWay, func() {
		if epoch, code := served(); code == kafkamodel.ConcurrentTransactions {
			w.After(oneWay, repeat)
		} else {
			w.After(oneWay, func() { done(epoch, code) })
		}
	})
}

// writeMarkers also reaches the logs of deleted topics, so that the audit can tell what became of their records.
func (w *world) writeMarkers() {
	marker, partitions := w.txn.coordinator.Complete()
	for _, s := range w.streams {
		if slices.Contains(partitions, s.name()) {
			w.tracef("  marker on %v: %+v", s, marker)
			for _, incarnation := range s.topic.incarnations {
				incarnation.Partitions[s.index].Log.AppendMarker(marker)
			}
		}
	}
}

func (s *stream) name() kafkamodel.PartitionName {
	return kafkamodel.PartitionName{Topic: s.topic.name, Index: s.index}
}

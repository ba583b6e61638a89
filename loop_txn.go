package saramapipe

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// This file is the loop's events of a transactional producer. The transaction's
// state shares the engine's lock, so that a record joins a transaction and its
// partition's queue in one step.

// joinTxnLocked makes a partition part of the transaction, ahead of a record for it.
func (l *loop) joinTxnLocked(msg *sarama.ProducerMessage, now time.Time) error {
	if err := l.txn.Failure(); err != nil {
		return err
	}
	if l.txn.Use(txn.Partition{Topic: msg.Topic, Index: msg.Partition}) {
		l.engine.SetAwaitingTxn(l.engine.Partition(msg.Topic, msg.Partition), true, now)
		l.addPartitionsWanted.Notify()
	}
	return nil
}

// settleTxnLocked acts on what an event has meant for the transaction.
func (l *loop) settleTxnLocked(now time.Time) {
	if l.drained != nil && l.engine.InFlight() == 0 {
		close(l.drained)
		l.drained = nil
	}
	if failure := l.txn.Failure(); failure != nil && !l.unsentFailed {
		l.unsentFailed = true
		l.engine.FailUnsent(failure, now)
		l.runEffectsLocked()
	}
}

// enableTxn follows the first InitProducerId.
func (l *loop) enableTxn(protocol txn.Protocol, id engine.ProducerID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.txn = txn.New(protocol)
	l.engine.SetProducerID(id, now)
	l.settleLocked(now)
}

// txnStatus also reports whether the coordinator has yet to confirm the status.
func (l *loop) txnStatus() (_ sarama.ProducerTxnStatusFlag, inDoubt bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.Status(), l.txn.StatusInDoubt()
}

func (l *loop) needsRecovery() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.NeedsRecovery()
}

func (l *loop) needsEpoch() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.NeedsEpoch()
}

func (l *loop) beginTxn() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.Begin()
}

func (l *loop) addOffsets(offsets map[string][]*sarama.PartitionOffsetMetadata, group sarama.ConsumerGroupMetadata) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.AddOffsets(offsets, group)
}

// takePartitions returns the partitions that wait for AddPartitionsToTxn, or else
// why the transaction has failed.
func (l *loop) takePartitions() ([]txn.Partition, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.TakePartitions(), l.txn.Failure()
}

// applyOutcome takes in how a request to a coordinator has ended, and returns its
// error if that matters. id is the producer's after that request.
func (l *loop) applyOutcome(outcome txn.Outcome, id engine.ProducerID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if outcome.NewEpoch { // Only between transactions, when every record has its result.
		l.engine.SetProducerID(id, now)
	}
	err := l.txn.Apply(outcome)
	if err == nil {
		for _, p := range outcome.Partitions {
			l.engine.SetAwaitingTxn(l.engine.Partition(p.Topic, p.Index), false, now)
		}
	}
	l.settleLocked(now)
	return err
}

// closeTxn stops the transaction from taking more, ahead of a commit or an abort.
func (l *loop) closeTxn(commit bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.Close(commit)
}

// whenDrained returns a channel that is closed once no request is in flight.
func (l *loop) whenDrained() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	drained := make(chan struct{})
	l.drained = drained
	l.settleLocked(time.Now())
	return drained
}

func (l *loop) nextOffsets() (txn.Offsets, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.NextOffsets()
}

// decideTxn returns what prevents the commit or abort, if anything does.
func (l *loop) decideTxn() (needsEndTxn bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.NeedsEndTxn(), l.txn.Decide()
}

func (l *loop) txnEnded() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.txn.Ended()
	l.unsentFailed = false
	l.settleLocked(time.Now())
}

// endTxnFailed reports whether the transaction may be committed in spite of cause.
func (l *loop) endTxnFailed(cause error) (inDoubt bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.txn.EndFailed(cause)
	l.settleLocked(time.Now())
	return l.txn.InDoubt()
}

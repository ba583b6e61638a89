package producer

import (
	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// This file is the loop's events of a transactional producer. The transaction's
// state shares the engine's lock, so that a record joins a transaction and its
// partition's queue in one step.

// joinTxnLocked makes a partition part of the transaction, ahead of a record for it.
func (l *loop) joinTxnLocked(msg *sarama.ProducerMessage, now mono.Time) error {
	if err := l.txn.Failure(); err != nil {
		return err
	}
	if partition := (txn.Partition{Topic: msg.Topic, Index: msg.Partition}); l.txn.Use(partition) {
		l.setAwaitingTxnLocked(true, now, partition)
		l.coordinatorWanted.Notify()
	}
	return nil
}

func (l *loop) setAwaitingTxnLocked(awaiting bool, now mono.Time, partitions ...txn.Partition) {
	for _, p := range partitions {
		l.engine.SetAwaitingTxn(l.engine.Partition(p.Topic, p.Index), awaiting, now)
	}
}

// settleTxnLocked acts on what an event has meant for the transaction.
func (l *loop) settleTxnLocked(now mono.Time) {
	if l.flushers > 0 && l.txn.WantsPartitions() {
		l.coordinatorWanted.Notify()
	}
	// A batch that has expired has its result, but may still be in flight. If an abort
	// overtook it, it could join the next transaction, unless that has a new epoch.
	if l.drained != nil && !l.txn.IsAdding() && (l.txn.Protocol == txn.Implicit || l.engine.InFlight() == 0) {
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
func (l *loop) enableTxn(protocol txn.Protocol) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.txn = txn.New(protocol)
}

// askTxn is an event that involves only the transaction's state.
func askTxn[T any](l *loop, ask func(*txn.State) T) T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return ask(l.txn)
}

func (l *loop) nextPartitions() (_ []txn.Partition, askAgain mono.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.NextPartitions(mono.Now(), l.flushers > 0)
}

// morePartitions returns the partitions that wait for AddPartitionsToTxn, or else
// why the transaction has failed.
func (l *loop) morePartitions() ([]txn.Partition, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.MorePartitions(), l.txn.Failure()
}

// applyOutcome takes in how a request to a coordinator has ended, and returns its
// error if that matters. id is the producer's after that request.
func (l *loop) applyOutcome(outcome txn.Outcome, id engine.ProducerID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := mono.Now()
	if outcome.NewEpoch { // Only between transactions, when every record has its result.
		l.engine.SetProducerID(id, now)
	}
	err := l.txn.Apply(outcome)
	if err == nil {
		l.setAwaitingTxnLocked(false, now, outcome.Partitions...)
	}
	if l.txn.WantsPartitions() {
		l.coordinatorWanted.Notify()
	}
	l.settleLocked(now)
	return err
}

// whenDrained returns a channel that is closed once EndTxn would overtake no request.
func (l *loop) whenDrained() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	drained := make(chan struct{})
	l.drained = drained
	l.settleLocked(mono.Now())
	return drained
}

// recordsSettled returns why the transaction has failed, if it has.
func (l *loop) recordsSettled() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.txn.RecordsSettled(mono.Now())
	return l.txn.Failure()
}

func (l *loop) nextOffsets() (_ txn.Offsets, by txn.Request, found bool) {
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
	l.settleLocked(mono.Now())
}

// endTxnFailed reports whether the transaction may be committed in spite of cause.
func (l *loop) endTxnFailed(cause error) (inDoubt bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.txn.EndFailed(cause)
	l.settleLocked(mono.Now())
	return l.txn.InDoubt()
}

package producer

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
	start, partition := &l.txnStart, txn.Partition{Topic: msg.Topic, Index: msg.Partition}
	if hold := start.advice.OnRecord(now); hold > 0 {
		start.timer = time.AfterFunc(hold, l.releaseTxnStart)
	}
	switch needsAdding := l.txn.Use(partition); {
	case start.timer != nil && l.txn.Protocol == txn.Implicit:
		start.held = append(start.held, partition)
	case !needsAdding:
		return nil
	case start.timer == nil:
		l.coordinatorWanted.Notify()
	}
	l.setAwaitingTxnLocked(true, now, partition)
	return nil
}

func (l *loop) setAwaitingTxnLocked(awaiting bool, now time.Time, partitions ...txn.Partition) {
	for _, p := range partitions {
		l.engine.SetAwaitingTxn(l.engine.Partition(p.Topic, p.Index), awaiting, now)
	}
}

// txnStart holds a transaction's first requests for a moment, as [txn.StartHold] advises.
type txnStart struct {
	advice txn.StartHold
	timer  *time.Timer // set while they are held
	// held are the partitions that wait for that alone, and not for AddPartitionsToTxn.
	held []txn.Partition
}

func (l *loop) releaseTxnStart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.releaseTxnStartLocked(now)
	l.settleLocked(now)
}

func (l *loop) releaseTxnStartLocked(now time.Time) {
	if start := &l.txnStart; start.timer != nil {
		start.timer.Stop()
		l.setAwaitingTxnLocked(false, now, start.held...)
		start.timer, start.held = nil, nil
		l.coordinatorWanted.Notify()
		l.runEffectsLocked()
	}
}

// settleTxnLocked acts on what an event has meant for the transaction.
func (l *loop) settleTxnLocked(now time.Time) {
	if l.flushers > 0 {
		l.releaseTxnStartLocked(now)
	}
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

func (l *loop) txnStatus() sarama.ProducerTxnStatusFlag {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.txn.Status()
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
		l.setAwaitingTxnLocked(false, now, outcome.Partitions...)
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

// txnEnded takes how long the coordinator took to end it.
func (l *loop) txnEnded(took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.txn.Ended()
	l.txnStart.advice.OnEnd(took)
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

package saramapipe

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/txn"
)

// IsTransactional reports whether the config has a Producer.Transaction.ID.
// Without one, the other transaction methods return sarama.ErrNonTransactedProducer.
func (p *Producer) IsTransactional() bool { return p.transactor != nil }

// TxnStatus says where the transaction stands, with sarama's flags. After
// ProducerTxnFlagAbortableError call AbortTxn; after ProducerTxnFlagFatalError,
// such as when another producer has taken the transactional ID, shut down.
func (p *Producer) TxnStatus() sarama.ProducerTxnStatusFlag {
	switch {
	case p.transactor != nil:
		return inspect(p.transactor, (*txn.State).Status)
	case p.settings.sarama.Producer.Idempotent:
		return sarama.ProducerTxnFlagReady
	}
	return sarama.ProducerTxnFlagUninitialized
}

// BeginTxn opens a transaction. Outside one, a transactional producer refuses
// messages with sarama.ErrTransactionNotReady. It waits for the cluster only if
// the previous transaction needed a new epoch and could not get it.
func (p *Producer) BeginTxn(ctx context.Context) error {
	return p.transactor.takeTurn(ctx, func(ctx context.Context, t *transactor) error {
		if err := t.renewEpochIfNeeded(ctx); err != nil {
			return err
		}
		return inspect(t, (*txn.State).Begin)
	})
}

// AddOffsetsToTxn makes consumer offsets part of the transaction. They are sent
// with the commit, and a partition's latest one counts. With a group from
// sarama.NewConsumerGroupMetadataFromSession, the commit fails if that member
// has lost its partitions; sarama.NewConsumerGroupMetadata skips that check.
func (p *Producer) AddOffsetsToTxn(offsets map[string][]*sarama.PartitionOffsetMetadata, group *sarama.ConsumerGroupMetadata) error {
	switch {
	case p.transactor == nil:
		return sarama.ErrNonTransactedProducer
	case group == nil:
		return configError("the consumer group's metadata must not be nil")
	}
	for topic, list := range offsets {
		if slices.Contains(list, nil) {
			return configError("an offset for topic %s is nil", topic)
		}
	}
	return inspect(p.transactor, func(s *txn.State) error { return s.AddOffsets(offsets, *group) })
}

// CommitTxn flushes, and commits if every message of the transaction has
// succeeded. Otherwise it returns the first failure, and AbortTxn must follow.
//
// After an error that leaves no ProducerTxnFlagInError in TxnStatus, such as
// ctx's, call it again. An error that matches [ErrOutcomeUnknown] means that the
// transaction may be committed. Like Flush, it must not be called from a callback.
func (p *Producer) CommitTxn(ctx context.Context) error { return p.endTxn(ctx, true) }

// AbortTxn flushes and aborts. If it returns nil, no read-committed consumer
// sees any of the transaction, and the next one may begin. Like Flush, it must
// not be called from a callback.
func (p *Producer) AbortTxn(ctx context.Context) error { return p.endTxn(ctx, false) }

func (p *Producer) endTxn(ctx context.Context, commit bool) error {
	return p.transactor.takeTurn(ctx, func(ctx context.Context, t *transactor) error {
		if err := t.end(ctx, commit); err != nil {
			if inspect(t, (*txn.State).InDoubt) {
				return &doubtError{err}
			}
			return err
		}
		// The transaction has ended whatever becomes of this. BeginTxn tries again.
		if err := t.renewEpochIfNeeded(ctx); err != nil {
			logf("renewing the epoch after a transaction failed: %v", err)
		}
		return nil
	})
}

// transactor runs a producer's transactions.
type transactor struct {
	producer *Producer
	// turn lets one of BeginTxn, CommitTxn and AbortTxn run at a time.
	turn           turn
	coordinators   coordinators
	announceWanted signal

	state *txn.State // guarded by the producer's lock
	// dropped says that the unsent messages of the failed transaction have been failed.
	dropped bool
}

// inspect calls f under the producer's lock, and carries out what follows from it.
func inspect[T any](t *transactor, f func(*txn.State) T) (result T) {
	t.producer.update(func(time.Time) { result = f(t.state) })
	return result
}

func (t *transactor) note(f func(*txn.State)) { t.producer.update(func(time.Time) { f(t.state) }) }

// takeTurn runs step with a context that also ends with the producer. t may be nil.
func (t *transactor) takeTurn(ctx context.Context, step func(context.Context, *transactor) error) error {
	if t == nil {
		return sarama.ErrNonTransactedProducer
	}
	if t.producer.ctx.Err() != nil {
		return sarama.ErrShuttingDown
	}
	both, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.producer.ctx, func() { cancel(sarama.ErrShuttingDown) })()
	return t.turn.during(both, func() error { return step(both, t) })
}

func (t *transactor) end(ctx context.Context, commit bool) error {
	if err := inspect(t, func(s *txn.State) error { return s.Close(commit) }); err != nil {
		return err
	}
	if t.producer.Flush(ctx) != nil {
		return context.Cause(ctx)
	}
	return t.coordinators.turn.during(ctx, func() error {
		if err := t.commitOffsets(ctx); err != nil {
			return err
		}
		if err := inspect(t, (*txn.State).MayEnd); err != nil {
			return err
		}
		if inspect(t, (*txn.State).NeedsEndTxn) {
			if err := t.sendEnd(ctx, commit); err != nil {
				return err
			}
		}
		t.note(func(s *txn.State) {
			s.Ended()
			t.dropped = false
		})
		return nil
	})
}

// The methods below are the transactor's part in a message's path. Their callers
// hold the producer's lock, and t is nil without transactions.

// refuses reports whether no message may be accepted now.
func (t *transactor) refuses() bool { return t != nil && !t.state.IsOpen() }

// include makes a partition part of the transaction, ahead of a record for it.
func (t *transactor) include(msg *sarama.ProducerMessage, now time.Time) error {
	if t == nil {
		return nil
	}
	if err := t.state.Failure(); err != nil {
		return err
	}
	if t.state.Use(txn.Partition{Topic: msg.Topic, Index: msg.Partition}) {
		e := t.producer.engine
		e.Hold(e.Partition(msg.Topic, msg.Partition), true, now)
		t.announceWanted.raise()
	}
	return nil
}

// observe takes note of one message's result.
func (t *transactor) observe(err error) {
	if t != nil && err != nil {
		t.state.MessageFailed(err)
	}
}

// dropUnsentIfFailed reports whether it has given the engine an event.
func (t *transactor) dropUnsentIfFailed(now time.Time) bool {
	if t == nil || t.dropped || t.state.Failure() == nil {
		return false
	}
	t.dropped = true
	t.producer.engine.FailUnsent(t.state.Failure(), now)
	return true
}

// loseCluster is final: another cluster knows nothing of our transactional ID.
func (t *transactor) loseCluster() {
	if t != nil {
		t.state.Fatal(sarama.ErrInvalidProducerIDMapping)
	}
}

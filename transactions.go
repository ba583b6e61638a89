package saramapipe

import (
	"context"
	"slices"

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
			t.note(func(s *txn.State) { s.EndFailed(err) })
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

package mocks

import (
	"context"
	"slices"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/producer"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// transactions run on the real producer's state machine, so that statuses and
// errors are the same.
type transactions struct {
	state          *txn.State // nil without a transactional ID
	commitFailures []error
	committed      map[groupPartition]int64
}

type groupPartition struct {
	group string
	txn.Partition
}

// ExpectCommitAndFail fails the next commit with err. The status is then fatal
// for an error such as sarama.ErrProducerFenced, and otherwise abortable. Commits
// need no expectation to succeed.
func (p *Producer) ExpectCommitAndFail(err error) *Producer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.commitFailures = append(p.commitFailures, err)
	return p
}

// CommittedOffset returns a group's offset as the committed transactions have left it.
func (p *Producer) CommittedOffset(group, topic string, partition int32) (offset int64, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	offset, ok = p.committed[groupPartition{group, txn.Partition{Topic: topic, Index: partition}}]
	return offset, ok
}

// IsTransactional reports whether the config has a Producer.Transaction.ID.
func (p *Producer) IsTransactional() bool { return p.state != nil }

// TxnStatus says where the transaction stands. A failed message makes it abortable.
func (p *Producer) TxnStatus() sarama.ProducerTxnStatusFlag {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.IsTransactional():
		return p.state.Status()
	case p.conf.Producer.Idempotent:
		return sarama.ProducerTxnFlagReady
	}
	return sarama.ProducerTxnFlagUninitialized
}

// BeginTxn opens a transaction.
func (p *Producer) BeginTxn(ctx context.Context) error {
	return p.transact(ctx, func() error { return p.state.Begin() })
}

// AddOffsetsToTxn keeps offsets for the commit. See [Producer.CommittedOffset].
func (p *Producer) AddOffsetsToTxn(offsets map[string][]*sarama.PartitionOffsetMetadata, group *sarama.ConsumerGroupMetadata) error {
	return p.transact(context.Background(), func() error {
		if group == nil {
			return sarama.ConfigurationError("mocks: the consumer group's metadata must not be nil")
		}
		for topic, list := range offsets {
			if slices.Contains(list, nil) {
				return sarama.ConfigurationError("mocks: an offset for topic " + topic + " is nil")
			}
		}
		return p.state.AddOffsets(offsets, *group)
	})
}

// AddMessageToTxn keeps the offset after a consumed message for the commit.
func (p *Producer) AddMessageToTxn(msg *sarama.ConsumerMessage, group *sarama.ConsumerGroupMetadata) error {
	offsets, err := producer.OffsetAfter(msg)
	if err != nil {
		return err
	}
	return p.AddOffsetsToTxn(offsets, group)
}

// CommitTxn flushes, and commits unless a message of the transaction has failed.
func (p *Producer) CommitTxn(ctx context.Context) error { return p.endTxn(ctx, true) }

// AbortTxn flushes and aborts.
func (p *Producer) AbortTxn(ctx context.Context) error { return p.endTxn(ctx, false) }

func (p *Producer) endTxn(ctx context.Context, commit bool) error {
	if !p.IsTransactional() {
		return sarama.ErrNonTransactedProducer
	}
	if err := p.ending.Lock(ctx); err != nil {
		return err
	}
	defer p.ending.Unlock()
	if err := p.transact(ctx, func() error { return p.state.Close(commit) }); err != nil {
		return err
	}
	err := p.Flush(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		err = p.conclude(commit)
	}
	if err != nil {
		p.state.EndFailed(err)
	}
	return err
}

// conclude ends a transaction whose messages have their results.
func (t *transactions) conclude(commit bool) error {
	if commit && t.state.Failure() == nil && len(t.commitFailures) > 0 {
		t.state.MessageFailed(t.commitFailures[0])
		t.commitFailures = t.commitFailures[1:]
	}
	for offsets, by, found := t.state.NextOffsets(); found; offsets, by, found = t.state.NextOffsets() {
		for partition, o := range offsets.ByPartition {
			t.committed[groupPartition{offsets.Group.GroupID, partition}] = o.Offset
		}
		_ = t.state.Apply(txn.Outcome{Request: by}) // A success has no error.
	}
	if err := t.state.Decide(); err != nil {
		return err
	}
	t.state.Ended()
	return nil
}

func (p *Producer) transact(ctx context.Context, step func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.IsTransactional():
		return sarama.ErrNonTransactedProducer
	case p.closed:
		return sarama.ErrShuttingDown
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return step()
}

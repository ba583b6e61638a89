package saramapipe

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/producer"
)

// IsTransactional reports whether the config has a Producer.Transaction.ID.
// Without one, the other transaction methods return sarama.ErrNonTransactedProducer.
func (p *Producer) IsTransactional() bool { return p.core.IsTransactional() }

// TxnStatus says where the transaction stands, with sarama's flags. After
// ProducerTxnFlagAbortableError call AbortTxn; after ProducerTxnFlagFatalError,
// such as when another producer has taken the transactional ID or the
// transaction has timed out, shut down.
//
// It never waits for the cluster.
func (p *Producer) TxnStatus() sarama.ProducerTxnStatusFlag { return p.core.TxnStatus() }

// BeginTxn opens a transaction. Outside one, a transactional producer refuses
// messages with sarama.ErrTransactionNotReady. It waits for the cluster only if
// the previous transaction needed a new epoch and could not get it.
func (p *Producer) BeginTxn(ctx context.Context) error { return p.core.BeginTxn(ctx) }

// AddOffsetsToTxn makes consumer offsets part of the transaction. CommitTxn sends them,
// beside the last messages. A partition's latest one counts. With a group from
// sarama.NewConsumerGroupMetadataFromSession, the commit fails if that member
// has lost its partitions; sarama.NewConsumerGroupMetadata skips that check.
func (p *Producer) AddOffsetsToTxn(offsets map[string][]*sarama.PartitionOffsetMetadata, group *sarama.ConsumerGroupMetadata) error {
	return p.core.AddOffsetsToTxn(offsets, group)
}

// AddMessageToTxn is AddOffsetsToTxn for the offset after a consumed message. The
// commit then marks that message, and those before it in its partition, as consumed.
func (p *Producer) AddMessageToTxn(msg *sarama.ConsumerMessage, group *sarama.ConsumerGroupMetadata) error {
	offsets, err := producer.OffsetAfter(msg)
	if err != nil {
		return err
	}
	return p.AddOffsetsToTxn(offsets, group)
}

// CommitTxn flushes, and commits if every message and offset of the transaction has
// succeeded. Otherwise it returns the first failure, and AbortTxn must follow.
//
// After an error that leaves no ProducerTxnFlagInError in TxnStatus, such as
// ctx's, call it again. An error that matches [ErrOutcomeUnknown] means that the
// transaction may be committed. Like Flush, it must not be called from a callback.
func (p *Producer) CommitTxn(ctx context.Context) error { return p.core.CommitTxn(ctx) }

// AbortTxn flushes and aborts. If it returns nil, no read-committed consumer
// sees any of the transaction, and the next one may begin. Like Flush, it must
// not be called from a callback.
func (p *Producer) AbortTxn(ctx context.Context) error { return p.core.AbortTxn(ctx) }

// saramaTxn gives a Producer's transactions the form that both of sarama's
// producer interfaces have, and passes on its other shared methods.
type saramaTxn struct {
	Pipelined // the Producer
	core      *producer.Producer
}

func (t saramaTxn) IsTransactional() bool                   { return t.core.IsTransactional() }
func (t saramaTxn) TxnStatus() sarama.ProducerTxnStatusFlag { return t.core.TxnStatus() }

func (t saramaTxn) BeginTxn() error { return t.core.BeginTxn(context.Background()) }
func (t saramaTxn) CommitTxn() error {
	return producer.SaramaError(t.core.CommitTxn(context.Background()))
}
func (t saramaTxn) AbortTxn() error {
	return producer.SaramaError(t.core.AbortTxn(context.Background()))
}

func (t saramaTxn) AddOffsetsToTxn(offsets map[string][]*sarama.PartitionOffsetMetadata, groupID string) error {
	return t.core.AddOffsetsToTxn(offsets, sarama.NewConsumerGroupMetadata(groupID))
}

func (t saramaTxn) AddOffsetsToTxnWithGroupMetadata(offsets map[string][]*sarama.PartitionOffsetMetadata, group *sarama.ConsumerGroupMetadata) error {
	return t.core.AddOffsetsToTxn(offsets, group)
}

func (t saramaTxn) AddMessageToTxn(msg *sarama.ConsumerMessage, groupID string, metadata *string) error {
	return t.AddMessageToTxnWithGroupMetadata(msg, sarama.NewConsumerGroupMetadata(groupID), metadata)
}

func (t saramaTxn) AddMessageToTxnWithGroupMetadata(msg *sarama.ConsumerMessage, group *sarama.ConsumerGroupMetadata, metadata *string) error {
	if msg == nil {
		return configError("the consumed message must not be nil")
	}
	return t.core.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{
		msg.Topic: {{Partition: msg.Partition, Offset: msg.Offset + 1, Metadata: metadata}},
	}, group)
}

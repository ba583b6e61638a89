package saramapipe

import (
	"context"

	"github.com/IBM/sarama"
)

// CallbackProducer is the methods of [Producer]. Code that takes it can be
// tested with the Producer of package mocks.
type CallbackProducer interface {
	Produce(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error
	TryProduce(msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error
	Pipelined

	IsTransactional() bool
	TxnStatus() sarama.ProducerTxnStatusFlag
	BeginTxn(ctx context.Context) error
	AddOffsetsToTxn(offsets map[string][]*sarama.PartitionOffsetMetadata, group *sarama.ConsumerGroupMetadata) error
	CommitTxn(ctx context.Context) error
	AbortTxn(ctx context.Context) error
}

var _ CallbackProducer = (*Producer)(nil)

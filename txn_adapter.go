package saramapipe

import (
	"context"

	"github.com/IBM/sarama"
)

// saramaTxn gives a Producer's transactions the form that both of sarama's
// producer interfaces have.
type saramaTxn struct{ core *Producer }

func (t saramaTxn) IsTransactional() bool                   { return t.core.IsTransactional() }
func (t saramaTxn) TxnStatus() sarama.ProducerTxnStatusFlag { return t.core.TxnStatus() }

func (t saramaTxn) BeginTxn() error  { return t.core.BeginTxn(context.Background()) }
func (t saramaTxn) CommitTxn() error { return saramaError(t.core.CommitTxn(context.Background())) }
func (t saramaTxn) AbortTxn() error  { return saramaError(t.core.AbortTxn(context.Background())) }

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

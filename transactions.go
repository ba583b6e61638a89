package saramapipe

import "github.com/IBM/sarama"

// noTransactions answers sarama's transaction methods as its own producers do
// without a transactional ID. The constructors refuse a config that has one.
type noTransactions struct{ idempotent bool }

func (noTransactions) IsTransactional() bool { return false }
func (noTransactions) BeginTxn() error       { return sarama.ErrNonTransactedProducer }
func (noTransactions) CommitTxn() error      { return sarama.ErrNonTransactedProducer }
func (noTransactions) AbortTxn() error       { return sarama.ErrNonTransactedProducer }

func (t noTransactions) TxnStatus() sarama.ProducerTxnStatusFlag {
	if t.idempotent {
		return sarama.ProducerTxnFlagReady
	}
	return sarama.ProducerTxnFlagUninitialized
}

func (noTransactions) AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata, string) error {
	return sarama.ErrNonTransactedProducer
}

func (noTransactions) AddOffsetsToTxnWithGroupMetadata(map[string][]*sarama.PartitionOffsetMetadata, *sarama.ConsumerGroupMetadata) error {
	return sarama.ErrNonTransactedProducer
}

func (noTransactions) AddMessageToTxn(*sarama.ConsumerMessage, string, *string) error {
	return sarama.ErrNonTransactedProducer
}

func (noTransactions) AddMessageToTxnWithGroupMetadata(*sarama.ConsumerMessage, *sarama.ConsumerGroupMetadata, *string) error {
	return sarama.ErrNonTransactedProducer
}

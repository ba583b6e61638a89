// Package errcode says what each of Kafka's error codes means for a producer.
package errcode

import "github.com/IBM/sarama"

// Code is the error code of a Kafka response.
type Code = sarama.KError

// The codes that the engine, which does not import sarama, tells apart.
const (
	None                   = sarama.ErrNoError
	RequestTimedOut        = sarama.ErrRequestTimedOut
	NetworkException       = sarama.ErrNetworkException
	ConcurrentTransactions = sarama.ErrConcurrentTransactions
)

// Retriable reports whether a code names a condition that passes, in the
// response to any request.
func Retriable(code Code) bool {
	switch code {
	case sarama.ErrInvalidMessage, sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable,
		sarama.ErrNotLeaderForPartition, sarama.ErrRequestTimedOut, sarama.ErrReplicaNotAvailable,
		sarama.ErrNetworkException, sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable,
		sarama.ErrNotCoordinatorForConsumer, sarama.ErrNotEnoughReplicas, sarama.ErrNotEnoughReplicasAfterAppend,
		sarama.ErrConcurrentTransactions, sarama.ErrKafkaStorageError, sarama.ErrFencedLeaderEpoch,
		sarama.ErrUnknownLeaderEpoch, sarama.ErrThrottlingQuotaExceeded, sarama.ErrUnknownTopicID,
		sarama.ErrInconsistentTopicID:
		return true
	default:
		return false
	}
}

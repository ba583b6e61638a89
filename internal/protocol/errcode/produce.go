package errcode

import "github.com/IBM/sarama"

// Action is what a partition's code in a Produce response asks for its batch.
type Action uint8

// The actions.
const (
	Reject     Action = iota // fail it
	Accept                   // it is in the log
	Duplicate                // its sequence is below the next one, which does not say what took it
	Retry                    // send it again
	OutOfOrder               // its sequence is not the next one
	Fence                    // the broker refuses its producer ID or epoch
	Invalid                  // some of its records are at fault
	TooLarge                 // it is over the topic's size limit
)

// Refresh says whether a retry waits for fresh metadata.
type Refresh uint8

// In rising order of need.
const (
	RefreshNever Refresh = iota
	// RefreshIfRepeated refreshes metadata but lets the first retry go without
	// it: most lost connections come back to the same leader.
	RefreshIfRepeated
	RefreshAlways
)

// Class is the meaning of one attempt's outcome.
type Class struct {
	Action Action
	// MaybeWritten says that the error can follow the append.
	MaybeWritten bool
	// Replicating says that it did, and that the broker then waited in vain for its replicas.
	Replicating bool
	Refresh     Refresh
}

// Produce classifies a partition's code in a Produce response.
func Produce(code Code) Class {
	switch code {
	case sarama.ErrNoError:
		return Class{Action: Accept}

	case sarama.ErrDuplicateSequenceNumber:
		return Class{Action: Duplicate}

	case sarama.ErrOutOfOrderSequenceNumber:
		return Class{Action: OutOfOrder}

	case sarama.ErrInvalidProducerEpoch, sarama.ErrUnknownProducerID, sarama.ErrInvalidProducerIDMapping,
		sarama.ErrProducerFenced:
		return Class{Action: Fence}

	case sarama.ErrInvalidMessage, sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable,
		sarama.ErrNotCoordinatorForConsumer, sarama.ErrNotEnoughReplicas, sarama.ErrConcurrentTransactions,
		sarama.ErrThrottlingQuotaExceeded:
		return Class{Action: Retry}

	case sarama.ErrRequestTimedOut, sarama.ErrNotEnoughReplicasAfterAppend:
		return Class{Action: Retry, MaybeWritten: true, Replicating: true}

	// UNKNOWN_TOPIC_OR_PARTITION follows an append only if the log is gone.
	case sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable, sarama.ErrReplicaNotAvailable,
		sarama.ErrFencedLeaderEpoch, sarama.ErrUnknownLeaderEpoch, UnknownTopicID, InconsistentTopicID:
		return Class{Action: Retry, Refresh: RefreshAlways}

	// NOT_LEADER_OR_FOLLOWER also comes when leadership ends during replication.
	case sarama.ErrNotLeaderForPartition, sarama.ErrNetworkException, sarama.ErrKafkaStorageError:
		return Class{Action: Retry, MaybeWritten: true, Refresh: RefreshAlways}

	case sarama.ErrInvalidTimestamp, sarama.ErrInvalidRecord:
		return Class{Action: Invalid}

	case sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge:
		return Class{Action: TooLarge}

	// Event Hubs gives it for a throttle that outlasts the request, and does not say what became of the batch.
	case sarama.ErrPolicyViolation:
		return Class{Action: Reject, MaybeWritten: true}

	case sarama.ErrInvalidTopic, sarama.ErrInvalidRequiredAcks, sarama.ErrTopicAuthorizationFailed,
		sarama.ErrClusterAuthorizationFailed, sarama.ErrUnsupportedVersion, sarama.ErrInvalidRequest,
		sarama.ErrUnsupportedForMessageFormat, sarama.ErrInvalidTxnState, sarama.ErrTransactionalIDAuthorizationFailed,
		sarama.ErrUnsupportedCompressionType, TransactionAbortable:
		return Class{Action: Reject}

	// A broker turns any exception into a code, at any point of a write.
	default:
		return Class{Action: Reject, MaybeWritten: true}
	}
}

// RefusesIdempotence reports whether the same batch might pass without a
// producer ID: the topic has a format from before 0.11, the IdempotentWrite ACL
// of releases before 2.8 is missing, or Redpanda has its fill of producer IDs.
// Each of these codes has other causes too.
func RefusesIdempotence(code Code) bool {
	return code == sarama.ErrUnsupportedForMessageFormat || code == sarama.ErrClusterAuthorizationFailed ||
		code == sarama.ErrPolicyViolation
}

package errcode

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
	case None:
		return Class{Action: Accept}

	case DuplicateSequenceNumber:
		return Class{Action: Duplicate}

	case OutOfOrderSequenceNumber:
		return Class{Action: OutOfOrder}

	case InvalidProducerEpoch, UnknownProducerID, InvalidProducerIDMapping, ProducerFenced:
		return Class{Action: Fence}

	case CorruptMessage, CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator, NotEnoughReplicas,
		ConcurrentTransactions, ThrottlingQuotaExceeded:
		return Class{Action: Retry}

	case RequestTimedOut, NotEnoughReplicasAfterAppend:
		return Class{Action: Retry, MaybeWritten: true, Replicating: true}

	// UNKNOWN_TOPIC_OR_PARTITION follows an append only if the log is gone.
	case UnknownTopicOrPartition, LeaderNotAvailable, ReplicaNotAvailable, FencedLeaderEpoch, UnknownLeaderEpoch,
		UnknownTopicID, InconsistentTopicID:
		return Class{Action: Retry, Refresh: RefreshAlways}

	// NOT_LEADER_OR_FOLLOWER also comes when leadership ends during replication.
	case NotLeaderOrFollower, NetworkException, KafkaStorageError:
		return Class{Action: Retry, MaybeWritten: true, Refresh: RefreshAlways}

	case InvalidTimestamp, InvalidRecord:
		return Class{Action: Invalid}

	case MessageTooLarge, RecordListTooLarge:
		return Class{Action: TooLarge}

	// Event Hubs gives it for a throttle that outlasts the request, and does not say what became of the batch.
	case PolicyViolation:
		return Class{Action: Reject, MaybeWritten: true}

	case InvalidTopicException, InvalidRequiredAcks, TopicAuthorizationFailed, ClusterAuthorizationFailed,
		UnsupportedVersion, InvalidRequest, UnsupportedForMessageFormat, InvalidTxnState,
		TransactionalIDAuthorizationFailed, UnsupportedCompressionType, TransactionAbortable:
		return Class{Action: Reject}
	}
	// A broker turns any exception into a code, at any point of a write.
	return Class{Action: Reject, MaybeWritten: true}
}

// RefusesIdempotence reports whether the same batch might pass without a
// producer ID: the topic has a format from before 0.11, the IdempotentWrite ACL
// of releases before 2.8 is missing, or Redpanda has its fill of producer IDs.
// Each of these codes has other causes too.
func RefusesIdempotence(code Code) bool {
	return code == UnsupportedForMessageFormat || code == ClusterAuthorizationFailed || code == PolicyViolation
}

package errcode

// Action is what a partition's code in a Produce response asks for its batch.
type Action uint8

// The actions.
const (
	Reject     Action = iota // fail it
	Accept                   // it is in the log
	Retry                    // send it again
	OutOfOrder               // its sequence is not the next one
	Fence                    // the broker refuses its producer ID or epoch
	Split                    // some of its records are at fault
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
	Refresh      Refresh
}

// Produce classifies a partition's code in a Produce response.
func Produce(code Code) Class {
	switch code {
	case None, DuplicateSequenceNumber:
		return Class{Action: Accept}

	case OutOfOrderSequenceNumber:
		return Class{Action: OutOfOrder}

	case InvalidProducerEpoch, UnknownProducerID:
		return Class{Action: Fence}

	case CorruptMessage, CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator, NotEnoughReplicas,
		ConcurrentTransactions, ThrottlingQuotaExceeded:
		return Class{Action: Retry}

	case RequestTimedOut, NotEnoughReplicasAfterAppend:
		return Class{Action: Retry, MaybeWritten: true}

	// UNKNOWN_TOPIC_OR_PARTITION follows an append only if the log is gone.
	case UnknownTopicOrPartition, LeaderNotAvailable, ReplicaNotAvailable, FencedLeaderEpoch, UnknownLeaderEpoch,
		UnknownTopicID, InconsistentTopicID:
		return Class{Action: Retry, Refresh: RefreshAlways}

	// NOT_LEADER_OR_FOLLOWER also comes when leadership ends during replication.
	case NotLeaderOrFollower, NetworkException, KafkaStorageError:
		return Class{Action: Retry, MaybeWritten: true, Refresh: RefreshAlways}

	case MessageTooLarge, RecordListTooLarge, InvalidTimestamp, InvalidRecord:
		return Class{Action: Split}

	case InvalidTopicException, InvalidRequiredAcks, TopicAuthorizationFailed, ClusterAuthorizationFailed,
		UnsupportedVersion, InvalidRequest, UnsupportedForMessageFormat, PolicyViolation, InvalidTxnState,
		InvalidProducerIDMapping, TransactionalIDAuthorizationFailed, UnsupportedCompressionType, ProducerFenced,
		TransactionAbortable:
		return Class{Action: Reject}
	}
	// A broker turns any exception into a code, at any point of a write.
	return Class{Action: Reject, MaybeWritten: true}
}

// RefusesIdempotence reports whether the same batch might pass without a
// producer ID: the topic has a format from before 0.11, or the IdempotentWrite
// ACL of releases before 2.8 is missing.
func RefusesIdempotence(code Code) bool {
	return code == UnsupportedForMessageFormat || code == ClusterAuthorizationFailed
}

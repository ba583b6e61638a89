// Package errcode names Kafka's error codes and says what each one means for a
// producer.
package errcode

// Code is the error code of a Kafka response.
type Code int16

// The codes that a producer tells apart.
const (
	None                               Code = 0   // NONE
	CorruptMessage                     Code = 2   // CORRUPT_MESSAGE
	UnknownTopicOrPartition            Code = 3   // UNKNOWN_TOPIC_OR_PARTITION
	LeaderNotAvailable                 Code = 5   // LEADER_NOT_AVAILABLE
	NotLeaderOrFollower                Code = 6   // NOT_LEADER_OR_FOLLOWER
	RequestTimedOut                    Code = 7   // REQUEST_TIMED_OUT
	ReplicaNotAvailable                Code = 9   // REPLICA_NOT_AVAILABLE
	MessageTooLarge                    Code = 10  // MESSAGE_TOO_LARGE
	NetworkException                   Code = 13  // NETWORK_EXCEPTION
	CoordinatorLoadInProgress          Code = 14  // COORDINATOR_LOAD_IN_PROGRESS
	CoordinatorNotAvailable            Code = 15  // COORDINATOR_NOT_AVAILABLE
	NotCoordinator                     Code = 16  // NOT_COORDINATOR
	InvalidTopicException              Code = 17  // INVALID_TOPIC_EXCEPTION
	RecordListTooLarge                 Code = 18  // RECORD_LIST_TOO_LARGE
	NotEnoughReplicas                  Code = 19  // NOT_ENOUGH_REPLICAS
	NotEnoughReplicasAfterAppend       Code = 20  // NOT_ENOUGH_REPLICAS_AFTER_APPEND
	InvalidRequiredAcks                Code = 21  // INVALID_REQUIRED_ACKS
	TopicAuthorizationFailed           Code = 29  // TOPIC_AUTHORIZATION_FAILED
	ClusterAuthorizationFailed         Code = 31  // CLUSTER_AUTHORIZATION_FAILED
	InvalidTimestamp                   Code = 32  // INVALID_TIMESTAMP
	UnsupportedVersion                 Code = 35  // UNSUPPORTED_VERSION
	InvalidRequest                     Code = 42  // INVALID_REQUEST
	UnsupportedForMessageFormat        Code = 43  // UNSUPPORTED_FOR_MESSAGE_FORMAT
	PolicyViolation                    Code = 44  // POLICY_VIOLATION
	OutOfOrderSequenceNumber           Code = 45  // OUT_OF_ORDER_SEQUENCE_NUMBER
	DuplicateSequenceNumber            Code = 46  // DUPLICATE_SEQUENCE_NUMBER
	InvalidProducerEpoch               Code = 47  // INVALID_PRODUCER_EPOCH
	InvalidTxnState                    Code = 48  // INVALID_TXN_STATE
	InvalidProducerIDMapping           Code = 49  // INVALID_PRODUCER_ID_MAPPING
	ConcurrentTransactions             Code = 51  // CONCURRENT_TRANSACTIONS
	TransactionalIDAuthorizationFailed Code = 53  // TRANSACTIONAL_ID_AUTHORIZATION_FAILED
	KafkaStorageError                  Code = 56  // KAFKA_STORAGE_ERROR
	UnknownProducerID                  Code = 59  // UNKNOWN_PRODUCER_ID
	FencedLeaderEpoch                  Code = 74  // FENCED_LEADER_EPOCH
	UnknownLeaderEpoch                 Code = 75  // UNKNOWN_LEADER_EPOCH
	UnsupportedCompressionType         Code = 76  // UNSUPPORTED_COMPRESSION_TYPE
	InvalidRecord                      Code = 87  // INVALID_RECORD
	ThrottlingQuotaExceeded            Code = 89  // THROTTLING_QUOTA_EXCEEDED
	ProducerFenced                     Code = 90  // PRODUCER_FENCED
	UnknownTopicID                     Code = 100 // UNKNOWN_TOPIC_ID
	InconsistentTopicID                Code = 103 // INCONSISTENT_TOPIC_ID
	TransactionAbortable               Code = 120 // TRANSACTION_ABORTABLE
)

// Retriable reports whether a code names a condition that passes, in the
// response to any request.
func Retriable(code Code) bool {
	switch code {
	case CorruptMessage, UnknownTopicOrPartition, LeaderNotAvailable, NotLeaderOrFollower, RequestTimedOut,
		ReplicaNotAvailable, NetworkException, CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator,
		NotEnoughReplicas, NotEnoughReplicasAfterAppend, ConcurrentTransactions, KafkaStorageError, FencedLeaderEpoch,
		UnknownLeaderEpoch, ThrottlingQuotaExceeded, UnknownTopicID, InconsistentTopicID:
		return true
	default:
		return false
	}
}

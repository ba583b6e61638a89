package engine

import "github.com/saramapipe/saramapipe/internal/errcode"

// action is what an answer asks of the batch that it is about.
type action uint8

const (
	reject     action = iota // fail it
	accept                   // it is in the log
	retry                    // send it again, at the cost of a retry
	wait                     // send it again, at no cost
	outOfOrder               // its sequence is not the next one
	fence                    // the broker disowns its producer ID or epoch
	divide                   // some of its records are at fault
)

// lookup says whether a retry waits for fresh metadata.
type lookup uint8

const (
	lookupNever lookup = iota
	// lookupIfRepeated refreshes metadata but lets the first retry go without
	// it: most lost connections come back to the same leader.
	lookupIfRepeated
	lookupAlways
)

// verdict is the meaning of one attempt's outcome.
type verdict struct {
	action       action
	maybeWritten bool
	lookup       lookup
}

func (v verdict) isAboutNumbers() bool { return v.action == outOfOrder || v.action == fence }

// verdictFor classifies a partition's error code in a Produce response.
func verdictFor(code errcode.Code) verdict {
	switch code {
	case 0,
		46: // DUPLICATE_SEQUENCE_NUMBER
		return verdict{action: accept}

	case 45: // OUT_OF_ORDER_SEQUENCE_NUMBER
		return verdict{action: outOfOrder}

	case 47, // INVALID_PRODUCER_EPOCH
		59: // UNKNOWN_PRODUCER_ID
		return verdict{action: fence}

	case 2, // CORRUPT_MESSAGE
		14, // COORDINATOR_LOAD_IN_PROGRESS
		15, // COORDINATOR_NOT_AVAILABLE
		16, // NOT_COORDINATOR
		19, // NOT_ENOUGH_REPLICAS
		51, // CONCURRENT_TRANSACTIONS
		89: // THROTTLING_QUOTA_EXCEEDED
		return verdict{action: retry}

	case 7, // REQUEST_TIMED_OUT
		20: // NOT_ENOUGH_REPLICAS_AFTER_APPEND
		return verdict{action: retry, maybeWritten: true}

	case 3, // UNKNOWN_TOPIC_OR_PARTITION: follows a write only if the log is gone
		5,   // LEADER_NOT_AVAILABLE
		9,   // REPLICA_NOT_AVAILABLE
		74,  // FENCED_LEADER_EPOCH
		75,  // UNKNOWN_LEADER_EPOCH
		100, // UNKNOWN_TOPIC_ID
		103: // INCONSISTENT_TOPIC_ID
		return verdict{action: retry, lookup: lookupAlways}

	case 6, // NOT_LEADER_OR_FOLLOWER: also when leadership ends during replication
		13, // NETWORK_EXCEPTION
		56: // KAFKA_STORAGE_ERROR
		return verdict{action: retry, maybeWritten: true, lookup: lookupAlways}

	case 10, // MESSAGE_TOO_LARGE
		18, // RECORD_LIST_TOO_LARGE
		32, // INVALID_TIMESTAMP
		87: // INVALID_RECORD
		return verdict{action: divide}

	case 17, // INVALID_TOPIC_EXCEPTION
		21,  // INVALID_REQUIRED_ACKS
		29,  // TOPIC_AUTHORIZATION_FAILED
		31,  // CLUSTER_AUTHORIZATION_FAILED
		35,  // UNSUPPORTED_VERSION
		42,  // INVALID_REQUEST
		43,  // UNSUPPORTED_FOR_MESSAGE_FORMAT
		44,  // POLICY_VIOLATION
		48,  // INVALID_TXN_STATE
		49,  // INVALID_PRODUCER_ID_MAPPING
		53,  // TRANSACTIONAL_ID_AUTHORIZATION_FAILED
		76,  // UNSUPPORTED_COMPRESSION_TYPE
		90,  // PRODUCER_FENCED
		120: // TRANSACTION_ABORTABLE
		return verdict{action: reject}
	}
	// A broker turns any exception into a code, at any point of a write.
	return verdict{action: reject, maybeWritten: true}
}

// isAboutNumbering reports whether the same batch might pass without a producer
// ID: the topic has a format from before 0.11, or an ACL from before 2.8 is missing.
func isAboutNumbering(code errcode.Code) bool {
	return code == 43 || code == 31 // UNSUPPORTED_FOR_MESSAGE_FORMAT, CLUSTER_AUTHORIZATION_FAILED
}

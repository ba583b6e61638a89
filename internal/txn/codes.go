package txn

import (
	"slices"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
)

// failsProducer reports whether a record's error rules out any further transaction.
// A refused epoch does: the coordinator raises it both after a timeout and for a successor,
// and nothing tells the two apart.
func failsProducer(code sarama.KError) bool {
	return slices.Contains([]sarama.KError{
		sarama.ErrInvalidProducerEpoch,               // INVALID_PRODUCER_EPOCH
		sarama.ErrProducerFenced,                     // PRODUCER_FENCED
		sarama.ErrInvalidProducerIDMapping,           // INVALID_PRODUCER_ID_MAPPING
		sarama.ErrTransactionalIDAuthorizationFailed, // TRANSACTIONAL_ID_AUTHORIZATION_FAILED
		sarama.ErrClusterAuthorizationFailed,         // CLUSTER_AUTHORIZATION_FAILED
		sarama.ErrUnsupportedVersion,                 // UNSUPPORTED_VERSION
	}, code)
}

// Retriable reports whether a coordinator's error code is worth another attempt.
func Retriable(code sarama.KError) bool {
	return errcode.Retriable(code) ||
		code == sarama.ErrUnstableOffsetCommit || // UNSTABLE_OFFSET_COMMIT
		code == sarama.ErrNotController // NOT_CONTROLLER
}

// NeedsFindCoordinator reports whether the coordinator may have moved.
func NeedsFindCoordinator(code sarama.KError) bool {
	return code == sarama.ErrConsumerCoordinatorNotAvailable || // COORDINATOR_NOT_AVAILABLE
		code == sarama.ErrNotCoordinatorForConsumer || // NOT_COORDINATOR
		code == sarama.ErrRequestTimedOut // REQUEST_TIMED_OUT
}

// WorstCode picks the code that stands for a response about several partitions.
func WorstCode(codes []sarama.KError) sarama.KError {
	weight := func(code sarama.KError) int {
		switch {
		case code == sarama.ErrNoError:
			return 0
		case code == sarama.ErrOperationNotAttempted: // OPERATION_NOT_ATTEMPTED: another partition has the reason.
			return 1
		case Retriable(code):
			return 2
		}
		return 3
	}
	return slices.MaxFunc(append(codes, sarama.ErrNoError), func(a, b sarama.KError) int { return weight(a) - weight(b) })
}

// refused notes an error code of a coordinator that is not retriable.
func (s *State) refused(code sarama.KError) {
	switch code {
	case sarama.ErrUnknownProducerID: // UNKNOWN_PRODUCER_ID
		s.sequenceGap = true
	case sarama.ErrTopicAuthorizationFailed, // TOPIC_AUTHORIZATION_FAILED
		sarama.ErrGroupAuthorizationFailed, // GROUP_AUTHORIZATION_FAILED
		sarama.ErrOperationNotAttempted,    // OPERATION_NOT_ATTEMPTED
		sarama.ErrIllegalGeneration,        // ILLEGAL_GENERATION
		sarama.ErrUnknownMemberId,          // UNKNOWN_MEMBER_ID
		sarama.ErrFencedInstancedId,        // FENCED_INSTANCE_ID
		errcode.TransactionAbortable:       // TRANSACTION_ABORTABLE
	default:
		s.Fatal(code)
	}
	s.abortable(code)
}

package txn

import (
	"errors"
	"slices"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/errcode"
)

func isFatalToProducing(err error) bool {
	code, _ := errors.AsType[sarama.KError](err)
	return slices.Contains([]sarama.KError{
		sarama.ErrProducerFenced,
		sarama.ErrInvalidProducerIDMapping,
		sarama.ErrTransactionalIDAuthorizationFailed,
		sarama.ErrClusterAuthorizationFailed,
		sarama.ErrUnsupportedVersion,
	}, code)
}

// Passes reports whether a coordinator's error code is worth another attempt.
func Passes(code sarama.KError) bool {
	return errcode.Retriable(errcode.Code(code)) || code == sarama.ErrUnstableOffsetCommit || code == sarama.ErrNotController
}

// Moved reports whether the coordinator has to be looked up again.
func Moved(code sarama.KError) bool {
	return code == sarama.ErrConsumerCoordinatorNotAvailable || code == sarama.ErrNotCoordinatorForConsumer ||
		code == sarama.ErrRequestTimedOut
}

// Gravest picks the code that stands for an answer about several partitions.
func Gravest(codes []sarama.KError) sarama.KError {
	weight := func(code sarama.KError) int {
		switch {
		case code == sarama.ErrNoError:
			return 0
		case code == sarama.ErrOperationNotAttempted: // Another partition has the reason.
			return 1
		case Passes(code):
			return 2
		}
		return 3
	}
	return slices.MaxFunc(append(codes, sarama.ErrNoError), func(a, b sarama.KError) int { return weight(a) - weight(b) })
}

// Refused notes a coordinator's final no.
func (s *State) Refused(code sarama.KError) {
	switch code {
	case sarama.ErrUnknownProducerID:
		s.gap = true
	case sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed, sarama.ErrOperationNotAttempted,
		sarama.ErrIllegalGeneration, sarama.ErrUnknownMemberId, sarama.ErrFencedInstancedId, sarama.ErrTransactionAbortable:
	default:
		s.Fatal(code)
	}
	s.abortable(code)
}

// EndRefused is [State.Refused] for EndTxn, where a refused abort has no remedy.
func (s *State) EndRefused(code sarama.KError) {
	if s.status == aborting {
		s.Fatal(code)
	}
	s.Refused(code)
}

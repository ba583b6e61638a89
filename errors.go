package saramapipe

import (
	"errors"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
)

var (
	// ErrOutcomeUnknown is matched, through errors.Is, by the error of a message
	// that may be in the log although it failed. It is there at most once if its
	// batch was numbered. From a [Producer], any other error means that the
	// message was not written.
	//
	// The sarama-style producers report sarama's own bare error wherever sarama
	// has one, so there this is matched only after a DeliveryTimeout or a
	// Shutdown that ran out of time.
	ErrOutcomeUnknown = errors.New("saramapipe: outcome unknown")

	// ErrBufferFull is returned by [Producer.TryProduce] at MaxBufferedBytes, and
	// fails a message whose partition is at MaxPartitionBytes.
	ErrBufferFull = engine.ErrBufferFull

	// ErrDeliveryTimeout is matched by the error of a message that had no result
	// within DeliveryTimeout.
	ErrDeliveryTimeout = engine.ErrDeliveryTimeout

	// ErrBrokerClosed fails the requests of an [AsyncBroker] that was closed.
	ErrBrokerClosed = errors.New("saramapipe: the AsyncBroker is closed")
)

// outcomeUnknownError marks the failure of a message that may have been written.
type outcomeUnknownError struct{ cause error }

func (e *outcomeUnknownError) Error() string {
	return ErrOutcomeUnknown.Error() + ": " + e.cause.Error()
}
func (e *outcomeUnknownError) Unwrap() []error { return []error{ErrOutcomeUnknown, e.cause} }

// saramaError returns the value that sarama's producers give for a failure,
// since their users compare errors with == and type assertions. Failures that
// sarama cannot have keep their mark.
func saramaError(err error) error {
	unknown, ok := errors.AsType[*outcomeUnknownError](err)
	if !ok || errors.Is(err, ErrDeliveryTimeout) || errors.Is(err, sarama.ErrShuttingDown) {
		return err
	}
	return unknown.cause
}

package saramapipe

import (
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/panics"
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

	// ErrPanicked is matched by the error of a message whose Encoder or Partitioner
	// panicked, and by that of a connection whose dialer or SASL code did.
	ErrPanicked = panics.ErrPanicked

	// ErrProducerIDRefused fails a message of an idempotent producer when the broker
	// refuses its sequence numbers even under a new producer ID.
	ErrProducerIDRefused = engine.ErrIDRefused

	// ErrStaleMetadata fails a message whose retries ran out while the brokers named a
	// leader that is known to be outdated.
	ErrStaleMetadata = engine.ErrStaleMetadata

	// ErrNoBrokers is matched when retries ran out while Metadata listed no brokers.
	ErrNoBrokers = cluster.ErrNoBrokers

	// ErrWrongCluster is matched when retries ran out while a broker's address led to
	// another cluster.
	ErrWrongCluster = cluster.ErrWrongCluster

	// ErrBrokerMoved is matched when the last attempt was cut short because its broker
	// got another address.
	ErrBrokerMoved = errors.New("saramapipe: the broker has moved")

	// ErrUploadTakenBack is the error in a [RequestInfo] of a batch that was uploaded early
	// and never completed. It was not written, and no message fails with it.
	ErrUploadTakenBack = errors.New("saramapipe: the request was taken back before its last byte")
)

// brokerMovedError is a broker's ID.
type brokerMovedError int32

func (e brokerMovedError) Error() string {
	return fmt.Sprintf("saramapipe: broker %d has moved", int32(e))
}
func (brokerMovedError) Is(target error) bool { return target == ErrBrokerMoved }

// resultError returns the core producer's error for a result. A code that says all
// there is to know of the outcome stays bare, so that == matches it. Errors that are
// wrapped anyway also carry the broker's message.
func resultError(result *engineResult) error {
	err, message := result.Err, ""
	if result.Origin != nil {
		message = result.Origin.BrokerMessage
	}
	switch {
	case result.MaybeWritten:
		return &outcomeUnknownError{err, message}
	case message != "" && errors.Is(err, ErrDeliveryTimeout):
		return fmt.Errorf("%w%s", err, quoteBroker(message))
	}
	return err
}

// quoteBroker returns what follows an error's text for the broker's message.
func quoteBroker(message string) string {
	if message == "" {
		return ""
	}
	return fmt.Sprintf(" (the broker said: %q)", message)
}

// outcomeUnknownError marks the failure of a message that may have been written.
type outcomeUnknownError struct {
	cause         error
	brokerMessage string
}

func (e *outcomeUnknownError) Error() string {
	return ErrOutcomeUnknown.Error() + ": " + e.cause.Error() + quoteBroker(e.brokerMessage)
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

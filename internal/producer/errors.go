package producer

import (
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// The root package explains these to users.
var (
	ErrOutcomeUnknown = errors.New("saramapipe: outcome unknown")
	ErrBrokerMoved    = errors.New("saramapipe: the broker has moved")
)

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
	case message != "" && errors.Is(err, engine.ErrDeliveryTimeout):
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

// Reason is the text of a failure, if there is one, with the broker's message.
func Reason(err error, brokerMessage string) string {
	if err == nil {
		return ""
	}
	return err.Error() + quoteBroker(brokerMessage)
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

// SaramaError returns the value that sarama's producers give for a failure,
// since their users compare errors with == and type assertions. Failures that
// sarama cannot have keep their mark.
func SaramaError(err error) error {
	var unknown *outcomeUnknownError
	if !errors.As(err, &unknown) || errors.Is(err, engine.ErrDeliveryTimeout) || errors.Is(err, sarama.ErrShuttingDown) || errors.As(err, new(*StoppedError)) {
		return err
	}
	return unknown.cause
}

// JoinFailures returns one error that matches the list and each failure in it, or nil for none.
func JoinFailures(failures sarama.ProducerErrors) error {
	if len(failures) == 0 {
		return nil
	}
	return &failuresError{failures}
}

// failuresError is needed because sarama.ProducerErrors neither names nor wraps a cause.
type failuresError struct{ list sarama.ProducerErrors }

func (e *failuresError) Error() string {
	if len(e.list) == 1 {
		return e.list[0].Err.Error()
	}
	return fmt.Sprintf("saramapipe: %d messages failed, the first with: %v", len(e.list), e.list[0].Err)
}

func (e *failuresError) Unwrap() []error {
	all := []error{e.list}
	for _, failure := range e.list {
		all = append(all, failure)
	}
	return all
}

// configError refuses an argument.
func configError(format string, args ...any) error {
	return sarama.ConfigurationError("saramapipe: " + fmt.Sprintf(format, args...))
}

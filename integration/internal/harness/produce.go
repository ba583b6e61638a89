package harness

import (
	"errors"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
)

// Message returns a small message with a value of its own.
func (f *Fixture) Message(partition int32) *sarama.ProducerMessage {
	value := fmt.Sprintf("%d/%d", partition, f.serial.Add(1))
	return &sarama.ProducerMessage{Topic: f.Topic, Partition: partition, Value: sarama.StringEncoder(value)}
}

// Produce gives a message to the core producer, and enters it and its result in
// the ledger. Then it passes the result on.
func (f *Fixture) Produce(msg *sarama.ProducerMessage, done func(error)) {
	f.T.Helper()
	f.Ledger.Track(msg)
	require.NoError(f.T, f.Producer.Produce(f.Ctx, msg, func(msg *sarama.ProducerMessage, err error) {
		f.Resolve(msg, err)
		done(err)
	}))
}

// Resolve enters a result in the ledger, taking the core producer at its word about failures.
func (f *Fixture) Resolve(msg *sarama.ProducerMessage, err error) {
	switch {
	case err == nil:
		f.Ledger.Succeeded(msg)
	case errors.Is(err, saramapipe.ErrOutcomeUnknown):
		f.Ledger.Failed(msg, audit.Unknown)
	default:
		f.Ledger.Failed(msg, audit.NotWritten)
	}
}

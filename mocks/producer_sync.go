package mocks

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/producer"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// ProduceSync hands each message to the next expectation, and waits for the results.
func (p *Producer) ProduceSync(ctx context.Context, msgs ...*sarama.ProducerMessage) error {
	results, arrived := make([]error, len(msgs)), make([]chan struct{}, len(msgs))
	release := p.Hold() // An early failure would close a transaction to the later messages.
	defer release()
	for i, msg := range msgs {
		arrived[i] = make(chan struct{})
		done := func(_ *sarama.ProducerMessage, err error) {
			results[i] = err
			close(arrived[i])
		}
		if err := p.Produce(ctx, msg, done); err != nil {
			done(msg, err)
		}
	}
	release()
	var failures sarama.ProducerErrors
	for i, msg := range msgs {
		err := syncx.Await(ctx, arrived[i])
		if err != nil {
			err = fmt.Errorf("%w: %w", saramapipe.ErrOutcomeUnknown, err)
		} else {
			err = results[i]
		}
		if err != nil {
			failures = append(failures, &sarama.ProducerError{Msg: msg, Err: err})
		}
	}
	return producer.JoinFailures(failures)
}

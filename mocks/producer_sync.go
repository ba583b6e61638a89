package mocks

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/producer"
)

// ProduceSync hands each message to the next expectation, and waits for the results.
func (p *Producer) ProduceSync(ctx context.Context, msgs ...*sarama.ProducerMessage) error {
	results := make([]chan error, len(msgs))
	for i, msg := range msgs {
		results[i] = make(chan error, 1)
		if err := p.Produce(ctx, msg, func(_ *sarama.ProducerMessage, err error) { results[i] <- err }); err != nil {
			results[i] <- err
		}
	}
	cutShort := p.Flush(ctx)
	var failures sarama.ProducerErrors
	for i, msg := range msgs {
		var err error
		select {
		case err = <-results[i]:
		default:
			err = fmt.Errorf("%w: %w", saramapipe.ErrOutcomeUnknown, cutShort)
		}
		if err != nil {
			failures = append(failures, &sarama.ProducerError{Msg: msg, Err: err})
		}
	}
	return producer.JoinFailures(failures)
}

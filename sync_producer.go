package saramapipe

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
)

// NewSyncProducer stands in for sarama.NewSyncProducer. With Enable, and a
// Version of at least 0.11, the producer is pipelined and also implements
// [Pipelined]. Otherwise it is sarama's own. Either way it implements
// sarama.SyncProducerContext.
func (c Config) NewSyncProducer(addrs []string, conf *sarama.Config) (sarama.SyncProducer, error) {
	if c.handsToSarama(conf) {
		return sarama.NewSyncProducer(addrs, conf)
	}
	if conf != nil {
		if err := checkReturns(conf); err != nil {
			return nil, err
		}
	}
	return newSyncProducer(c.NewProducer(addrs, conf))
}

// NewSyncProducerFromClient stands in for sarama.NewSyncProducerFromClient, in
// the same way as [Config.NewSyncProducer].
func (c Config) NewSyncProducerFromClient(client sarama.Client) (sarama.SyncProducer, error) {
	if err := checkClient(client); err != nil {
		return nil, err
	}
	if c.handsToSarama(client.Config()) {
		return sarama.NewSyncProducerFromClient(client)
	}
	if err := checkReturns(client.Config()); err != nil {
		return nil, err
	}
	return newSyncProducer(c.NewProducerFromClient(client))
}

// checkReturns refuses what sarama refuses, in its words, so that a config
// which works here also works after turning Enable off.
func checkReturns(conf *sarama.Config) error {
	const format = "Producer.Return.%s must be true to be used in a SyncProducer"
	switch {
	case !conf.Producer.Return.Errors:
		return sarama.ConfigurationError(fmt.Sprintf(format, "Errors"))
	case !conf.Producer.Return.Successes:
		return sarama.ConfigurationError(fmt.Sprintf(format, "Successes"))
	}
	return nil
}

var (
	_ sarama.SyncProducerContext = (*syncProducer)(nil)
	_ Pipelined                  = (*syncProducer)(nil)
)

// syncProducer lets each caller wait for its own messages on a Producer.
type syncProducer struct{ saramaTxn }

func newSyncProducer(core *Producer, err error) (sarama.SyncProducer, error) {
	if err != nil {
		return nil, err
	}
	return &syncProducer{saramaTxn{core}}, nil
}

func (p *syncProducer) Flush(ctx context.Context) error    { return p.core.Flush(ctx) }
func (p *syncProducer) Shutdown(ctx context.Context) error { return p.core.Shutdown(ctx) }
func (p *syncProducer) Close() error                       { return p.core.Shutdown(context.Background()) }
func (p *syncProducer) Stats() Stats                       { return p.core.Stats() }

func (p *syncProducer) SendMessage(msg *sarama.ProducerMessage) (partition int32, offset int64, err error) {
	return p.SendMessageContext(context.Background(), msg)
}

func (p *syncProducer) SendMessages(msgs []*sarama.ProducerMessage) error {
	return p.SendMessagesContext(context.Background(), msgs)
}

func (p *syncProducer) SendMessageContext(ctx context.Context, msg *sarama.ProducerMessage) (partition int32, offset int64, err error) {
	result := make(chan error, 1)
	if err := p.submit(ctx, msg, func(_ *sarama.ProducerMessage, err error) { result <- err }); err != nil {
		return -1, -1, err
	}
	select {
	case err := <-result:
		if err != nil {
			return -1, -1, saramaError(err)
		}
		return msg.Partition, msg.Offset, nil
	case <-ctx.Done():
		return -1, -1, ctx.Err()
	}
}

func (p *syncProducer) SendMessagesContext(ctx context.Context, msgs []*sarama.ProducerMessage) error {
	type result struct {
		index int
		err   error
	}
	results := make(chan result, len(msgs))
	errs := make([]error, len(msgs))
	pending := 0
	cutShort := false
	for i, msg := range msgs {
		errs[i] = p.submit(ctx, msg, func(_ *sarama.ProducerMessage, err error) { results <- result{i, err} })
		if errs[i] == nil {
			errs[i] = errNoResultYet
			pending++
		}
		cutShort = cutShort || errors.Is(errs[i], sarama.ErrMessageNotSubmitted)
	}

	// Results that have arrived count, even once ctx has ended.
	for pending > 0 && (ctx.Err() == nil || len(results) > 0) {
		select {
		case r := <-results:
			errs[r.index] = saramaError(r.err)
			pending--
		case <-ctx.Done():
		}
	}

	var failures sarama.ProducerErrors
	for i, err := range errs {
		if errors.Is(err, errNoResultYet) {
			err = ctx.Err()
		}
		if err != nil {
			failures = append(failures, &sarama.ProducerError{Msg: msgs[i], Err: err})
		}
	}
	switch {
	case cutShort || pending > 0:
		return errors.Join(ctx.Err(), failures)
	case len(failures) > 0:
		return failures
	}
	return nil
}

var errNoResultYet = errors.New("saramapipe: no result yet")

// submit is Produce with sarama's error for a context that ended too soon.
func (p *syncProducer) submit(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error {
	err := p.core.Produce(ctx, msg, done)
	if err != nil && errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", sarama.ErrMessageNotSubmitted, err)
	}
	return err
}

package saramapipe

import (
	"context"
	"errors"
	"fmt"
	"sync"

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
	result, full := make(chan error, 1), leaveInLine
	if ctx.Done() != nil { // It may have to take its message out of the line.
		full = waitInLine
	}
	if err := p.core.produce(ctx, msg, func(_ *sarama.ProducerMessage, err error) { result <- err }, full); err != nil {
		return -1, -1, submitError(ctx, err)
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

// bursts holds the scratch space of SendMessages.
var bursts = sync.Pool{New: func() any { return new(burst) }}

func (p *syncProducer) SendMessagesContext(ctx context.Context, msgs []*sarama.ProducerMessage) error {
	results := newResultSet(len(msgs))
	done, refusals, cutShort := results.add, map[int]error{}, false
	b := bursts.Get().(*burst)
	for i, msg := range msgs {
		if !b.add(p.core, msg, done) || i == len(msgs)-1 {
			first := i + 1 - len(b.entries)
			b.send(ctx, p.core, func(place int, _ *sarama.ProducerMessage, err error) {
				err = submitError(ctx, err)
				refusals[first+place], cutShort = err, cutShort || errors.Is(err, sarama.ErrMessageNotSubmitted)
			})
		}
	}
	bursts.Put(b)
	if p.core.IsTransactional() {
		p.core.loop.releaseTxnStart() // The burst is complete.
	}

	submitted := len(msgs) - len(refusals)
	arrived := results.await(ctx, submitted)
	failures := listFailures(msgs, refusals, arrived, ctx.Err())
	switch {
	case cutShort || len(arrived) < submitted:
		return errors.Join(ctx.Err(), failures)
	case len(failures) > 0:
		return failures
	}
	return nil
}

// submitError turns an error of Produce into sarama's for a context that ended too soon.
func submitError(ctx context.Context, err error) error {
	if errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", sarama.ErrMessageNotSubmitted, err)
	}
	return err
}

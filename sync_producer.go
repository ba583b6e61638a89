package saramapipe

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

// NewSyncProducer stands in for sarama.NewSyncProducer. With Enable, and a
// Version of at least 0.11, the producer is pipelined and also implements
// [Pipelined]. Otherwise it is sarama's own. Either way it implements
// sarama.SyncProducerContext, if your version of sarama has that.
func (c Config) NewSyncProducer(addrs []string, conf *sarama.Config) (sarama.SyncProducer, error) {
	if hands, err := c.handsToSarama(conf); err != nil {
		return nil, err
	} else if hands {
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
	if hands, err := c.handsToSarama(client.Config()); err != nil {
		return nil, err
	} else if hands {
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

var _ Pipelined = (*syncProducer)(nil)

// syncProducer lets each caller wait for its own messages on a Producer.
type syncProducer struct {
	saramaTxn
	calls syncx.Gate
}

func newSyncProducer(from *Producer, err error) (sarama.SyncProducer, error) {
	if err != nil {
		return nil, err
	}
	return &syncProducer{saramaTxn: saramaTxn{from, from.core}}, nil
}

func (p *syncProducer) Close() error { return p.Shutdown(context.Background()) }

// Shutdown lets the calls under way finish, also those that wait for room, which sarama would have taken.
func (p *syncProducer) Shutdown(ctx context.Context) error {
	p.core.BeginClose()
	_ = syncx.Await(ctx, p.calls.Close()) // If ctx has ended, the next step fails them.
	return p.core.Shutdown(ctx)
}

func (p *syncProducer) SendMessage(msg *sarama.ProducerMessage) (partition int32, offset int64, err error) {
	return p.SendMessageContext(context.Background(), msg)
}

func (p *syncProducer) SendMessages(msgs []*sarama.ProducerMessage) error {
	return p.SendMessagesContext(context.Background(), msgs)
}

func (p *syncProducer) SendMessageContext(ctx context.Context, msg *sarama.ProducerMessage) (partition int32, offset int64, err error) {
	if !p.calls.Enter() {
		return -1, -1, sarama.ErrShuttingDown
	}
	defer p.calls.Leave()
	return p.core.SendMessage(ctx, msg)
}

func (p *syncProducer) SendMessagesContext(ctx context.Context, msgs []*sarama.ProducerMessage) error {
	if p.calls.Enter() {
		defer p.calls.Leave()
		return p.core.SendMessages(ctx, msgs)
	}
	if len(msgs) == 0 {
		return nil
	}
	refused := make(sarama.ProducerErrors, len(msgs))
	for i, msg := range msgs {
		refused[i] = &sarama.ProducerError{Msg: msg, Err: sarama.ErrShuttingDown}
	}
	return refused
}

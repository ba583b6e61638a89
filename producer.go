package saramapipe

import (
	"context"
	"log/slog"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/cluster/saramaclient"
	"github.com/saramapipe/saramapipe/internal/producer"
)

// Producer is the pipelined producer with callbacks in place of channels. The
// sarama-style producers are built on it. Any number of goroutines may use it.
// End it with [Producer.Shutdown].
type Producer struct{ core *producer.Producer }

// NewProducer connects to a cluster. It ignores Enable, and refuses a Version
// below 0.11. A nil conf means sarama.NewConfig(). Producer.Return is not used.
func (c Config) NewProducer(addrs []string, conf *sarama.Config) (*Producer, error) {
	return c.NewProducerContext(context.Background(), addrs, conf)
}

// NewProducerContext is [Config.NewProducer] that gives up when ctx ends. It then closes
// what it has opened, and returns ctx's error. ctx has no bearing on a producer once it
// has been returned.
func (c Config) NewProducerContext(ctx context.Context, addrs []string, conf *sarama.Config) (*Producer, error) {
	if conf == nil {
		conf = sarama.NewConfig()
	}
	s, err := c.resolveForProducer(conf)
	if err != nil {
		return nil, err
	}
	var p *Producer
	var seeds []string
	if seeds, s.sarama, err = cluster.Prepare(ctx, addrs, conf); err == nil && ctx.Err() == nil {
		p, err = s.newProducer(ctx, seeds, nil)
	}
	if p == nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return p, err
}

// NewProducerFromClient is NewProducer on the user's client, which it never
// closes. Records travel on connections of the producer's own.
func (c Config) NewProducerFromClient(client sarama.Client) (*Producer, error) {
	if err := checkClient(client); err != nil {
		return nil, err
	}
	s, err := c.resolveForProducer(client.Config())
	if err != nil {
		return nil, err
	}
	return s.newProducer(context.Background(), nil, saramaclient.Borrow(client, s.log))
}

func (s *settings) newProducer(ctx context.Context, seeds []string, client *saramaclient.Client) (*Producer, error) {
	if linger := s.sarama.Producer.Flush.Frequency; s.DeliveryTimeout > 0 && linger >= s.DeliveryTimeout {
		// It is no error, since another trigger or Flush may always come first.
		s.log.Log(slog.LevelWarn, "a message that waits out Producer.Flush.Frequency will have passed its DeliveryTimeout",
			slog.Duration("frequency", linger), slog.Duration("timeout", s.DeliveryTimeout))
	}
	core, err := producer.New(ctx, &producer.Settings{
		Sarama: s.sarama, Engine: s.engineOptions(), Codec: s.codec, Connect: s.connect, Log: s.log, Metrics: s.metrics,
		MaxBufferedBytes: s.MaxBufferedBytes, IdleTimeout: s.IdleTimeout, RequestTimeout: s.RequestTimeout, OnRequest: s.Hooks.onRequest(),
	}, seeds, client)
	if err != nil {
		return nil, err
	}
	return &Producer{core}, nil
}

// CallbackProducer is the methods of [Producer]. Code that takes it can be
// tested with the Producer of package mocks.
type CallbackProducer interface {
	Produce(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error
	TryProduce(msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error
	ProduceSync(ctx context.Context, msgs ...*sarama.ProducerMessage) error
	Pipelined

	IsTransactional() bool
	TxnStatus() sarama.ProducerTxnStatusFlag
	BeginTxn(ctx context.Context) error
	AddOffsetsToTxn(offsets map[string][]*sarama.PartitionOffsetMetadata, group *sarama.ConsumerGroupMetadata) error
	AddMessageToTxn(msg *sarama.ConsumerMessage, group *sarama.ConsumerGroupMetadata) error
	CommitTxn(ctx context.Context) error
	AbortTxn(ctx context.Context) error
}

var _ CallbackProducer = (*Producer)(nil)

// Produce accepts a message, waiting while the buffer is full. If it returns
// nil, done is called exactly once with the same pointer, and the message and
// its bytes must be left alone until then. done may be nil.
//
// An error means that the message was not accepted and done will not be called:
// it is ctx's error, sarama.ErrShuttingDown, sarama.ErrTransactionNotReady, or a
// sarama.ConfigurationError for a nil message. ctx has no bearing on a message
// once it is accepted.
//
// Callbacks run one at a time, on a goroutine of their own, and a partition's
// successes come in order. A callback may call TryProduce, but not Produce,
// ProduceSync, Flush, Resume, Shutdown, CommitTxn or AbortTxn, which wait for callbacks.
func (p *Producer) Produce(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error {
	return p.core.Produce(ctx, msg, done)
}

// TryProduce is Produce that returns [ErrBufferFull] instead of waiting.
func (p *Producer) TryProduce(msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error {
	return p.core.TryProduce(msg, done)
}

// ProduceSync sends messages in order, and waits for all of their results. If it returns
// nil, each has its Partition and Offset. Producer.Flush still holds them back, and a
// callback must not call it.
//
// Otherwise errors.As gives a sarama.ProducerErrors, which lists the messages that failed
// in the order of msgs, and errors.Is matches the error of any of them. If ctx ends first,
// those that were accepted and have no result match ctx's error and [ErrOutcomeUnknown].
// They may still be written, so leave them alone until a Flush has returned.
func (p *Producer) ProduceSync(ctx context.Context, msgs ...*sarama.ProducerMessage) error {
	return p.core.ProduceSync(ctx, msgs)
}

// Flush sends what is waiting to be batched, and waits until the callbacks of all
// messages accepted before it have returned. It returns nil even if some of them
// failed. Its only error is ctx's.
func (p *Producer) Flush(ctx context.Context) error { return p.core.Flush(ctx) }

// Resume lets a partition that [Gapless] has stopped take messages again, or with
// [AllPartitions] all of a topic's. Stop sending to it first, and afterwards begin again
// with the message that failed, or behind it if that is to be left out.
//
// It first does what Flush does, so that no message from before can be written behind the
// gap, and it must not be called where Flush must not. A partition that is not stopped stays
// as it is. Under any other Ordering it returns a sarama.ConfigurationError.
func (p *Producer) Resume(ctx context.Context, topic string, partition int32) error {
	return p.core.Resume(ctx, topic, partition)
}

// Shutdown refuses new messages, sends those it has, waits for their callbacks
// and releases everything. With a context that never ends, it waits for as long as
// records are being delivered, and until Producer.Retry is spent when none are. A CommitTxn
// or AbortTxn that is under way then has one more RequestTimeout to finish.
//
// If ctx ends first, the sockets are closed, and Shutdown returns ctx's error.
// The remaining messages then fail with sarama.ErrShuttingDown, which for those
// already sent also matches [ErrOutcomeUnknown]. Their callbacks still run, and
// another call of Shutdown waits for them.
//
// The producer calls no BackoffFunc once Shutdown has returned. A call that is
// under way is waited for, unless ctx ends first. A client that the user supplied
// may still call its Metadata.Retry.BackoffFunc, to finish a refresh.
func (p *Producer) Shutdown(ctx context.Context) error { return p.core.Shutdown(ctx) }

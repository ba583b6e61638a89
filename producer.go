package saramapipe

import (
	"context"
	"sync"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/message"
	"github.com/saramapipe/saramapipe/internal/partitioner"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// Producer is the pipelined producer with callbacks in place of channels. The
// sarama-style producers are built on it. Any number of goroutines may use it.
// End it with [Producer.Shutdown].
type Producer struct {
	settings     *settings
	interceptors *message.Interceptors // nil without any
	router       *partitioner.Router
	loop         *loop
	transactor   *transactor // nil without a transactional ID

	// ctx ends the background goroutines, and any request to a coordinator.
	ctx        context.Context
	cancel     context.CancelCauseFunc
	background sync.WaitGroup
	deliverers sync.WaitGroup

	lifecycle
}

// CallbackProducer is the methods of [Producer]. Code that takes it can be
// tested with the Producer of package mocks.
type CallbackProducer interface {
	Produce(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error
	TryProduce(msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error
	Pipelined

	IsTransactional() bool
	TxnStatus() sarama.ProducerTxnStatusFlag
	BeginTxn(ctx context.Context) error
	AddOffsetsToTxn(offsets map[string][]*sarama.PartitionOffsetMetadata, group *sarama.ConsumerGroupMetadata) error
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
// Flush, Shutdown, CommitTxn or AbortTxn, which wait for callbacks.
func (p *Producer) Produce(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error {
	return p.produce(ctx, msg, done, waitInLine)
}

// TryProduce is Produce that returns [ErrBufferFull] instead of waiting.
func (p *Producer) TryProduce(msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error {
	return p.produce(context.Background(), msg, done, refuse)
}

func (p *Producer) produce(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error), full whenFull) error {
	var one [1]partitioner.Entry
	p.prepare(&one[0], msg, done)
	_, err := p.submit(ctx, one[:], full)
	return err
}

// Flush sends what is lingering, and waits until the callbacks of all messages
// accepted before it have returned. It returns nil whatever their results, or
// ctx's error.
func (p *Producer) Flush(ctx context.Context) error { return flush(ctx, p.loop) }

func flush(ctx context.Context, l *loop) error {
	delivered := l.whenDelivered()
	l.beginFlush()
	defer l.endFlush()
	return syncx.Await(ctx, delivered)
}

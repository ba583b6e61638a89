// Package producer is the workings of the producer: a message's way in, the loop that carries out
// the engine's decisions, the delivery of results, transactions and the end. The root package
// gives it its public face, and its connections.
package producer

import (
	"context"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/producer/partitioner"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
	"github.com/saramapipe/saramapipe/internal/telemetry/metrics"
)

// Settings are a producer's, checked and with their defaults filled in.
type Settings struct {
	Sarama *sarama.Config
	// Engine lacks the retries, which come from Sarama.
	Engine  engine.Options
	Codec   *recordbatch.Codec
	Connect protocol.Connect
	Log     logging.Logger
	Metrics *metrics.Registry

	MaxBufferedBytes            int
	IdleTimeout, RequestTimeout time.Duration
	OnRequest                   RequestHook // may be nil

	// backoffGate guards every BackoffFunc that the producer calls, and so those of
	// Producer.Retry, Metadata.Retry and Producer.Transaction.Retry below.
	backoffGate                           syncx.Gate
	produceRetry, metadataRetry, txnRetry retry.Policy
}

func (s *Settings) addRetries() {
	produce, opts := s.Sarama.Producer.Retry, &s.Engine
	s.produceRetry = retry.Policy{Max: produce.Max, Backoff: produce.Backoff, BackoffFunc: produce.BackoffFunc}.Behind(&s.backoffGate)
	s.metadataRetry = retry.Policy(s.Sarama.Metadata.Retry).Behind(&s.backoffGate)
	s.txnRetry = retry.Policy(s.Sarama.Producer.Transaction.Retry).Behind(&s.backoffGate)
	opts.Retries, opts.Backoff = s.produceRetry.Max, fixedBackoff(s.produceRetry)
	opts.LookupRetries, opts.LookupBackoff = s.metadataRetry.Max, fixedBackoff(s.metadataRetry)
	opts.CoordinatorRetries = s.txnRetry.Max
}

// fixedBackoff is nil if the user has a BackoffFunc, which must not run under the
// loop's lock. The engine then asks for each delay through its effects.
func fixedBackoff(policy retry.Policy) func(int) time.Duration {
	if policy.BackoffFunc != nil {
		return nil
	}
	return policy.Delay
}

// Producer is safe for concurrent use. The root package documents what its methods promise.
type Producer struct {
	settings     *Settings
	interceptors *message.Interceptors // nil without any
	router       *partitioner.Router
	wall         mono.WallClock
	loop         *loop
	transactor   *transactor // nil without a transactional ID

	// ctx ends the background goroutines, and any request to a coordinator.
	ctx        context.Context
	cancel     context.CancelCauseFunc
	background sync.WaitGroup
	deliverers sync.WaitGroup

	lifecycle
}

// Config returns the sarama.Config in use.
func (p *Producer) Config() *sarama.Config { return p.settings.Sarama }

// Produce accepts a message, waiting while the buffer is full.
func (p *Producer) Produce(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error {
	return p.produce(ctx, msg, done, waitInLine)
}

// TryProduce is Produce that does not wait.
func (p *Producer) TryProduce(msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error {
	return p.produce(context.Background(), msg, done, refuse)
}

func (p *Producer) produce(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error), full whenFull) error {
	var one [1]partitioner.Entry
	p.prepare(&one[0], msg, done)
	_, err := p.submit(ctx, one[:], full)
	return err
}

// Flush waits until the callbacks of all messages accepted before it have returned.
func (p *Producer) Flush(ctx context.Context) error {
	admitted := p.loop.admittedSoFar()
	p.loop.beginFlush()
	defer p.loop.endFlush()
	return admitted.Await(ctx)
}

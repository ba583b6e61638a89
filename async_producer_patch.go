package saramapipe

import (
	"context"
	"sync"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/producer"
)

// Sarama has no hook for replacing its send path, so the patch is a constructor
// with the same signature that returns another implementation of its interface.

// NewAsyncProducer stands in for sarama.NewAsyncProducer. With Enable, and a
// Version of at least 0.11, the producer is pipelined and also implements
// [Pipelined]. Otherwise it is sarama's own.
func (c Config) NewAsyncProducer(addrs []string, conf *sarama.Config) (sarama.AsyncProducer, error) {
	if hands, err := c.handsToSarama(conf); err != nil {
		return nil, err
	} else if hands {
		return sarama.NewAsyncProducer(addrs, conf)
	}
	return newAsyncProducer(c.NewProducer(addrs, conf))
}

// NewAsyncProducerFromClient stands in for sarama.NewAsyncProducerFromClient,
// in the same way as [Config.NewAsyncProducer].
func (c Config) NewAsyncProducerFromClient(client sarama.Client) (sarama.AsyncProducer, error) {
	if err := checkClient(client); err != nil {
		return nil, err
	}
	if hands, err := c.handsToSarama(client.Config()); err != nil {
		return nil, err
	} else if hands {
		return sarama.NewAsyncProducerFromClient(client)
	}
	return newAsyncProducer(c.NewProducerFromClient(client))
}

var (
	_ sarama.AsyncProducer = (*asyncProducer)(nil)
	_ Pipelined            = (*asyncProducer)(nil)
)

// asyncProducer puts sarama's channels on a Producer. They are unbuffered like
// sarama's, which wrappers rely on.
type asyncProducer struct {
	saramaTxn

	input     chan *sarama.ProducerMessage
	successes chan *sarama.ProducerMessage
	errors    chan *sarama.ProducerError

	inputMu     sync.RWMutex // read-held while we send on input ourselves
	inputClosed bool
	intakeDone  chan struct{}
	closeOnce   sync.Once
	finished    chan struct{}
}

func newAsyncProducer(from *Producer, err error) (sarama.AsyncProducer, error) {
	if err != nil {
		return nil, err
	}
	core := from.core
	p := &asyncProducer{
		saramaTxn:  saramaTxn{from, core},
		input:      make(chan *sarama.ProducerMessage),
		successes:  make(chan *sarama.ProducerMessage),
		errors:     make(chan *sarama.ProducerError),
		intakeDone: make(chan struct{}),
		finished:   make(chan struct{}),
	}
	core.DeliverFailuresApart() // since each channel may have a reader of its own
	go func() {
		defer close(p.intakeDone)
		core.Intake(p.input, p.report)
	}()
	return p, nil
}

func (p *asyncProducer) Input() chan<- *sarama.ProducerMessage     { return p.input }
func (p *asyncProducer) Successes() <-chan *sarama.ProducerMessage { return p.successes }
func (p *asyncProducer) Errors() <-chan *sarama.ProducerError      { return p.errors }

func (p *asyncProducer) report(msg *sarama.ProducerMessage, err error) {
	wanted := &p.core.Config().Producer.Return
	switch {
	case err == nil && wanted.Successes:
		p.successes <- msg
	case err == nil:
	case wanted.Errors:
		p.errors <- &sarama.ProducerError{Msg: msg, Err: producer.SaramaError(err)}
	default:
		sarama.Logger.Println(&sarama.ProducerError{Msg: msg, Err: err})
	}
}

// awaitIntake waits until the messages that Input has taken are in the core producer.
func (p *asyncProducer) awaitIntake(ctx context.Context) error {
	p.inputMu.RLock()
	defer p.inputMu.RUnlock()
	if p.inputClosed {
		return nil
	}
	for range 2 {
		select {
		case p.input <- producer.Barrier:
		case <-p.core.Closing(): // It takes no more, so there is nothing to wait for.
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (p *asyncProducer) Flush(ctx context.Context) error {
	if err := p.awaitIntake(ctx); err != nil {
		return err
	}
	return p.core.Flush(ctx)
}

func (p *asyncProducer) Resume(ctx context.Context, topic string, partition int32) error {
	if err := p.awaitIntake(ctx); err != nil {
		return err
	}
	return p.core.Resume(ctx, topic, partition)
}

func (p *asyncProducer) CommitTxn() error { return p.endTxn(p.saramaTxn.CommitTxn) }
func (p *asyncProducer) AbortTxn() error  { return p.endTxn(p.saramaTxn.AbortTxn) }

// endTxn makes the messages that Input has taken part of the transaction.
func (p *asyncProducer) endTxn(end func() error) error {
	if p.IsTransactional() {
		_ = p.awaitIntake(context.Background()) // It fails only with its context.
	}
	return end()
}

func (p *asyncProducer) AsyncClose() { p.closeOnce.Do(func() { go p.close() }) }

// close keeps sarama's order: every result is received before any channel closes.
func (p *asyncProducer) close() {
	defer close(p.finished)
	p.core.BeginClose()
	_ = p.awaitIntake(context.Background())
	_ = p.core.Shutdown(context.Background()) // Both fail only with their context.

	p.inputMu.Lock()
	p.inputClosed = true
	close(p.input)
	p.inputMu.Unlock()
	<-p.intakeDone
	close(p.errors)
	close(p.successes)
}

func (p *asyncProducer) Shutdown(ctx context.Context) error {
	p.AsyncClose()
	return p.core.AwaitOrAbort(ctx, p.finished)
}

func (p *asyncProducer) Close() error {
	p.AsyncClose()
	var failures sarama.ProducerErrors
	for {
		select {
		case <-p.successes:
		case failure, open := <-p.errors:
			if open {
				failures = append(failures, failure)
				continue
			}
			<-p.finished
			if len(failures) > 0 {
				return failures
			}
			return nil
		}
	}
}

package saramapipe

import (
	"context"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// This file is a message's way in: admission to the buffer, interceptors,
// partitioner, encoders, engine. It runs on the sender's goroutine.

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
	return p.produce(ctx, msg, done, true)
}

// TryProduce is Produce that returns [ErrBufferFull] instead of waiting.
func (p *Producer) TryProduce(msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error {
	return p.produce(context.Background(), msg, done, false)
}

func (p *Producer) produce(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error), wait bool) error {
	if msg == nil {
		return configError("the message must not be nil")
	}
	r := record{Message: message{source: msg, done: done}, Cost: messageOverhead}
	failure := measure(&r)
	if err := p.admit(ctx, &r, wait); err != nil {
		return err
	}

	accepted := p.clock.now()
	if len(p.settings.sarama.Producer.Interceptors) > 0 {
		failure = p.intercept(&r)
	}
	if failure == nil {
		failure = checkSize(r.Size, p.settings.sarama)
	}
	if failure == nil {
		var parked bool
		if parked, failure = p.topic(msg.Topic).place(&r, accepted); parked {
			return nil
		}
	}
	p.enqueue(&r, accepted, failure)
	return nil
}

// admit charges the record to the backlog. From then on it is owed a result.
func (p *Producer) admit(ctx context.Context, r *record, wait bool) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		p.mu.Lock()
		switch {
		case p.closed:
			p.mu.Unlock()
			return sarama.ErrShuttingDown
		case p.transactor.refuse():
			p.concludeEvent(time.Now())
			return sarama.ErrTransactionNotReady
		case p.backlog.hasRoom():
			r.Message.cohort = p.backlog.add(r.Cost)
			p.mu.Unlock()
			return nil
		}
		p.lastFull = time.Now()
		roomMade := p.backlog.whenRoomIsMade()
		p.mu.Unlock()

		// Lingering records may be all that fills the buffer.
		p.hurry(+1)
		if wait {
			select {
			case <-roomMade:
			case <-ctx.Done():
			}
		}
		p.hurry(-1)
		if !wait {
			return ErrBufferFull
		}
	}
}

// intercept runs the interceptors, which may change anything about the message.
func (p *Producer) intercept(r *record) error {
	p.interceptorsMu.Lock()
	for _, interceptor := range p.settings.sarama.Producer.Interceptors {
		runInterceptor(interceptor, r.Message.source)
	}
	p.interceptorsMu.Unlock()

	charged := r.Cost
	err := measure(r)
	if r.Cost != charged {
		p.mu.Lock()
		p.backlog.bytes += r.Cost - charged
		p.mu.Unlock()
	}
	return err
}

func runInterceptor(interceptor sarama.ProducerInterceptor, msg *sarama.ProducerMessage) {
	defer func() {
		if r := recover(); r != nil {
			logf("the interceptor %T panicked: %v", interceptor, r)
		}
	}()
	interceptor.OnSend(msg)
}

// enqueue hands a partitioned record to the engine, or reports its failure.
func (p *Producer) enqueue(r *record, accepted time.Time, failure error) {
	if failure == nil {
		failure = encode(r, accepted)
	}
	msg := r.Message.source
	now := accepted // Near enough, and reading the clock is much of a record's cost.
	p.mu.Lock()
	if failure == nil {
		failure = p.transactor.include(msg, now)
	}
	if failure == nil {
		p.engine.Append(p.engine.Partition(msg.Topic, msg.Partition), r, accepted, now)
	} else {
		p.report(engine.Result[message]{Records: []record{*r}, Err: failure})
	}
	p.concludeEvent(now)
}

// Package load measures a sarama.AsyncProducer under an open-loop load.
//
// Records fall due at a fixed rate whether or not the producer keeps up, and
// latency runs from then. So a producer that blocks its caller is charged for
// the wait, and not only for the records that it did accept.
package load

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/audit"
)

// grace is how long after its stream has ended a producer may take to finish.
const grace = time.Minute

// Stream describes the load.
type Stream struct {
	Rate     int           // records a second
	Size     int           // bytes in each value
	WarmUp   time.Duration // sent and audited, but not measured
	Duration time.Duration // measured, after the warm-up
}

func (s Stream) length() time.Duration { return s.WarmUp + s.Duration }

// recordsIn returns how many records fall due in the given time.
func (s Stream) recordsIn(span time.Duration) int { return int(span.Seconds() * float64(s.Rate)) }

// Run sends the stream to a topic, enters every record and result in the
// ledger, and closes the producer, which must return successes and errors.
func Run(ctx context.Context, producer sarama.AsyncProducer, topic string, stream Stream, ledger *audit.Ledger) (Result, error) {
	if stream.Rate <= 0 || stream.Size < 0 || stream.WarmUp < 0 || stream.recordsIn(stream.Duration) <= 0 {
		return Result{}, errors.Join(fmt.Errorf("nothing to measure in the stream %+v", stream), producer.Close())
	}
	start := time.Now()
	overdue, cancel := context.WithDeadline(context.WithoutCancel(ctx), start.Add(stream.length()+grace))
	defer cancel()
	sending, stopSending := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer stopSending()

	sender.Go(func() {
		defer producer.AsyncClose()
		send(sending, producer, topic, stream, start, ledger)
	})
	meter := newMeter(stream, start)
	// Results are read on after ctx ends, or the producer could not close.
	if err := collect(overdue, producer, meter, ledger); err != nil {
		return Result{}, err
	}
	return meter.result(), ctx.Err()
}

func send(ctx context.Context, producer sarama.AsyncProducer, topic string, stream Stream, start time.Time, ledger *audit.Ledger) {
	values := NewValues(stream.Size)
	for i := range stream.recordsIn(stream.length()) {
		due := start.Add(time.Duration(i) * time.Second / time.Duration(stream.Rate))
		if wait := time.Until(due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return
			}
		}
		msg := &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(values.Next()), Metadata: due}
		ledger.Track(msg)
		select {
		case producer.Input() <- msg:
		case <-ctx.Done():
			ledger.Failed(msg, audit.NotWritten)
			return
		}
	}
}

func collect(ctx context.Context, producer sarama.AsyncProducer, meter *meter, ledger *audit.Ledger) error {
	successes, failures := producer.Successes(), producer.Errors()
	for successes != nil || failures != nil {
		select {
		case msg, open := <-successes:
			if !open {
				successes = nil
				continue
			}
			if due, ok := msg.Metadata.(time.Time); ok {
				meter.succeeded(due, time.Now())
			}
			ledger.Succeeded(msg)
		case failure, open := <-failures:
			if !open {
				failures = nil
				continue
			}
			meter.failed(failure.Err)
			ledger.Failed(failure.Msg, audit.Unknown) // sarama's errors do not say which
		case <-ctx.Done():
			return fmt.Errorf("the producer had not finished %v after its stream ended", grace)
		}
	}
	return nil
}

package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/load"
)

// grace is how long after its stream has ended a producer may take to finish.
const grace = time.Minute

// Send sends the stream to a topic, enters every record and result in the
// ledger, and closes the producer, which must return successes and errors. It
// tells onSuccess, which may be nil, the latency of each success. With an error
// it returns what it has measured.
func Send(
	ctx context.Context, producer sarama.AsyncProducer, topic string, stream load.Stream, ledger *audit.Ledger, onSuccess func(time.Duration),
) (load.Result, error) {
	schedule := load.Schedule{Start: time.Now(), Rate: stream.Rate}
	if stream.Rate <= 0 || stream.Size < 0 || stream.WarmUp < 0 || schedule.RecordsIn(stream.Duration) <= 0 {
		return load.Result{}, errors.Join(fmt.Errorf("nothing to measure in the stream %+v", stream), producer.Close())
	}
	values, meter := load.NewValues(stream.Size), load.NewMeter(stream, schedule.Start)
	overdue, cancel := context.WithDeadline(context.WithoutCancel(ctx), schedule.Start.Add(stream.Length()+grace))
	defer cancel()
	sending, stopSending := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer stopSending()

	sender.Go(func() {
		defer producer.AsyncClose()
		submit(sending, producer, topic, schedule.Pace(sending, schedule.RecordsIn(stream.Length())), values, ledger)
	})
	// Results are read on after ctx ends, or the producer could not close.
	err := collect(overdue, producer, meter, ledger, onSuccess)
	return meter.Result(), cmp.Or(err, ctx.Err())
}

func submit(ctx context.Context, producer sarama.AsyncProducer, topic string, records iter.Seq2[int, time.Time], values *load.Values, ledger *audit.Ledger) {
	for _, due := range records {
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

func collect(ctx context.Context, producer sarama.AsyncProducer, meter *load.Meter, ledger *audit.Ledger, onSuccess func(time.Duration)) error {
	successes, failures := producer.Successes(), producer.Errors()
	for successes != nil || failures != nil {
		select {
		case msg, open := <-successes:
			if !open {
				successes = nil
				continue
			}
			if due, ok := msg.Metadata.(time.Time); ok {
				now := time.Now()
				meter.Succeeded(due, now)
				if onSuccess != nil {
					onSuccess(now.Sub(due))
				}
			}
			ledger.Succeeded(msg)
		case failure, open := <-failures:
			if !open {
				failures = nil
				continue
			}
			meter.Failed(failure.Err)
			ledger.Failed(failure.Msg, audit.Unknown) // sarama's errors do not say which
		case <-ctx.Done():
			return fmt.Errorf("the producer had not finished %v after its stream ended", grace)
		}
	}
	return nil
}

package experiment

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

// grace is how long after its stream has ended a producer may take to finish.
const grace = time.Minute

// Producer is the part of a sarama.AsyncProducer that a job needs.
type Producer interface {
	Input() chan<- *sarama.ProducerMessage
	Successes() <-chan *sarama.ProducerMessage
	Errors() <-chan *sarama.ProducerError
	AsyncClose()
}

// Job is what to send.
type Job struct {
	Topic  string
	Stream load.Stream
	// Next returns each record. Without it they are noise of the stream's size.
	Next func() load.Record
	// Ledger, if set, is told of every record and result. It adds a header to each record.
	Ledger *audit.Ledger
	// OnSuccess, if set, is told the latency of each success.
	OnSuccess func(time.Duration)
	// Overtime, if set, is how long after the stream's end [Measure] still offers
	// records to a producer that is behind.
	Overtime time.Duration

	blocks *blocks // nil unless [Measure] wants them
}

// Send sends the job's stream and closes the producer, which must return successes
// and errors. With an error it returns what it has measured.
func Send(ctx context.Context, producer Producer, job Job) (load.Result, error) {
	stream := job.Stream
	if stream.Rate <= 0 || stream.Size < 0 || stream.WarmUp < 0 || (load.Schedule{Rate: stream.Rate}).RecordsIn(stream.Duration) <= 0 {
		producer.AsyncClose()
		return load.Result{}, fmt.Errorf("nothing to measure in the stream %+v", stream)
	}
	if job.Next == nil {
		job.Next = load.NewValues(stream.Size).NextRecord
	}
	schedule := load.Schedule{Start: time.Now(), Rate: stream.Rate}
	if job.blocks != nil {
		job.blocks.from, job.blocks.span = schedule.Start.Add(stream.WarmUp), stream.Duration
	}
	meter := load.NewMeter(stream, schedule.Start)
	overdue, cancel := context.WithDeadline(context.WithoutCancel(ctx), schedule.Start.Add(stream.Length()+grace))
	defer cancel()
	sending, stopSending := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer stopSending()

	open := newOpenRecords()
	sender.Go(func() {
		defer producer.AsyncClose()
		job.submit(sending, producer, schedule.Pace(sending, schedule.RecordsIn(stream.Length())), open)
		open.done()
		select { // Once it is closing, sarama fails a batch that it would have retried.
		case <-open.none:
		case <-sending.Done():
		}
	})
	// Results are read on after ctx ends, or the producer could not close.
	err := job.collect(overdue, producer, meter, open)
	return meter.Result(), cmp.Or(err, ctx.Err())
}

func (j Job) submit(ctx context.Context, producer Producer, records iter.Seq2[int, time.Time], open *openRecords) {
	for _, due := range records {
		record := j.Next()
		msg := &sarama.ProducerMessage{Topic: j.Topic, Value: sarama.ByteEncoder(record.Value), Metadata: due}
		if record.Key != nil {
			msg.Key = sarama.ByteEncoder(record.Key)
		}
		if j.Ledger != nil {
			j.Ledger.Track(msg)
		}
		open.add()
		select {
		case producer.Input() <- msg:
		case <-ctx.Done():
			j.enterFailure(msg, audit.NotWritten)
			return
		}
	}
}

func (j Job) enterFailure(msg *sarama.ProducerMessage, outcome audit.Outcome) {
	if j.Ledger != nil {
		j.Ledger.Failed(msg, outcome)
	}
}

func (j Job) collect(ctx context.Context, producer Producer, meter *load.Meter, open *openRecords) error {
	successes, failures := producer.Successes(), producer.Errors()
	for successes != nil || failures != nil {
		select {
		case msg, ok := <-successes:
			if !ok {
				successes = nil
				continue
			}
			open.done()
			if due, ok := msg.Metadata.(time.Time); ok {
				now := time.Now()
				meter.Succeeded(due, now)
				if j.blocks != nil {
					j.blocks.add(due, now)
				}
				if j.OnSuccess != nil {
					j.OnSuccess(now.Sub(due))
				}
			}
			if j.Ledger != nil {
				j.Ledger.Succeeded(msg)
			}
		case failure, ok := <-failures:
			if !ok {
				failures = nil
				continue
			}
			open.done()
			meter.Failed(failure.Err)
			j.enterFailure(failure.Msg, audit.Unknown) // sarama's errors do not say which
		case <-ctx.Done():
			return fmt.Errorf("the producer had not finished %v after its stream ended", grace)
		}
	}
	return nil
}

// openRecords counts the records without a result, and one for the sender until it is done.
type openRecords struct {
	count atomic.Int64
	none  chan struct{}
}

func newOpenRecords() *openRecords {
	o := &openRecords{none: make(chan struct{}, 1)}
	o.add()
	return o
}

func (o *openRecords) add() { o.count.Add(1) }

func (o *openRecords) done() {
	if o.count.Add(-1) == 0 {
		select {
		case o.none <- struct{}{}:
		default: // Only a producer that answers a record twice gets here.
		}
	}
}

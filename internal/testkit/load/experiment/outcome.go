package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/load/wiretap"
)

// Outcome is how one producer did, and what it cost.
type Outcome struct {
	load.Result
	// Blocks are one run's latencies again, by the stretch of time in which they fell due.
	Blocks []load.Latencies
	// FirstResult runs from the call of the constructor to the first success.
	FirstResult time.Duration
	Wire        wiretap.Counts
	Audit       audit.Report
}

// Err is nil if every record succeeded and the log passed its audit.
func (o Outcome) Err() error {
	if o.Failed > 0 {
		return errors.Join(fmt.Errorf("%d records failed, the first with: %w", o.Failed, o.FirstError), o.Audit.Err())
	}
	return o.Audit.Err()
}

// Measure makes a producer whose connections are tapped, which changes cfg, and
// sends the job through it. With an error it returns what it has measured.
func Measure(ctx context.Context, newProducer Constructor, brokers []string, cfg *sarama.Config, job Job) (o Outcome, err error) {
	tap := wiretap.Attach(cfg)
	start := time.Now()
	producer, err := newProducer(brokers, cfg)
	if err != nil {
		return o, fmt.Errorf("create the producer: %w", err)
	}
	onSuccess, successes := job.OnSuccess, 0
	job.OnSuccess = func(latency time.Duration) {
		if successes++; successes == 1 {
			o.FirstResult = time.Since(start)
		}
		if onSuccess != nil {
			onSuccess(latency)
		}
	}
	sending := ctx
	if job.Overtime > 0 {
		var cancel context.CancelFunc
		sending, cancel = context.WithTimeout(ctx, job.Stream.Length()+job.Overtime)
		defer cancel()
	}
	tap.MeasureFrom(time.Now().Add(job.Stream.WarmUp))
	job.blocks = new(blocks)
	o.Result, err = Send(sending, producer, job)
	o.Blocks = job.blocks.sorted()
	o.Wire = tap.Counts()
	if ctx.Err() != nil { // The stream was cut short, so its duration says nothing.
		o.Rate = float64(len(o.Latencies)) / max(o.Elapsed, time.Millisecond).Seconds()
		return o, err
	}
	o.Wire.Span = max(o.Wire.Span, job.Stream.Duration)
	if sending.Err() == nil || !errors.Is(err, sending.Err()) {
		return o, err
	}
	// A producer that is cut off soon after the records of its warm-up has too few results to fill
	// the duration. It was busy throughout, so all of its run counts.
	overall := float64(successes) / (job.Stream.WarmUp + o.Elapsed).Seconds()
	if measured := len(o.Latencies); measured > 0 && float64(measured) < overall*job.Stream.Duration.Seconds() {
		o.Rate = overall
	}
	return o, nil
}

// Join returns several runs of one producer as one. FirstResult is their mean, and it has no Blocks.
func Join(runs ...Outcome) (all Outcome) {
	var seconds float64
	var started time.Duration
	for _, run := range runs {
		all.Latencies = append(all.Latencies, run.Latencies...)
		all.Elapsed += run.Elapsed
		all.Failed += run.Failed
		all.FirstError = cmp.Or(all.FirstError, run.FirstError)
		all.Wire.Add(run.Wire)
		if run.Rate > 0 {
			seconds += float64(len(run.Latencies)) / run.Rate
		}
		if run.FirstResult > 0 {
			all.FirstResult += run.FirstResult
			started++
		}
	}
	all.Latencies = load.NewLatencies(all.Latencies)
	all.FirstResult /= max(started, 1)
	if seconds > 0 {
		all.Rate = float64(len(all.Latencies)) / seconds
	}
	return all
}

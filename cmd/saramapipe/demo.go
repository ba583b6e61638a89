package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
	"github.com/saramapipe/saramapipe/internal/load"
	"github.com/saramapipe/saramapipe/internal/load/trial"
)

// demo sends the same stream through each contender in turn.
type demo struct {
	trial      trial.Trial
	contenders []contender
}

type contender struct {
	name        string
	newProducer trial.Constructor
}

func contenders() []contender {
	return []contender{
		{"sarama", sarama.NewAsyncProducer},
		{"saramapipe", saramapipe.Config{Enable: true}.NewAsyncProducer},
	}
}

func newDemo() demo {
	return demo{
		trial: trial.Trial{
			RoundTrip:  70 * time.Millisecond,
			Partitions: 12,
			Stream:     load.Stream{Rate: 5000, Size: 200, WarmUp: 1500 * time.Millisecond, Duration: 4 * time.Second},
		},
		contenders: contenders(),
	}
}

func (d *demo) configure(args []string, help io.Writer) error {
	flags := flag.NewFlagSet("demo", flag.ContinueOnError)
	streamFlags(flags, &d.trial.Stream)
	flags.DurationVar(&d.trial.RoundTrip, "rtt", d.trial.RoundTrip, "the link's round trip")
	partitions := flags.Int("partitions", int(d.trial.Partitions), "partitions in the topic")
	switch err := parseFlags(flags, args, help); {
	case err != nil:
		return err
	case d.trial.RoundTrip < time.Millisecond || d.trial.RoundTrip > 2*time.Second:
		return errors.New("--rtt must be from 1ms to 2s")
	case *partitions < 1 || *partitions > 10_000:
		return errors.New("--partitions must be from 1 to 10000")
	case recordsIn(d.trial.Stream)*float64(d.trial.Stream.Size) > 1e9:
		return errors.New("the embedded broker keeps its log in memory: keep --rate x --size x --duration under 1 GB")
	}
	d.trial.Partitions = int32(*partitions)
	return checkStream(d.trial.Stream)
}

func (d demo) run(ctx context.Context, out io.Writer) (err error) {
	if d.trial.Cluster, err = kafkatest.StartEmbedded(1); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.trial.Cluster.Close()) }()

	_, _ = fmt.Fprintf(out, "An embedded broker behind a link with a %d ms round trip.\n"+
		"%d partitions, %d records/s of %d bytes, acks=all; the same sarama.Config for both.\n\n",
		d.trial.RoundTrip.Milliseconds(), d.trial.Partitions, d.trial.Stream.Rate, d.trial.Stream.Size)

	var outcomes []trial.Outcome
	var faults []error
	for _, c := range d.contenders {
		_, _ = fmt.Fprintf(out, "Sending through %s...\n", c.name)
		outcome, err := d.trial.Run(ctx, c.newProducer)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		outcomes = append(outcomes, outcome)
		if err := outcome.Err(); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", c.name, err))
		}
	}
	return errors.Join(append(faults, d.printTable(out, outcomes))...)
}

func (d demo) printTable(out io.Writer, outcomes []trial.Outcome) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	row := func(label string, cell func(i int, o trial.Outcome) string) {
		_, _ = fmt.Fprintf(table, "%-18s\t", label)
		for i, outcome := range outcomes {
			_, _ = fmt.Fprintf(table, "%s\t", cell(i, outcome))
		}
		_, _ = fmt.Fprintln(table)
	}
	figures := func(label, format string, figure func(trial.Outcome) float64) {
		row(label, func(_ int, o trial.Outcome) string { return fmt.Sprintf(format, figure(o)) })
	}

	_, _ = fmt.Fprintln(table)
	row("", func(i int, _ trial.Outcome) string { return d.contenders[i].name })
	figures("p50 latency", "%.1f ms", func(o trial.Outcome) float64 { return o.Latencies.Percentile(50).Seconds() * 1000 })
	figures("p99 latency", "%.1f ms", func(o trial.Outcome) float64 { return o.Latencies.Percentile(99).Seconds() * 1000 })
	figures("max latency", "%.1f ms", func(o trial.Outcome) float64 { return o.Latencies.Percentile(100).Seconds() * 1000 })
	figures("p99 in round trips", "%.2f", func(o trial.Outcome) float64 {
		return o.Latencies.Percentile(99).Seconds() / d.trial.RoundTrip.Seconds()
	})
	figures("records/s", "%.0f", func(o trial.Outcome) float64 { return o.Rate })
	figures("Produce requests/s", "%.0f", func(o trial.Outcome) float64 { return o.RequestRate })
	figures("records audited", "%.0f", func(o trial.Outcome) float64 { return float64(o.Audit.Records) })
	row("audit of the log", func(_ int, o trial.Outcome) string {
		if o.Err() != nil {
			return "FAILED"
		}
		return "passed"
	})
	return table.Flush()
}

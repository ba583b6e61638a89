package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
)

// demo sends the same stream through sarama and then through saramapipe.
type demo struct {
	experiment    experiment.Experiment
	link, records string // their descriptions
	contenders    []contender
}

func newDemo(args []string, help io.Writer) (*demo, error) {
	d := &demo{experiment: experiment.Experiment{Stream: load.Stream{Rate: 5000, Size: 200, WarmUp: 1500 * time.Millisecond, Duration: 4 * time.Second}}}
	flags := flag.NewFlagSet("demo", flag.ContinueOnError)
	streamFlags(flags, &d.experiment.Stream)
	records := newRecordFlags(flags)
	link := newLinkFlags(flags)
	partitions := flags.Int("partitions", 12, "partitions in the topic")
	codec := flags.String("compression", "none", compressionHelp)
	preference := flags.String("prefer", "Balanced", "saramapipe's preference: Balanced, LowLatency or LowCost")
	if err := parseFlags(flags, args, help); err != nil {
		return nil, err
	}
	*codec = strings.ToLower(*codec)
	prefer, err := parsePreferences(*preference)
	switch {
	case err != nil || len(prefer) > 1:
		return nil, errors.New("--prefer must be Balanced, LowLatency or LowCost")
	case *partitions < 1 || *partitions > 10_000:
		return nil, errors.New("--partitions must be from 1 to 10000")
	case d.experiment.Codec.UnmarshalText([]byte(*codec)) != nil:
		return nil, errors.New("--compression must be none, gzip, snappy, lz4 or zstd")
	}
	if err := checkStream(d.experiment.Stream); err != nil {
		return nil, err
	}
	profile, err := link.profile()
	if err != nil {
		return nil, err
	}
	d.experiment.Link, d.link = profile.Conditions, describeLink(profile)
	sample, err := records.sample(d.experiment.Stream, *codec)
	if err != nil {
		return nil, err
	}
	if recordsIn(d.experiment.Stream)*float64(sample.Size) > 1e9 {
		return nil, errors.New("the embedded broker keeps its log in memory: keep --rate x --size x --duration under 1 GB")
	}
	d.experiment.Partitions, d.experiment.Stream.Size, d.experiment.Records, d.records = int32(*partitions), sample.Size, sample.Source, sample.Description
	for _, setup := range setups(prefer, false, false) {
		d.contenders = append(d.contenders, newContender(setup, report.Tuning{}, report.Sending{}))
	}
	return d, nil
}

func (d *demo) run(ctx context.Context, out io.Writer) error {
	_, _ = fmt.Fprintf(out, "An embedded broker behind a link with %s.\n"+
		"%d partitions, %d records/s of %d bytes: %s.\nacks=all, compression %s; the same sarama.Config for both.\n\n",
		d.link, d.experiment.Partitions, d.experiment.Stream.Rate, d.experiment.Stream.Size, d.records, d.experiment.Codec)

	var measurements []report.Measurement
	var faults []error
	audited := map[report.Setup]int{}
	for _, c := range d.contenders {
		_, _ = fmt.Fprintf(out, "Sending through %s...\n", c.Label())
		outcome, err := d.experiment.Run(ctx, c.newProducer)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		m := report.NewMeasurement(c.Setup, outcome)
		m.Audited(outcome.Err())
		measurements, audited[c.Setup] = append(measurements, m), outcome.Audit.Records
		if err := outcome.Err(); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", c.Name, err))
		}
	}
	return errors.Join(append(faults, d.print(out, measurements, audited))...)
}

func (d *demo) print(out io.Writer, measurements []report.Measurement, audited map[report.Setup]int) error {
	table := report.NewTable(measurements)
	table.AddFigure("p50 latency", "%.1f ms", func(m report.Measurement) float64 { return m.P50 })
	table.AddFigure("p99 latency", "%.1f ms", func(m report.Measurement) float64 { return m.P99 })
	table.AddFigure("max latency", "%.1f ms", func(m report.Measurement) float64 { return m.Max })
	if !d.experiment.Link.Varies() {
		table.AddFigure("p99 in round trips", "%.2f", func(m report.Measurement) float64 { return m.P99 / report.Milliseconds(d.experiment.Link.RoundTrip) })
	}
	table.AddFigure("records/s", "%.0f", func(m report.Measurement) float64 { return m.Rate })
	table.AddCost()
	table.Add("records audited", func(m report.Measurement) string { return fmt.Sprint(audited[m.Setup]) })
	table.Add("audit of the log", func(m report.Measurement) string { return m.Audit })
	_, _ = fmt.Fprintln(out)
	if err := table.Write(out); err != nil {
		return err
	}
	if d.experiment.Link.Varies() {
		least := d.experiment.Stream.Through(d.experiment.Link.Least)
		_, _ = fmt.Fprintf(out, "\nBoth met the same delays. Those alone come to a p50 of %.1f ms and a p99 of %.1f ms.\n",
			report.Milliseconds(least.Percentile(50)), report.Milliseconds(least.Percentile(99)))
	}
	_, err := fmt.Fprintf(out, "\nsaramapipe has its price. %s\n--compression and --prefer change that.\n", measurements[1].CostAgainst(measurements[0]))
	return err
}

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/sample"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/security"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
)

// overtime is how long a producer that is behind is still offered records.
const overtime = 5 * time.Second

// comparison sends one stream through each contender to the user's cluster.
type comparison struct {
	brokers         []string
	topic, clientID string
	transactionalID string
	version         sarama.KafkaVersion
	security        security.Security
	settings        report.Settings
	stream          load.Stream
	sample          sample.Sample
	prefer          []string
	sticky          bool
	verify, json    bool
	htmlPath        string
}

// entry is a contender with the results of its runs.
type entry struct {
	contender
	runs   []experiment.Outcome
	limits limitSamples
	ledger *audit.Ledger // nil without --verify
	err    error         // of a run that could not be held
	// trouble is what Stats said of a failing partition after the latest run.
	trouble error
}

func (c *comparison) run(ctx context.Context, stdout, stderr io.Writer) error {
	if err := c.security.RenewToken(ctx); err != nil {
		return failure{exitUsage, err}
	}
	r := report.Report{
		Date: time.Now().UTC().Truncate(time.Second), Versions: versions(),
		Topic: c.topic, Rate: c.stream.Rate, Size: c.stream.Size, Settings: c.settings,
	}
	err := c.survey(ctx, &r)
	if err != nil {
		return err
	}
	if c.verify && r.ReadAccess == report.ReadDenied {
		return failure{exitDenied, fmt.Errorf("--verify needs READ on topic %q, which this login lacks", c.topic)}
	}
	for _, line := range c.settings.UnusedLines() {
		_, _ = fmt.Fprintln(stderr, line)
	}
	if c.htmlPath != "" { // A bad path should not cost a whole run, nor a killed run the earlier page.
		page, err := os.OpenFile(c.htmlPath, os.O_WRONLY|os.O_CREATE, 0o666)
		if err != nil {
			return failure{exitUsage, err}
		}
		defer func() { _ = page.Close() }()
	}

	entries := c.entries(r.Leaders)
	passes := plan(len(entries), c.stream)
	c.announce(passes, stderr)
	c.send(ctx, entries, passes, stderr)
	measurements, fault := c.results(ctx, entries, stderr)
	judged := min(len(measurements), 2)
	r.Producers, r.Alternatives = measurements[:judged], measurements[judged:]
	r.Interrupted = ctx.Err() != nil
	r.Conclude(fault != nil)

	faults := []error{fault}
	if c.json {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		faults = append(faults, encoder.Encode(r))
	} else {
		faults = append(faults, r.WriteText(stdout))
	}
	if c.htmlPath != "" {
		faults = append(faults, writePage(c.htmlPath, r))
	}
	return errors.Join(append(faults, ctx.Err())...)
}

func writePage(path string, r report.Report) error {
	var page bytes.Buffer
	if err := r.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o666)
}

func (c *comparison) entries(leaders []report.Leader) (entries []*entry) {
	severalPartitions := len(leaders) > 1 || leaders[0].Partitions > 1
	for _, setup := range setups(c.prefer, c.sticky && severalPartitions && !c.sample.Keyed(), c.settings.LingerMS > 0) {
		e := &entry{contender: newContender(setup, c.settings.Tuning, c.settings.Sending)}
		if c.verify {
			e.ledger = audit.NewLedger()
		}
		entries = append(entries, e)
	}
	return entries
}

func (c *comparison) announce(passes []pass, stderr io.Writer) {
	var records float64
	var length time.Duration
	for _, p := range passes {
		records += float64(len(p.contenders)) * recordsIn(p.stream)
		length += time.Duration(len(p.contenders)) * p.stream.Length()
	}
	_, _ = fmt.Fprintf(stderr, "Writing %.0f test records (%.1f MB) to topic %q on %s, and to no other topic, for about %v. Ctrl-C stops.\n",
		records, records*float64(c.stream.Size)/1e6, c.topic, strings.Join(c.brokers, ","), length.Round(time.Second))
}

// send holds the runs. A measured pass with a failure is the last, since it rules out a verdict.
func (c *comparison) send(ctx context.Context, entries []*entry, passes []pass, stderr io.Writer) {
	for _, p := range passes {
		failed := false
		for _, i := range p.contenders {
			if ctx.Err() != nil {
				return
			}
			e, doing := entries[i], "Sending"
			if !p.measured {
				e, doing = &entry{contender: e.contender}, "Warming the brokers up"
			}
			_, _ = fmt.Fprintf(stderr, "%s through %s...\n", doing, e.Label())
			outcome, err := c.measure(ctx, e, p.stream, stderr)
			e.runs = append(e.runs, outcome)
			if ctx.Err() == nil { // The caller reports an interruption.
				e.err = err
			}
			failed = failed || err != nil || outcome.Failed > 0
		}
		if failed && p.measured {
			return
		}
	}
}

// measure returns what it has measured even with an error.
func (c *comparison) measure(ctx context.Context, e *entry, stream load.Stream, stderr io.Writer) (experiment.Outcome, error) {
	// Here, so that no producer's first result waits for a token.
	if err := c.security.RenewToken(ctx); err != nil {
		return experiment.Outcome{}, err
	}
	cfg, err := c.saramaConfig()
	if err != nil {
		return experiment.Outcome{}, err
	}
	watcher := newWatcher(stream, &e.limits, terminalOrDiscard(stderr))
	defer watcher.stop()
	var pipelined saramapipe.Pipelined
	watched := func(brokers []string, cfg *sarama.Config) (experiment.Producer, error) {
		producer, err := e.newProducer(brokers, cfg)
		if err == nil {
			pipelined = asPipelined(producer)
			watcher.start(pipelined)
		}
		return producer, err
	}
	outcome, err := experiment.Measure(ctx, watched, c.brokers, cfg, experiment.Job{
		Topic: c.topic, Stream: stream, Next: c.sample.Source(), Ledger: e.ledger, OnSuccess: watcher.succeeded, Overtime: overtime,
	})
	if pipelined != nil && outcome.Failed > 0 {
		e.trouble = firstTrouble(pipelined.Stats())
	}
	return outcome, err
}

// firstTrouble has the broker's own message, which a record's error lacks.
func firstTrouble(stats saramapipe.Stats) error {
	for _, p := range stats.Troubled {
		if p.Err != nil {
			return fmt.Errorf("partition %d: %s", p.Partition, p.Reason)
		}
	}
	return nil
}

// results returns the measurements of the contenders that have run, and what went wrong.
func (c *comparison) results(ctx context.Context, entries []*entry, stderr io.Writer) ([]report.Measurement, error) {
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.runs == nil })
	var audits []audit.Report
	var faults []error
	if c.verify && ctx.Err() == nil {
		_, _ = fmt.Fprintln(stderr, "Reading the topic back...")
		var err error
		audits, err = c.audit(ctx, entries)
		faults = append(faults, err)
	}
	measurements := []report.Measurement{}
	for i, e := range entries {
		m := report.NewMeasurement(e.Setup, e.runs...)
		outcome := e.runs[len(e.runs)-1] // A run with failures is the last.
		m.Limits = e.limits.prevailing()
		if audits != nil && e.err == nil {
			outcome.Audit = audits[i]
			m.Audited(outcome.Audit.Err())
		}
		measurements = append(measurements, m)
		if err := errors.Join(e.err, outcome.Err(), e.trouble); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", e.Label(), err))
		}
	}
	fault := errors.Join(faults...)
	// Without WRITE on any topic, an idempotent producer is refused its ID, and by the cluster.
	if errors.Is(fault, sarama.ErrTopicAuthorizationFailed) || errors.Is(fault, sarama.ErrClusterAuthorizationFailed) {
		fault = failure{exitDenied, fmt.Errorf("not authorized to write to topic %q:\n%w", c.topic, fault)}
	}
	return measurements, fault
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/load"
	"github.com/saramapipe/saramapipe/internal/load/trial"
)

// overtime is how long a producer that is behind is still offered records.
const overtime = 5 * time.Second

// comparison sends one stream through each contender to the user's cluster.
type comparison struct {
	brokers      []string
	topic        string
	security     security
	properties   properties
	stream       load.Stream
	verify, json bool
	htmlPath     string
}

func (c *comparison) run(ctx context.Context, stdout, stderr io.Writer) error {
	leaders, err := c.survey(ctx)
	if err != nil {
		return err
	}
	var page *os.File
	if c.htmlPath != "" { // a bad path should not cost a whole run
		if page, err = os.Create(c.htmlPath); err != nil {
			return failure{exitUsage, err}
		}
	}
	total := 2 * recordsIn(c.stream)
	_, _ = fmt.Fprintf(stderr, "Writing %.0f test records (%.1f MB) to topic %q on %s, and to no other topic. Ctrl-C stops.\n",
		total, total*float64(c.stream.Size)/1e6, c.topic, strings.Join(c.brokers, ","))

	r := report{Topic: c.topic, Rate: c.stream.Rate, Size: c.stream.Size, Leaders: leaders}
	var faults []error
	for _, contender := range contenders() {
		if ctx.Err() != nil {
			break
		}
		m, err := c.measure(ctx, contender, stderr)
		r.Producers = append(r.Producers, m)
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", contender.name, err))
		}
	}
	r.Interrupted = ctx.Err() != nil
	r.Verdict, r.Explanation = r.judge(len(faults) > 0)
	r.Limits = r.limits()

	if c.json {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		faults = append(faults, encoder.Encode(r))
	} else {
		faults = append(faults, r.writeText(stdout))
	}
	if page != nil {
		faults = append(faults, r.writeHTML(page), page.Close())
	}
	return errors.Join(append(faults, ctx.Err())...)
}

// measure returns what it has measured even with an error.
func (c *comparison) measure(ctx context.Context, contender contender, stderr io.Writer) (measurement, error) {
	cfg, err := c.saramaConfig()
	if err != nil {
		return measurement{Name: contender.name}, err
	}
	producer, err := contender.newProducer(c.brokers, cfg)
	if err != nil {
		return measurement{Name: contender.name}, err
	}
	_, _ = fmt.Fprintf(stderr, "Sending through %s...\n", contender.name)
	sending, cancel := context.WithTimeout(ctx, c.stream.WarmUp+c.stream.Duration+overtime)
	defer cancel()
	ledger := audit.NewLedger()
	watcher := watch(producer, c.stream, terminalOrDiscard(stderr))
	result, err := trial.Send(sending, producer, c.topic, c.stream, ledger, watcher.succeeded)
	m := newMeasurement(contender.name, result, watcher.finish())
	switch {
	case err != nil && !errors.Is(err, sending.Err()):
		return m, err
	case ctx.Err() != nil:
		return m, nil // The caller reports the interruption
	}
	m.Rate = result.Rate
	outcome := trial.Outcome{Result: result}
	if c.verify {
		_, _ = fmt.Fprintln(stderr, "Reading the topic back...")
		outcome.Audit, err = ledger.Verify(ctx, c.brokers, audit.Options{AllowForeign: true}, c.security.readerOptions()...)
		if err != nil {
			return m, err
		}
		m.Audit = "passed"
		if outcome.Audit.Err() != nil {
			m.Audit = "FAILED"
		}
	}
	return m, outcome.Err()
}

func terminalOrDiscard(out io.Writer) io.Writer {
	if file, ok := out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return out
		}
	}
	return io.Discard
}

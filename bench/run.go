package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/link"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
	"github.com/saramapipe/saramapipe/bench/internal/report"
)

const (
	// isolatedVariable is set in the copy of this program that runs in a network
	// namespace, where nothing can be downloaded.
	isolatedVariable = "SARAMAPIPE_BENCH_ISOLATED"
	// noPacketLink is that copy's exit code if it may not set the link up.
	noPacketLink = 3
)

// lab holds what outlasts a row.
type lab struct {
	options
	workers *workers
	packets *link.Packets // nil if there is no such link
	kafka   *kafka        // the cluster that runs at present, if any
}

func run(ctx context.Context, rows []plan.Row, o options) (err error) {
	l := &lab{options: o, workers: &workers{kafkaVersion: o.kafkaVersion}}
	if os.Getenv(isolatedVariable) != "" {
		if l.packets, err = link.NewPackets(); err != nil {
			fmt.Fprintln(os.Stderr, "No packet link:", err)
			os.Exit(noPacketLink)
		}
		defer l.packets.Close()
		return l.measureAll(ctx, rows)
	}

	if _, err := report.Load(o.savesTo()); err != nil {
		return err
	}
	fmt.Printf("Rows: %d. This takes about %v once the workers are built.\n", len(rows), estimate(rows, o).Round(time.Second))
	if err := prepare(ctx, rows, o); err != nil {
		return err
	}
	if o.brokers == "" && slices.ContainsFunc(rows, usesPackets) {
		if ran, err := runIsolated(ctx); ran {
			return err
		}
	}
	return l.measureAll(ctx, rows)
}

// prepare builds and fetches all that the rows need.
func prepare(ctx context.Context, rows []plan.Row, o options) error {
	if err := (&workers{kafkaVersion: o.kafkaVersion}).build(ctx, rows); err != nil {
		return err
	}
	if usesBaseline(rows) {
		if err := buildBaseline(ctx, cmp.Or(o.baseline, plan.Release), rows); err != nil && o.baseline != "" {
			return fmt.Errorf("-baseline %s: %w", o.baseline, err)
		} else if err != nil { // without git's history, the other clients can still run
			fmt.Fprintf(os.Stderr, "No baseline %s: %v\n", plan.Release, err)
			_ = os.Remove(binary(baselineWorker))
		}
	}
	return nil
}

func usesBaseline(rows []plan.Row) bool {
	return slices.ContainsFunc(rows, func(row plan.Row) bool { _, ok := row.Baseline(); return ok })
}

func usesPackets(row plan.Row) bool { return row.Path == plan.Packets }

// runIsolated runs this program again in a network namespace, if that is permitted.
func runIsolated(ctx context.Context) (ran bool, err error) {
	self, err := os.Executable()
	if err != nil {
		return true, err
	}
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	if err = link.Isolate(cmd); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "No network namespace:", err)
		return false, nil
	}
	if err = cmd.Wait(); err != nil {
		err = fmt.Errorf("the run in the network namespace: %w", err)
	}
	return cmd.ProcessState.ExitCode() != noPacketLink, err
}

func estimate(rows []plan.Row, o options) time.Duration {
	var sum time.Duration
	started := map[plan.Broker]bool{}
	for _, row := range rows {
		sum += row.Estimate()
		if !started[row.Broker] && row.Broker != plan.Sink && o.brokers == "" {
			started[row.Broker] = true
			sum += setups[row.Broker].start + o.warmUpOf(row.Broker)
		}
	}
	if uses(rows, job.Java) {
		sum += 3 * jvmWarmUp
	}
	return sum
}

func (l *lab) measureAll(ctx context.Context, rows []plan.Row) (err error) {
	defer func() { err = errors.Join(err, l.stopKafka()) }()
	defer l.workers.close()
	start, machine, versions, revision := time.Now(), describeMachine(), describeVersions(l.kafkaVersion), describeRevision(ctx)
	all := plan.Selection{Rows: l.Rows, Baseline: l.Baseline}.Apply(plan.Rows())
	var troubled []string
	for i, planned := range rows {
		fmt.Fprintf(os.Stderr, "[%v] row %d of %d: %s\n", time.Since(start).Round(time.Second), i+1, len(rows), planned.Name)
		row, err := l.measure(ctx, planned, rows[i:])
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil || slices.ContainsFunc(row.Series, func(s report.Series) bool { return s.Failure != "" }) {
			troubled = append(troubled, planned.Name)
		}
		if err != nil {
			row = report.Row{Skipped: err.Error()}
			if err := l.stopKafka(); err != nil { // the next row gets a new one
				return err
			}
		}
		row.Date, row.Machine, row.Versions, row.Revision = start.Format(time.DateOnly), machine, versions, revision
		// A verdict is judged against the whole row, so that it names the peers left out.
		whole := all[slices.IndexFunc(all, func(r plan.Row) bool { return r.Name == planned.Name })]
		fmt.Printf("\n%s\n%s\n", report.Section(whole, row), report.Verdicts(whole, row))
		if file := l.savesTo(); file != "" {
			if err := report.Save(file, planned.Name, row); err != nil {
				return err
			}
		}
	}
	fmt.Printf("Done in %v. Results saved to: %s\n", time.Since(start).Round(time.Second), cmp.Or(l.savesTo(), "no file; see -results"))
	if len(troubled) > 0 {
		return fmt.Errorf("a client or broker failed in %v", troubled)
	}
	return nil
}

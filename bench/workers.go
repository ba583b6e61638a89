package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
	"github.com/saramapipe/saramapipe/bench/internal/sink"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// jvmWarmUp is the length of each of the two loads that warm the Java worker.
const jvmWarmUp = 5 * time.Second

// separateWorkers are modules of their own: one needs cgo, and the other another version of sarama.
var separateWorkers = map[job.Library]string{job.Librdkafka: "librdkafka", job.OldSarama: "oldsarama"}

// workers starts the clients' processes: a new one for each run, but one JVM for all.
type workers struct {
	kafkaVersion string
	jvm          *process
}

func uses(rows []plan.Row, library job.Library) bool {
	return slices.ContainsFunc(rows, func(row plan.Row) bool {
		return slices.ContainsFunc(row.Clients, func(c plan.Client) bool { return c.Library == library })
	})
}

func binary(worker string) string { return filepath.Join("..", ".bin", "bench-"+worker) }

// build also fetches what the rows need. Without a separate worker, the rest can still run.
func (w *workers) build(ctx context.Context, rows []plan.Row) error {
	if err := compile(ctx, "golang"); err != nil {
		return err
	}
	for library, worker := range separateWorkers {
		if !uses(rows, library) {
			continue
		}
		if err := compile(ctx, worker); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	if slices.ContainsFunc(rows, func(row plan.Row) bool { return row.Broker != plan.Sink }) {
		_, _, err := kafkatest.Java(ctx, w.kafkaVersion)
		return err
	}
	return nil
}

func compile(ctx context.Context, worker string) error {
	if _, err := os.Stat("workers"); err != nil {
		return fmt.Errorf("run the benchmark in its own directory: %w", err)
	}
	// The separate workers' modules follow the versions of this one without a change of their own.
	return build(ctx, filepath.Join("workers", worker), worker, "-mod=mod")
}

func build(ctx context.Context, dir, worker, modFlag string) error {
	if _, err := os.Stat(dir); err != nil {
		return fmt.Errorf("find the %s worker: %w", worker, err)
	}
	target, err := filepath.Abs(binary(worker))
	if err != nil {
		return err
	}
	output, err := exec.CommandContext(ctx, "go", "-C", dir, "build", modFlag, "-buildvcs=false", "-o", target, ".").CombinedOutput()
	if err != nil {
		_ = os.Remove(target) // an older build must not stand in
		return fmt.Errorf("build the %s worker: %w\n%s", worker, err, output)
	}
	return nil
}

// do runs a job, and calls started as its load begins. Any failure is the outcome's Error.
func (w *workers) do(ctx context.Context, j job.Job, started func()) job.Outcome {
	var outcome job.Outcome
	var err error
	switch {
	case j.Baseline:
		outcome, err = doInNewProcess(ctx, binary(baselineWorker), j, started)
	case j.Library == job.Java:
		outcome, err = w.doInJVM(ctx, j, started)
	default:
		outcome, err = doInNewProcess(ctx, binary(cmp.Or(separateWorkers[j.Library], "golang")), j, started)
	}
	if err != nil {
		return job.Outcome{Error: err.Error()}
	}
	return outcome
}

func doInNewProcess(ctx context.Context, program string, j job.Job, started func()) (job.Outcome, error) {
	p, err := startProcess(program)
	if err != nil {
		return job.Outcome{}, err
	}
	defer p.kill()
	return p.do(ctx, j, started)
}

func (w *workers) doInJVM(ctx context.Context, j job.Job, started func()) (outcome job.Outcome, err error) {
	if j.Content != job.Noise {
		j.Given = j.Records()
	}
	if err = w.ensureJVM(ctx); err == nil {
		outcome, err = w.jvm.do(ctx, j, started)
	}
	if err != nil {
		w.close()
	}
	return outcome, err
}

// ensureJVM starts and warms the Java worker, unless it runs.
func (w *workers) ensureJVM(ctx context.Context) (err error) {
	if w.jvm != nil {
		return nil
	}
	defer func() {
		if err != nil {
			w.close()
		}
	}()
	java, classPath, err := kafkatest.Java(ctx, w.kafkaVersion)
	if err != nil {
		return err
	}
	flood := job.Load{Partitions: 12, Size: 200, Phases: []time.Duration{jvmWarmUp}}
	paced := flood
	paced.Rate = 10_000
	w.jvm, err = startProcess(java, "-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:+AlwaysPreTouch", "-XX:-UsePerfData",
		"-Dorg.apache.logging.log4j.level=OFF", "-cp", classPath, filepath.Join("workers", "java", "Worker.java"),
		fmt.Sprint(job.BatchBytes), fmt.Sprint(flood.Backlog()), fmt.Sprint(int64(paced.DrainTimeout())), fmt.Sprint(int64(flood.DrainTimeout())))
	if err != nil {
		return err
	}

	fmt.Fprintln(os.Stderr, "  warming the Java client for", 2*jvmWarmUp)
	cluster, err := sink.Start(flood, 1)
	if err != nil {
		return err
	}
	defer cluster.Close()
	for _, load := range []job.Load{flood, paced} {
		if _, err := w.jvm.do(ctx, job.Job{Load: load, Brokers: cluster.Seeds(), Topic: sink.Topic}, func() {}); err != nil {
			return errors.Join(errors.New("in its warm-up"), err)
		}
	}
	return nil
}

func (w *workers) close() {
	if w.jvm != nil {
		w.jvm.kill()
		w.jvm = nil
	}
}

// Command bench compares saramapipe's latency with sarama's best, on one real
// Kafka node behind a 70 ms link. It exits with 1 if a target is missed or a
// log fails its audit.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/saramapipe/saramapipe/internal/kafkatest"
	"github.com/saramapipe/saramapipe/internal/load"
)

const (
	roundTrip  = 70 * time.Millisecond
	partitions = 12
	rate       = 5000
	recordSize = 200
	// runWarmUp lets a new producer connect and find its pace.
	runWarmUp = 2 * time.Second
)

type settings struct {
	length       time.Duration
	runs         int
	brokerWarmUp time.Duration
	kafkaVersion string
}

func main() {
	var s settings
	flag.DurationVar(&s.length, "length", 4*time.Second, "measured length of each run")
	flag.IntVar(&s.runs, "runs", 3, "runs of each contender")
	flag.DurationVar(&s.brokerWarmUp, "warm-up", 20*time.Second, "load before the first run, for the broker's JIT compiler")
	flag.StringVar(&s.kafkaVersion, "kafka", kafkatest.DefaultVersion, "version of Apache Kafka")
	flag.Parse()
	if flag.NArg() > 0 || s.length <= 0 || s.runs <= 0 || s.brokerWarmUp <= 0 {
		fmt.Fprintln(os.Stderr, "bench takes no arguments, and -length, -runs and -warm-up must be positive")
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	if err := run(ctx, s); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings) (err error) {
	fmt.Printf("Apache Kafka %s, one node; %v round trip; %d partitions; %d records/s of %d bytes; acks=all\n",
		s.kafkaVersion, roundTrip, partitions, rate, recordSize)
	fmt.Printf("%d runs of %v each, after %v unmeasured; %s on %s/%s, %d CPUs\n",
		s.runs, s.length, runWarmUp, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())

	cluster, err := kafkatest.StartReal(ctx, kafkatest.RealOptions{Version: s.kafkaVersion, FullJIT: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	if err := warmBroker(ctx, cluster, s.brokerWarmUp); err != nil {
		return fmt.Errorf("warm the broker up: %w", err)
	}

	trial := load.Trial{
		Cluster: cluster, RoundTrip: roundTrip, Partitions: partitions,
		Stream: load.Stream{Rate: rate, Size: recordSize, WarmUp: runWarmUp, Duration: s.length},
	}
	all, err := measure(ctx, trial, s.runs)
	if err != nil {
		return err
	}
	return report(os.Stdout, all[0], all[1:])
}

// warmBroker sends with no delay, since the JIT compiler counts requests. It
// does so in several runs, to warm the creating, reading and deleting of topics
// too, and through both libraries, which use different protocol versions.
func warmBroker(ctx context.Context, cluster *kafkatest.Cluster, length time.Duration) error {
	turns := []contender{pipelined, saramaSettings[0], pipelined, saramaSettings[0]}
	trial := load.Trial{
		Cluster: cluster, Partitions: partitions,
		Stream: load.Stream{Rate: rate, Size: recordSize, Duration: length / time.Duration(len(turns))},
	}
	for _, c := range turns {
		if _, err := c.run(ctx, trial); err != nil {
			return err
		}
	}
	return nil
}

// measure returns saramapipe's series and then sarama's. The contenders take
// turns, each round starting further along, so that drift favours none.
func measure(ctx context.Context, trial load.Trial, runs int) ([]series, error) {
	contenders := append([]contender{pipelined}, saramaSettings...)
	all := make([]series, len(contenders))
	for round := range runs {
		for turn := range contenders {
			i := (turn + round*len(contenders)/runs) % len(contenders)
			runtime.GC() // not this contender's garbage
			outcome, err := contenders[i].run(ctx, trial)
			if err != nil {
				return nil, err
			}
			all[i] = series{name: contenders[i].name, runs: append(all[i].runs, outcome)}
			fmt.Fprintf(os.Stderr, "run %d/%d: p99 %6.1f ms  %s\n", round+1, runs, p99(outcome), contenders[i].name)
		}
	}
	return all, nil
}

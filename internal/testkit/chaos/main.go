// Command chaos produces to three real Kafka nodes over a delayed link while it
// breaks nodes, replication and connections and has brokers forget their producers,
// and then audits the log. Two users write to the same partitions: one may read them,
// and one may not. Beside each one's stream runs a backlog on one partition, which has
// to meet the faults with uploads.
//
// It exits with 1 if a result was false or missing, a record was reordered, or a
// request was denied. So it does if a record failed or was duplicated, unless
// [audit.Limits] allow that.
//
// The defaults take about 12 minutes on two cores. For a short run that still
// has every kind of fault:
//
//	go run ./internal/testkit/chaos -records 300000 -faults 15
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

type settings struct {
	records      int
	faults       int
	seed         uint64
	client       string
	kafkaVersion string
}

func (s settings) validate() error {
	if s.records <= 0 || s.faults < 0 {
		return errors.New("-records must be positive, and -faults not negative")
	}
	if clients[s.client] == nil {
		return fmt.Errorf("there is no client %q", s.client)
	}
	return nil
}

func main() {
	var s settings
	flag.IntVar(&s.records, "records", 5_000_000, "least number of records")
	flag.IntVar(&s.faults, "faults", 200, "least number of faults; every kind occurs in any case")
	flag.Uint64Var(&s.seed, "seed", 0, "fixes the faults' order and lengths, though not the cluster's timing (default random)")
	flag.StringVar(&s.client, "client", "saramapipe", "saramapipe, sarama or franz-go")
	flag.StringVar(&s.kafkaVersion, "kafka", kafkatest.DefaultVersion, "version of Apache Kafka")
	flag.Parse()
	err := s.validate()
	if flag.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		flag.Usage()
		os.Exit(2)
	}
	if s.seed == 0 {
		s.seed = 1 + rand.Uint64N(1_000_000)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	fmt.Printf("%s against Apache Kafka %s: 3 nodes, replication 3, 2 in sync, %v round trip, seed %d\n",
		s.client, s.kafkaVersion, roundTrip, s.seed)
	result, err := run(ctx, s)
	if ctx.Err() != nil {
		fmt.Fprintln(os.Stderr, "chaos: interrupted")
		os.Exit(130)
	}
	if err == nil {
		fmt.Print(result)
		err = result.err()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

// Package harness is what the integration suites share: the choice of broker,
// and a fixture that audits the log when its test ends.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

var (
	kafkaKind    = flag.String("kafka", "embedded", "embedded, or real: Apache Kafka")
	kafkaVersion = flag.String("kafka-version", kafkatest.DefaultVersion, "the release of Apache Kafka that -kafka=real starts")
)

// RealKafka reports whether the suite runs with -kafka=real.
func RealKafka() bool { return *kafkaKind == "real" }

// KafkaVersion is the value of -kafka-version.
func KafkaVersion() string { return *kafkaVersion }

// Main is the body of a TestMain. It runs the tests between setUp and tearDown,
// and fails the suite if either does.
func Main(m *testing.M, setUp, tearDown func() error) {
	// The tests mostly wait, so the number of cores is too low a default.
	_ = flag.Set("test.parallel", "8")
	flag.Parse()

	var err error
	if *kafkaKind != "embedded" && !RealKafka() {
		err = fmt.Errorf("-kafka is embedded or real, not %q", *kafkaKind)
	} else if err = setUp(); err == nil {
		m.Run() // The testing package exits with its result.
		err = tearDown()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// StartCluster starts the kind of cluster that -kafka names. An embedded one
// always has three brokers, since they cost nothing.
func StartCluster(realNodes int) (*kafkatest.Cluster, error) {
	if !RealKafka() {
		return kafkatest.StartEmbedded(3)
	}
	return kafkatest.StartReal(context.Background(), kafkatest.RealOptions{Version: KafkaVersion(), Nodes: realNodes})
}

// FindLeaks reports the goroutines that are left. It outlasts sarama's client,
// which sleeps between retries even when closed.
func FindLeaks() error {
	metricsTicker := goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick")
	for deadline := time.Now().Add(10 * time.Second); ; {
		if err := goleak.Find(metricsTicker); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// NeedsKafka is for what the embedded broker lacks, or does differently.
func NeedsKafka(t *testing.T) {
	t.Helper()
	if !RealKafka() {
		t.Skip("needs Apache Kafka: run `make integration`")
	}
}

// MaySkip reports whether the tests that need an optional tool may be skipped,
// given the error from starting it. Only a tool that is not installed counts,
// and not in CI, where a skip would go unnoticed.
func MaySkip(err error) bool {
	return errors.Is(err, kafkatest.ErrNotInstalled) && os.Getenv("CI") == ""
}

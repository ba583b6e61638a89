// Package harness is what the integration suites share: the choice of broker,
// and a fixture that audits the log when its test ends.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// Broker is a value of -kafka.
type Broker string

// What a suite can run on.
const (
	Embedded     Broker = "embedded"
	ApacheKafka  Broker = "real"
	Kroxylicious Broker = "kroxylicious"
	Nisshi       Broker = "nisshi"
)

var brokers = []Broker{Embedded, ApacheKafka, Kroxylicious, Nisshi}

var (
	kafkaKind    = flag.String("kafka", string(Embedded), "embedded, real (Apache Kafka), kroxylicious (the same behind that proxy) or nisshi")
	kafkaVersion = flag.String("kafka-version", kafkatest.DefaultVersion, "the release of Apache Kafka that -kafka=real starts")
)

// Chosen is the value of -kafka.
func Chosen() Broker { return Broker(*kafkaKind) }

// RealKafka reports whether the suite runs with -kafka=real.
func RealKafka() bool { return Chosen() == ApacheKafka }

// KafkaVersion is the value of -kafka-version.
func KafkaVersion() string { return *kafkaVersion }

// Main is the body of a TestMain. It runs the tests between setUp and tearDown,
// and fails the suite if either does.
func Main(m *testing.M, setUp, tearDown func() error) {
	// The tests mostly wait, so the number of cores is too low a default.
	_ = flag.Set("test.parallel", "8")
	flag.Parse()

	var err error
	if !slices.Contains(brokers, Chosen()) {
		err = fmt.Errorf("-kafka is one of %v, not %q", brokers, Chosen())
	} else if err = setUp(); err == nil {
		m.Run() // The testing package exits with its result.
		skips.print(os.Stdout)
		err = tearDown()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// StartCluster starts the kind of cluster that -kafka names. An embedded one
// always has three brokers, since they cost nothing, and nisshi has one.
func StartCluster(realNodes int) (*kafkatest.Cluster, error) {
	switch Chosen() {
	case Embedded:
		return kafkatest.StartEmbedded(3)
	case Nisshi:
		return kafkatest.StartNisshi(context.Background())
	default:
		return kafkatest.StartReal(context.Background(), kafkatest.RealOptions{
			Version: KafkaVersion(), Nodes: realNodes, Kroxylicious: Chosen() == Kroxylicious,
		})
	}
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
	if Chosen() == Embedded {
		t.Skip("needs Apache Kafka: run `make integration`")
	}
}

// MaySkip reports whether the tests that need an optional tool may be skipped,
// given the error from starting it. Only a tool that is not installed counts,
// and not in CI, where a skip would go unnoticed.
func MaySkip(err error) bool {
	return errors.Is(err, kafkatest.ErrNotInstalled) && !inCI()
}

package integration_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/goleak"

	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

var (
	kafkaKind    = flag.String("kafka", "embedded", "embedded, or real: Apache Kafka on loopback, or else the cluster in KAFKA_BROKERS")
	kafkaVersion = flag.String("kafka-version", kafkatest.DefaultVersion, "the release of Apache Kafka that -kafka=real starts")
)

// shared serves every test that leaves the brokers themselves alone.
var shared *kafkatest.Cluster

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of cores is too low a default.
	_ = flag.Set("test.parallel", "8")
	flag.Parse()

	var err error
	if shared, err = startShared(); err == nil {
		m.Run()
		err = errors.Join(shared.Close(), findLeaks())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func startShared() (*kafkatest.Cluster, error) {
	switch addrs := kafkatest.BrokersFromEnv(); {
	case *kafkaKind == "embedded":
		return kafkatest.StartEmbedded(3)
	case *kafkaKind != "real":
		return nil, fmt.Errorf("-kafka is embedded or real, not %q", *kafkaKind)
	case len(addrs) > 0:
		return kafkatest.Connect(context.Background(), addrs)
	}
	return kafkatest.StartReal(context.Background(), kafkatest.RealOptions{Version: *kafkaVersion, Nodes: 3})
}

// findLeaks outlasts sarama's client, which sleeps between retries even when closed.
func findLeaks() error {
	metricsTicker := goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick")
	for deadline := time.Now().Add(10 * time.Second); ; {
		if err := goleak.Find(metricsTicker); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func needsEmbedded(t *testing.T) {
	t.Helper()
	if shared.Kind() != kafkatest.Embedded {
		t.Skip("needs the embedded broker: run `make test`")
	}
}

// needsKafka is for what the embedded broker does differently.
func needsKafka(t *testing.T) {
	t.Helper()
	if shared.Kind() == kafkatest.Embedded {
		t.Skip("needs Apache Kafka: run `make integration`")
	}
}

// needsOwnKafka is for what must not be done to the user's cluster.
func needsOwnKafka(t *testing.T) {
	t.Helper()
	if shared.Kind() != kafkatest.Real {
		t.Skip("needs an Apache Kafka of its own: run `make integration` without KAFKA_BROKERS")
	}
}

// threeBrokers returns three of the shared cluster's brokers.
func threeBrokers(t *testing.T) []kafkatest.Broker {
	t.Helper()
	brokers, err := shared.Brokers(t.Context())
	require.NoError(t, err)
	if len(brokers) < 3 {
		t.Skip("needs three brokers: run `make integration` without KAFKA_BROKERS")
	}
	return brokers[:3]
}

// privateFake starts an embedded cluster that the test may reshape.
func privateFake(t *testing.T, nodes int, options ...kfake.Opt) *kafkatest.Cluster {
	t.Helper()
	needsEmbedded(t)
	return startFake(t, nodes, options...)
}

// startFake starts an embedded cluster beside the shared one, of whatever kind that is.
func startFake(t *testing.T, nodes int, options ...kfake.Opt) *kafkatest.Cluster {
	t.Helper()
	cluster, err := kafkatest.StartEmbedded(nodes, options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Close()) })
	return cluster
}

// parallel runs a subtest alongside all other parallel tests.
func parallel(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

package integration_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// shared serves every test that leaves the brokers themselves alone.
var shared *kafkatest.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, startShared, func() error { return errors.Join(shared.Close(), harness.FindLeaks()) })
}

func startShared() (err error) {
	if addrs := kafkatest.BrokersFromEnv(); harness.RealKafka() && len(addrs) > 0 {
		shared, err = kafkatest.Connect(context.Background(), addrs)
	} else {
		shared, err = harness.StartCluster(3)
	}
	return err
}

func needsEmbedded(t *testing.T) {
	t.Helper()
	if shared.Kind() != kafkatest.Embedded {
		t.Skip("needs the embedded broker: run `make test`")
	}
}

// needsOwnKafka is for what must not be done to the user's cluster.
func needsOwnKafka(t *testing.T) {
	t.Helper()
	if kind := shared.Kind(); kind == kafkatest.Embedded || kind == kafkatest.External {
		t.Skip("needs an Apache Kafka of its own: run `make integration` without KAFKA_BROKERS")
	}
}

// needsKafkasListeners is for a test that starts Apache Kafka, and connects with no proxy in between.
func needsKafkasListeners(t *testing.T) {
	t.Helper()
	if !harness.RealKafka() {
		t.Skip("needs Apache Kafka's own listeners: run `make integration`")
	}
	needsOwnKafka(t)
}

// threeBrokers returns three of the shared cluster's brokers.
func threeBrokers(t *testing.T) []kafkatest.Broker {
	t.Helper()
	harness.Needs(t, harness.SeveralNodes)
	brokers, err := shared.Brokers(t.Context())
	require.NoError(t, err)
	if len(brokers) < 3 && shared.Kind() == kafkatest.External {
		t.Skip("needs three brokers: run `make integration` without KAFKA_BROKERS")
	}
	require.GreaterOrEqual(t, len(brokers), 3, "live brokers")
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

// startNisshi starts a broker for one test. It rewrites the state of all producers with each
// batch, so a shared one becomes too slow.
func startNisshi(t *testing.T) *kafkatest.Cluster {
	t.Helper()
	cluster, err := kafkatest.StartNisshi(t.Context())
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

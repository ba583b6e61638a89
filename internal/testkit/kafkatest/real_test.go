//go:build realkafka

package kafkatest_test

import (
	"context"
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

var version = flag.String("kafka-version", kafkatest.DefaultVersion, "the release of Apache Kafka to start")

func TestRealClusterOfThree(t *testing.T) {
	cluster, err := kafkatest.StartReal(t.Context(), kafkatest.RealOptions{Version: *version, Nodes: 3, Properties: map[string]string{
		"broker.session.timeout.ms":    "3000",
		"broker.heartbeat.interval.ms": "500",
	}})
	require.NoError(t, err)
	closeAtEnd(t, cluster)

	t.Run("moves leaders among replicas", func(t *testing.T) {
		leadFromEachBroker(t, cluster, kafkatest.Topic{Partitions: 3})
	})
	t.Run("moves a lone replica", func(t *testing.T) {
		leadFromEachBroker(t, cluster, kafkatest.Topic{Replication: 1})
	})
	t.Run("keeps its data through node faults", func(t *testing.T) {
		ctx := t.Context()
		topic, err := cluster.CreateTopic(ctx, kafkatest.Topic{})
		require.NoError(t, err)
		faults := []func(*kafkatest.Node, context.Context) error{
			(*kafkatest.Node).Stop,
			func(node *kafkatest.Node, _ context.Context) error { return node.Kill() },
		}
		for i, fault := range faults {
			assert.EqualValues(t, i, produce(t, cluster, topic))
			leader, err := cluster.Leader(ctx, topic, 0)
			require.NoError(t, err)
			node := cluster.Node(leader.ID)
			require.NoError(t, node.Pause())
			require.NoError(t, node.Resume())
			require.NoError(t, fault(node, ctx))
			require.NoError(t, node.Start(ctx))
			require.NoError(t, cluster.WaitInSync(ctx, topic))

			successor, err := cluster.Leader(ctx, topic, 0)
			require.NoError(t, err)
			assert.NotEqual(t, leader, successor)
		}
		assert.EqualValues(t, len(faults), produce(t, cluster, topic))
	})
}

func TestFailedStartShowsTheBrokersLog(t *testing.T) {
	_, err := kafkatest.StartReal(t.Context(), kafkatest.RealOptions{
		Version: *version, Properties: map[string]string{"num.io.threads": "many"},
	})
	require.ErrorContains(t, err, "Invalid value many for configuration num.io.threads")
}

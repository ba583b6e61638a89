package integration_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// Each producer comes from a loopback address of its own, which Linux has without setup. Two
// connections are what sarama needs: one to the seed, and one for the records.
func TestALimitOnConnectionsThatSuitsSaramaFailsNoRecord(t *testing.T) {
	needsKafkasListeners(t)
	var sources, limits []string
	for host := 101; host <= 120; host++ {
		sources, limits = append(sources, fmt.Sprint("127.0.0.", host)), append(limits, fmt.Sprint("127.0.0.", host, ":2"))
	}
	cluster, err := kafkatest.StartReal(t.Context(), kafkatest.RealOptions{
		Version: harness.KafkaVersion(), Nodes: 1, Properties: map[string]string{"max.connections.per.ip.overrides": strings.Join(limits, ",")},
	})
	require.NoError(t, err)
	defer func() { assert.NoError(t, cluster.Close()) }()
	topic, err := cluster.CreateTopic(t.Context(), kafkatest.Topic{Partitions: 1, Replication: 1})
	require.NoError(t, err)

	for i, source := range sources {
		pipe := saramapipe.Config{Enable: i > 0}
		t.Run(fmt.Sprintf("%s,Enable=%t", source, pipe.Enable), func(t *testing.T) {
			conf := sarama.NewConfig()
			conf.Producer.Return.Successes, conf.Net.LocalAddr = true, &net.TCPAddr{IP: net.ParseIP(source)}
			client, err := sarama.NewClient(cluster.Addrs(), conf)
			require.NoError(t, err)
			defer func() { assert.NoError(t, client.Close()) }()
			producer, err := pipe.NewSyncProducerFromClient(client)
			require.NoError(t, err)
			defer func() { assert.NoError(t, producer.Close()) }()

			_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: topic})
			require.NoError(t, err)
			third := sarama.NewBroker(cluster.Addrs()[0])
			require.NoError(t, third.Open(conf))
			defer func() { _ = third.Close() }() // The refusal may have closed it.
			_, err = third.GetMetadata(sarama.NewMetadataRequest(conf.Version, nil))
			require.Error(t, err, "the limit holds")
		})
	}
}

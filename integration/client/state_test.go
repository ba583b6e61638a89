package client_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/require"
)

func TestTheClientsBrokersAreBackAfterAnOutage(t *testing.T) {
	t.Parallel()
	onBoth(t, "refused", func(f *fixture) {
		f.conf.Metadata.Retry.Max = 0
		f.start()
		require.NoError(f, f.send(1))
		restore := f.link.Refuse()
		f.link.Cut()
		require.Error(f, f.send(1))
		time.Sleep(time.Second) // The outage outlasts every refresh that the record has caused.
		require.Empty(f, f.client.Brokers())
		restore()
		require.NoError(f, f.send(100))
		f.await("the client's brokers", func() bool { return len(f.client.Brokers()) == 1 })
	})
}

func TestAfterACutTheClientLooksANewTopicUpWithoutABackoff(t *testing.T) {
	t.Parallel()
	onBoth(t, "cut", func(f *fixture) {
		var backoffs atomic.Int64
		f.conf.Metadata.Retry.BackoffFunc = func(int, int) time.Duration { backoffs.Add(1); return 0 }
		f.start()
		require.NoError(f, f.client.RefreshMetadata()) // which connects it to the broker
		require.NoError(f, f.send(1))
		broker := f.client.Brokers()[0]
		f.link.Cut()
		require.NoError(f, f.send(1))
		if f.ours { // sarama's producer has sent on that connection, and so replaced it.
			f.awaitClosed(broker)
		}

		require.NoError(f, f.home.CreateTopic("new", 1, nil))
		_, _, err := f.producer.SendMessage(&sarama.ProducerMessage{Topic: "new"})
		require.NoError(f, err)
		require.Zero(f, backoffs.Load())
	})
}

func TestTheClientLearnsOfANewLeader(t *testing.T) {
	t.Parallel()
	for _, version := range []sarama.KafkaVersion{sarama.DefaultVersion, sarama.V4_1_0_0} { // whose refusals name the leader
		onBoth(t, version.String(), func(f *fixture) {
			f.conf.Version, f.home = version, f.newCluster("pair", 2)
			f.start()
			require.NoError(f, f.send(1))
			next := 1 - f.home.LeaderFor(topic, 0)
			require.NoError(f, f.home.MoveTopicPartition(topic, 0, next))
			require.NoError(f, f.send(1))
			f.await("the client's leader", func() bool {
				leader, err := f.client.Leader(topic, 0)
				return err == nil && leader.ID() == next
			})
		})
	}
}

func TestTheClientKeepsItsMetricsWhenTheProducerCloses(t *testing.T) {
	t.Parallel()
	onBoth(t, "closed", func(f *fixture) {
		f.start()
		require.NoError(f, f.send(1))
		ask := func() {
			_, err := f.client.GetOffset(topic, 0, sarama.OffsetNewest)
			require.NoError(f, err)
		}
		ask() // The client connects after the producer, as for a consumer that starts later.
		require.NoError(f, f.producer.Close())
		f.producer = nil

		registry := f.conf.MetricRegistry
		requests, ok := registry.Get("request-rate-for-broker-0").(metrics.Meter)
		require.True(f, ok)
		before := requests.Count()
		ask()
		require.Equal(f, before+1, requests.Count())
		require.NoError(f, f.client.Close())
		f.await("an empty registry", func() bool { return len(registry.GetAll()) == 0 })
	})
}

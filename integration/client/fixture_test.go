package client_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

const (
	topic      = "orders"
	partitions = 6
	// waitTimeout bounds a wait for something that must happen.
	waitTimeout = 20 * time.Second
)

// fixture is one run of a test: a cluster of one broker, and a link to it.
type fixture struct {
	*testing.T
	ours bool
	conf *sarama.Config
	link *faultnet.Link
	home *cluster
	// routes sends the dials of one address to another.
	routes sync.Map

	client   sarama.Client
	producer sarama.SyncProducer
	serial   atomic.Int64
}

func newFixture(t *testing.T, ours bool) *fixture {
	t.Helper()
	f := &fixture{T: t, ours: ours, conf: sarama.NewConfig(), link: faultnet.New(0)}
	t.Cleanup(f.link.Close)
	f.home = f.newCluster("home", 1)
	f.conf.Net.Proxy.Enable, f.conf.Net.Proxy.Dialer = true, f
	f.conf.Producer.Return.Successes, f.conf.Producer.RequiredAcks = true, sarama.WaitForAll
	f.conf.Producer.Partitioner = sarama.NewManualPartitioner
	return f
}

func onBoth(t *testing.T, name string, test func(*fixture)) {
	t.Helper()
	for side, ours := range map[string]bool{"sarama": false, "saramapipe": true} {
		t.Run(name+"/"+side, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, ours))
		})
	}
}

func (f *fixture) Dial(network, address string) (net.Conn, error) {
	if to, rerouted := f.routes.Load(address); rerouted {
		address = to.(string)
	}
	return f.link.Dial(network, address)
}

// String keeps sarama's log line about the proxy from reading the fixture's fields.
func (*fixture) String() string { return "the test's dialer" }

func (f *fixture) idempotent() { f.conf.Producer.Idempotent, f.conf.Net.MaxOpenRequests = true, 1 }

// start makes the client and the producer. The seed is the home cluster's, unless one is given.
func (f *fixture) start(seeds ...string) {
	if len(seeds) == 0 {
		seeds = f.home.ListenAddrs()
	}
	var err error
	f.client, err = sarama.NewClient(seeds, f.conf)
	require.NoError(f, err)
	f.Cleanup(func() { _ = f.client.Close() }) // The test may have closed it.
	f.producer, err = saramapipe.Config{Enable: f.ours}.NewSyncProducerFromClient(f.client)
	require.NoError(f, err)
	f.Cleanup(func() {
		if f.producer != nil {
			assert.NoError(f, f.producer.Close())
		}
	})
}

// moveTo gives the client new seeds. It closes its connections in the background, and sarama's
// producer goes on using them until then. Ours has no such grace.
func (f *fixture) moveTo(seeds []string) {
	brokers := f.client.Brokers()
	require.NoError(f, f.client.RefreshBrokers(seeds))
	for _, broker := range brokers {
		if !f.ours {
			f.awaitClosed(broker)
		}
	}
}

func (f *fixture) awaitClosed(broker *sarama.Broker) {
	f.await("the end of the client's connection", func() bool {
		connected, _ := broker.Connected()
		return !connected
	})
}

func (f *fixture) message() *sarama.ProducerMessage {
	return &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(fmt.Sprint(f.serial.Add(1)))}
}

func (f *fixture) send(count int) error {
	msgs := make([]*sarama.ProducerMessage, count)
	for i := range msgs {
		msgs[i] = f.message()
	}
	err := f.producer.SendMessages(msgs)
	if failures, ok := err.(sarama.ProducerErrors); ok { //nolint:errorlint // never wrapped
		return fmt.Errorf("%d failed, the first with: %w", len(failures), failures[0].Err)
	}
	return err
}

func (f *fixture) await(what string, done func() bool) {
	f.Helper()
	require.Eventually(f, done, waitTimeout, time.Millisecond, what)
}

type cluster struct {
	*kfake.Cluster
	producerIDs atomic.Int64 // that were asked for
}

func (f *fixture) newCluster(id string, brokers int) *cluster {
	fake, err := kfake.NewCluster(kfake.NumBrokers(brokers), kfake.ClusterID(id), kfake.SeedTopics(partitions, topic))
	require.NoError(f, err)
	f.Cleanup(fake.Close)
	c := &cluster{Cluster: fake}
	fake.ControlKey(kmsg.InitProducerID.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.producerIDs.Add(1)
		return nil, nil, false
	})
	return c
}

func (c *cluster) stored() (records int) {
	for partition := range int32(partitions) {
		records += int(c.PartitionInfo(topic, partition).HighWatermark)
	}
	return records
}

// log returns the values by offset, as another client reads them. All must be in one partition.
func (f *fixture) log(c *cluster) (values []string) {
	reader, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.ConsumeTopics(topic))
	require.NoError(f, err)
	defer reader.Close()
	ctx, cancel := context.WithTimeout(f.Context(), waitTimeout)
	defer cancel()
	for len(values) < c.stored() {
		fetches := reader.PollFetches(ctx)
		require.NoError(f, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

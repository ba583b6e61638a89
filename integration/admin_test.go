package integration_test

import (
	"context"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

// This file is what the fixture does to the cluster, bypassing the link.

func (f *fixture) createTopic(topic kafkatest.Topic) string {
	f.t.Helper()
	name, err := f.cluster.CreateTopic(f.ctx, topic)
	require.NoError(f.t, err)
	if f.cluster.Kind() == kafkatest.External {
		f.t.Cleanup(func() {
			defer func() { assert.NoError(f.t, f.cluster.DeleteTopic(context.Background(), name)) }()
			if f.finish != nil {
				f.finish() // The audit needs the topic.
			}
		})
	}
	return name
}

func (f *fixture) leader(partition int32) kafkatest.Broker {
	f.t.Helper()
	leader, err := f.cluster.Leader(f.ctx, f.topic, partition)
	require.NoError(f.t, err)
	return leader
}

// place makes the given brokers lead partitions 0, 1 and so on.
func (f *fixture) place(leaders ...kafkatest.Broker) {
	f.t.Helper()
	for partition, leader := range leaders {
		f.move(int32(partition), leader)
	}
}

func (f *fixture) move(partition int32, to kafkatest.Broker) {
	f.t.Helper()
	if f.leader(partition) != to {
		require.NoError(f.t, f.cluster.MoveLeader(f.ctx, f.topic, partition, to.ID))
	}
}

// moveOn hands a partition to the next of the shared cluster's brokers.
func (f *fixture) moveOn(partition int32) (from, to kafkatest.Broker) {
	f.t.Helper()
	brokers := threeBrokers(f.t)
	from = f.leader(partition)
	to = brokers[(slices.Index(brokers, from)+1)%len(brokers)]
	f.move(partition, to)
	return from, to
}

// otherClient returns a franz-go client that lasts until the test ends.
func (f *fixture) otherClient() *kgo.Client {
	f.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(f.cluster.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(f.t, err)
	f.t.Cleanup(client.Close)
	return client
}

func (f *fixture) admin() *kadm.Client {
	f.t.Helper()
	return kadm.NewClient(f.otherClient())
}

// writeAsAnother adds a record to partition 0 that the producer knows nothing of.
func (f *fixture) writeAsAnother() {
	f.t.Helper()
	f.writeAsAnotherTo(0)
}

func (f *fixture) writeAsAnotherTo(partition int32) {
	f.t.Helper()
	f.allow.AllowForeign = true
	require.NoError(f.t, f.otherClient().ProduceSync(f.ctx, &kgo.Record{Topic: f.topic, Partition: partition}).FirstErr())
}

// deleteTopic audits the topic, and deletes it.
func (f *fixture) deleteTopic() {
	f.t.Helper()
	f.closeBooks()
	require.NoError(f.t, f.cluster.DeleteTopic(f.ctx, f.topic))
	f.awaitPartitions(0)
	admin := f.admin()
	f.poll("the name to be free, which under ZooKeeper takes longer", func() bool {
		results, err := admin.ValidateCreateTopics(f.ctx, 1, 1, nil, f.topic)
		return err == nil && results.Error() == nil
	})
}

func (f *fixture) growTo(partitions int) {
	f.t.Helper()
	results, err := f.admin().UpdatePartitions(f.ctx, partitions, f.topic)
	require.NoError(f.t, err)
	require.NoError(f.t, results.Error())
	f.awaitPartitions(partitions)
}

// awaitPartitions waits until every broker sees that many partitions, or with 0 no topic.
func (f *fixture) awaitPartitions(count int) {
	f.t.Helper()
	client := f.otherClient()
	brokers, err := f.cluster.Brokers(f.ctx)
	require.NoError(f.t, err)
	for _, broker := range brokers {
		f.poll("the brokers to agree on the partitions", func() bool {
			request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &f.topic}}}
			response, err := request.RequestWith(f.ctx, client.Broker(int(broker.ID)))
			return err == nil && len(response.Topics[0].Partitions) == count
		})
	}
}

func (f *fixture) newestProduceVersion() int16 {
	f.t.Helper()
	response, err := kmsg.NewPtrApiVersionsRequest().RequestWith(f.ctx, f.otherClient())
	require.NoError(f.t, err)
	for _, api := range response.ApiKeys {
		if api.ApiKey == kmsg.Produce.Int16() {
			return api.MaxVersion
		}
	}
	return -1
}

func (f *fixture) readLog() (log []audit.Stored) {
	f.t.Helper()
	for stored, err := range audit.Read(f.ctx, f.cluster.Addrs(), f.topic) {
		require.NoError(f.t, err)
		log = append(log, stored)
	}
	return log
}

package integration_test

import (
	"slices"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// This file is what the fixture does to the cluster, bypassing the link.

func (f *fixture) leader(partition int32) kafkatest.Broker {
	f.T.Helper()
	leader, err := f.Cluster.Leader(f.Ctx, f.Topic, partition)
	require.NoError(f.T, err)
	return leader
}

// place makes the given brokers lead partitions 0, 1 and so on.
func (f *fixture) place(leaders ...kafkatest.Broker) {
	f.T.Helper()
	for partition, leader := range leaders {
		f.move(int32(partition), leader)
	}
}

func (f *fixture) move(partition int32, to kafkatest.Broker) {
	f.T.Helper()
	f.moveIn(f.Topic, partition, to)
}

func (f *fixture) moveIn(topic string, partition int32, to kafkatest.Broker) {
	f.T.Helper()
	leader, err := f.Cluster.Leader(f.Ctx, topic, partition)
	require.NoError(f.T, err)
	if leader != to {
		require.NoError(f.T, f.Cluster.MoveLeader(f.Ctx, topic, partition, to.ID))
	}
}

// moveOn hands a partition to the next of the shared cluster's brokers.
func (f *fixture) moveOn(partition int32) (from, to kafkatest.Broker) {
	f.T.Helper()
	brokers := threeBrokers(f.T)
	from = f.leader(partition)
	to = brokers[(slices.Index(brokers, from)+1)%len(brokers)]
	f.move(partition, to)
	return from, to
}

// otherClient returns a franz-go client that lasts until the test ends.
func (f *fixture) otherClient(options ...kgo.Opt) *kgo.Client {
	f.T.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(f.Cluster.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	require.NoError(f.T, err)
	f.T.Cleanup(client.Close)
	return client
}

func (f *fixture) admin() *kadm.Client {
	f.T.Helper()
	return kadm.NewClient(f.otherClient())
}

// writeAsAnother adds a record to partition 0 that the producer knows nothing of.
func (f *fixture) writeAsAnother() {
	f.T.Helper()
	f.writeAsAnotherTo(0)
}

func (f *fixture) writeAsAnotherTo(partition int32) {
	f.T.Helper()
	f.Allow.AllowForeign = true
	require.NoError(f.T, f.otherClient().ProduceSync(f.Ctx, &kgo.Record{Topic: f.Topic, Partition: partition}).FirstErr())
}

// deleteTopic audits the topic, and deletes it.
func (f *fixture) deleteTopic() {
	f.T.Helper()
	f.AuditAndReset()
	require.NoError(f.T, f.Cluster.DeleteTopic(f.Ctx, f.Topic))
	f.awaitPartitions(0)
	admin := f.admin()
	f.Poll("the name to be free, which under ZooKeeper takes longer", func() bool {
		results, err := admin.ValidateCreateTopics(f.Ctx, 1, 1, nil, f.Topic)
		return err == nil && results.Error() == nil
	})
}

func (f *fixture) growTo(partitions int) {
	f.T.Helper()
	harness.Needs(f.T, harness.CreatePartitions)
	results, err := f.admin().UpdatePartitions(f.Ctx, partitions, f.Topic)
	require.NoError(f.T, err)
	require.NoError(f.T, results.Error())
	f.awaitPartitions(partitions)
}

// awaitPartitions waits until every broker sees that many partitions, or with 0 no topic.
func (f *fixture) awaitPartitions(count int) {
	f.T.Helper()
	client := f.otherClient()
	brokers, err := f.Cluster.Brokers(f.Ctx)
	require.NoError(f.T, err)
	for _, broker := range brokers {
		f.Poll("the brokers to agree on the partitions", func() bool {
			request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &f.Topic}}}
			response, err := request.RequestWith(f.Ctx, client.Broker(int(broker.ID)))
			return err == nil && len(response.Topics[0].Partitions) == count
		})
	}
}

func (f *fixture) newestProduceVersion() int16 { return f.newestVersion(kmsg.Produce) }

// newestVersion is -1 for a request that the broker does not list.
func (f *fixture) newestVersion(key kmsg.Key) int16 {
	f.T.Helper()
	response, err := kmsg.NewPtrApiVersionsRequest().RequestWith(f.Ctx, f.otherClient())
	require.NoError(f.T, err)
	for _, api := range response.ApiKeys {
		if api.ApiKey == key.Int16() {
			return api.MaxVersion
		}
	}
	return -1
}

func (f *fixture) readLog() (log []audit.Stored) {
	f.T.Helper()
	for stored, err := range audit.Read(f.Ctx, f.Cluster.Addrs(), f.Topic) {
		require.NoError(f.T, err)
		log = append(log, stored)
	}
	return log
}

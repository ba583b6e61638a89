package kafkatest

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kfake"
)

// StartEmbedded starts a kfake cluster on loopback. Its broker IDs count from 0.
func StartEmbedded(nodes int, options ...kfake.Opt) (*Cluster, error) {
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(nodes)}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("start the embedded cluster: %w", err)
	}
	admin := fakeAdmin{fake: fake}
	for id, addr := range fake.ListenAddrs() {
		admin.members = append(admin.members, Broker{ID: int32(id), Addr: addr})
	}
	return &Cluster{kind: Embedded, fake: fake, admin: admin}, nil
}

// fakeAdmin sends no requests, so a test's faults, TLS and SASL do not affect
// it. It knows only the brokers that the cluster started with.
type fakeAdmin struct {
	fake    *kfake.Cluster
	members []Broker
}

func (a fakeAdmin) brokers(context.Context) ([]Broker, error) {
	return append([]Broker(nil), a.members...), nil
}

// createTopic spreads leaders evenly, as Kafka does; kfake picks them at random.
func (a fakeAdmin) createTopic(_ context.Context, name string, topic Topic) error {
	if err := a.fake.CreateTopic(name, topic.Partitions, topic.Configs); err != nil {
		return err
	}
	for partition := range topic.Partitions {
		leader := a.members[int(partition)%len(a.members)]
		if err := a.fake.MoveTopicPartition(name, partition, leader.ID); err != nil {
			return err
		}
	}
	return nil
}

func (a fakeAdmin) deleteTopic(_ context.Context, name string) error {
	return a.fake.DeleteTopic(name)
}

func (a fakeAdmin) leader(_ context.Context, topic string, partition int32) (int32, error) {
	id := a.fake.LeaderFor(topic, partition)
	if id < 0 {
		return 0, errors.New("no such partition")
	}
	return id, nil
}

func (a fakeAdmin) moveLeader(_ context.Context, topic string, partition, to int32) error {
	return a.fake.MoveTopicPartition(topic, partition, to)
}

func (fakeAdmin) waitInSync(context.Context, []string) error { return nil }

func (a fakeAdmin) close() { a.fake.Close() }

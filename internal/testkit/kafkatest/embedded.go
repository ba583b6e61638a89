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
	admin := fakeAdmin{fake: fake, topics: topicsByRequest{fake}}
	if direct, ok := any(fake).(topicEditor); ok {
		admin.topics = direct
	}
	for id, addr := range fake.ListenAddrs() {
		admin.members = append(admin.members, Broker{ID: int32(id), Addr: addr})
	}
	return &Cluster{kind: Embedded, fake: fake, admin: admin}, nil
}

// topicEditor is what the kfake of the integration module has. The root module's is
// older, so as to raise nothing in a user's go.mod, and gets topicsByRequest.
type topicEditor interface {
	CreateTopic(name string, partitions int32, configs map[string]string) error
	DeleteTopic(name string) error
}

// topicsByRequest needs a cluster without TLS and SASL.
type topicsByRequest struct{ fake *kfake.Cluster }

func (r topicsByRequest) CreateTopic(name string, partitions int32, configs map[string]string) error {
	return r.ask(func(admin *wireAdmin) error {
		return admin.createTopic(context.Background(), name, Topic{Partitions: partitions, Configs: configs})
	})
}

func (r topicsByRequest) DeleteTopic(name string) error {
	return r.ask(func(admin *wireAdmin) error { return admin.deleteTopic(context.Background(), name) })
}

func (r topicsByRequest) ask(request func(*wireAdmin) error) error {
	admin, err := newWireAdmin(r.fake.ListenAddrs(), 0)
	if err != nil {
		return err
	}
	defer admin.close()
	return request(admin)
}

// fakeAdmin steers kfake directly, so a test's faults, TLS and SASL do not affect
// it. It knows only the brokers that the cluster started with.
type fakeAdmin struct {
	fake    *kfake.Cluster
	topics  topicEditor
	members []Broker
}

func (a fakeAdmin) brokers(context.Context) ([]Broker, error) {
	return append([]Broker(nil), a.members...), nil
}

// createTopic spreads leaders evenly, as Kafka does; kfake picks them at random.
func (a fakeAdmin) createTopic(_ context.Context, name string, topic Topic) error {
	if err := a.topics.CreateTopic(name, topic.Partitions, topic.Configs); err != nil {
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
	return a.topics.DeleteTopic(name)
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

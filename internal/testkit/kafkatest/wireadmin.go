package kafkatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// wireAdmin administers brokers through the Kafka protocol.
type wireAdmin struct {
	client *kgo.Client
	admin  *kadm.Client
	size   int // brokers in a whole cluster; zero if unknown
}

func newWireAdmin(addrs []string, size int) (*wireAdmin, error) {
	if len(addrs) == 0 {
		return nil, errors.New("no broker address given")
	}
	// poll does the retrying, and must see fresh metadata each time.
	client, err := kgo.NewClient(kgo.SeedBrokers(addrs...), kgo.RequestRetries(0), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return nil, err
	}
	return &wireAdmin{client: client, admin: kadm.NewClient(client), size: size}, nil
}

func (a *wireAdmin) close() { a.client.Close() }

func (a *wireAdmin) brokers(ctx context.Context) ([]Broker, error) {
	var brokers []Broker
	err := poll(ctx, func(ctx context.Context) error {
		metadata, err := fetchMetadata(ctx, a.client)
		if err != nil {
			return err
		}
		for _, b := range metadata.Brokers {
			brokers = append(brokers, Broker{ID: b.NodeID, Addr: net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))})
		}
		return nil
	})
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers, err
}

func (a *wireAdmin) createTopic(ctx context.Context, name string, topic Topic) error {
	configs := map[string]*string{}
	if topic.Replication == 1 { // Older brokers would insist on the cluster's minimum.
		configs["min.insync.replicas"] = kmsg.StringPtr("1")
	}
	for key, value := range topic.Configs {
		configs[key] = &value
	}
	created := false
	return poll(ctx, func(ctx context.Context) error {
		if !created {
			// The name is taken if an earlier attempt got through, but also while
			// ZooKeeper still holds a deleted topic. So that answer is asked again.
			_, err := a.admin.CreateTopic(ctx, topic.Partitions, cmp.Or(topic.Replication, -1), configs, name)
			if created = err == nil; !created && !errors.Is(err, kerr.TopicAlreadyExists) {
				return finalIfRefused(err)
			}
		}
		return a.checkSettled(ctx, []string{name}, 0, hasLeader)
	})
}

func (a *wireAdmin) deleteTopic(ctx context.Context, name string) error {
	return poll(ctx, func(ctx context.Context) error {
		_, err := a.admin.DeleteTopic(ctx, name)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil
		}
		return finalIfRefused(err)
	})
}

func (a *wireAdmin) leader(ctx context.Context, topic string, partition int32) (int32, error) {
	var leader int32
	err := poll(ctx, func(ctx context.Context) error {
		state, err := a.partition(ctx, topic, partition)
		leader = state.Leader
		return cmp.Or(err, hasLeader(state))
	})
	return leader, err
}

// moveLeader puts the new leader first among the replicas, and then holds an
// election, which Kafka decides in favour of the first.
func (a *wireAdmin) moveLeader(ctx context.Context, topic string, partition, to int32) error {
	var replicas []int32
	err := poll(ctx, func(ctx context.Context) error {
		state, err := a.partition(ctx, topic, partition)
		if err != nil {
			return err
		}
		if replicas == nil {
			others := slices.DeleteFunc(slices.Clone(state.Replicas), func(id int32) bool { return id == to })
			replicas = append([]int32{to}, others...)[:len(state.Replicas)]
		}
		if slices.Equal(state.Replicas, replicas) {
			return nil
		}
		return cmp.Or(a.reassign(ctx, topic, partition, replicas), fmt.Errorf("the replicas are still %v", state.Replicas))
	})
	if err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) error {
		results, err := a.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {partition: {}}})
		if err = cmp.Or(err, results[topic][partition].Err); err != nil && !errors.Is(err, kerr.ElectionNotNeeded) {
			return finalIfRefused(err)
		}
		return a.checkSettled(ctx, []string{topic}, 0, func(state partitionState) error {
			if state.Partition == partition && state.Leader != to {
				return fmt.Errorf("the leader is still %d", state.Leader)
			}
			return nil
		})
	})
}

func (a *wireAdmin) reassign(ctx context.Context, topic string, partition int32, replicas []int32) error {
	var request kadm.AlterPartitionAssignmentsReq
	request.Assign(topic, partition, replicas)
	results, err := a.admin.AlterPartitionAssignments(ctx, request)
	return finalIfRefused(cmp.Or(err, results.Error()))
}

func (a *wireAdmin) waitInSync(ctx context.Context, topics []string) error {
	return poll(ctx, func(ctx context.Context) error { return a.checkSettled(ctx, topics, a.size, inSync) })
}

func (a *wireAdmin) partition(ctx context.Context, topic string, partition int32) (partitionState, error) {
	metadata, err := fetchMetadata(ctx, a.client, topic)
	if err != nil {
		return partitionState{}, err
	}
	for _, t := range metadata.Topics {
		for _, state := range t.Partitions {
			if state.Partition == partition {
				return state, nil
			}
		}
	}
	return partitionState{}, finalError{errors.New("no such partition")}
}

// fetchMetadata describes the brokers and only the given topics.
func fetchMetadata(ctx context.Context, from kmsg.Requestor, topics ...string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // nil would mean every topic
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return request.RequestWith(ctx, from)
}

// finalIfRefused ends a poll on a Kafka error that is not retriable.
func finalIfRefused(err error) error {
	var refusal *kerr.Error
	if errors.As(err, &refusal) && !refusal.Retriable {
		return finalError{err}
	}
	return err
}

package kafkatest

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type partitionState = kmsg.MetadataResponseTopicPartition

func hasLeader(state partitionState) error {
	if state.Leader < 0 {
		return errors.New("it has no leader")
	}
	return nil
}

func inSync(state partitionState) error {
	if len(state.ISR) < len(state.Replicas) {
		return fmt.Errorf("of its replicas %v, only %v are in sync", state.Replicas, state.ISR)
	}
	return hasLeader(state)
}

// checkSettled asks each live broker, since each learns of a change in its own
// time. All must see at least leastBrokers, find every partition as wanted, and
// serve the ones that they lead.
func (a *wireAdmin) checkSettled(ctx context.Context, topics []string, leastBrokers int, wanted func(partitionState) error) error {
	cluster, err := fetchMetadata(ctx, a.client)
	if err != nil {
		return err
	}
	if len(cluster.Brokers) == 0 {
		return errors.New("no broker is live")
	}
	for _, broker := range cluster.Brokers {
		if err := a.checkBroker(ctx, broker.NodeID, topics, leastBrokers, wanted); err != nil {
			return fmt.Errorf("broker %d: %w", broker.NodeID, err)
		}
	}
	if len(cluster.Brokers) < leastBrokers {
		return fmt.Errorf("only %d of %d brokers are live", len(cluster.Brokers), leastBrokers)
	}
	return nil
}

func (a *wireAdmin) checkBroker(ctx context.Context, id int32, topics []string, leastBrokers int, wanted func(partitionState) error) error {
	broker := a.client.Broker(int(id))
	metadata, err := fetchMetadata(ctx, broker, topics...)
	if err != nil {
		return err
	}
	if len(metadata.Brokers) < leastBrokers {
		return fmt.Errorf("it sees only %d of %d brokers", len(metadata.Brokers), leastBrokers)
	}
	for _, topic := range metadata.Topics {
		name := *topic.Topic
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		var led []int32
		for _, state := range topic.Partitions {
			if err := wanted(state); err != nil {
				return fmt.Errorf("%s/%d: %w", name, state.Partition, err)
			}
			if state.Leader == id {
				led = append(led, state.Partition)
			}
		}
		if err := checkServes(ctx, broker, name, led); err != nil {
			return err
		}
	}
	return nil
}

// nodeCheck asks one node whether it has learnt of a change.
type nodeCheck func(ctx context.Context, id int32, node kmsg.Requestor) error

// changeOnEveryNode makes a change that may be repeated, and waits for each node of a
// Real cluster to show it, also one that is down at first.
func (c *Cluster) changeOnEveryNode(ctx context.Context, change func(context.Context, kmsg.Requestor) error, shows nodeCheck) error {
	admin, err := c.wire()
	if err != nil {
		return err
	}
	if err := poll(ctx, func(ctx context.Context) error { return finalIfRefused(change(ctx, admin.client)) }); err != nil {
		return err
	}
	for _, node := range c.nodes {
		err := poll(ctx, func(ctx context.Context) error { return shows(ctx, node.ID, admin.client.Broker(int(node.ID))) })
		if err != nil {
			return fmt.Errorf("node %d: %w", node.ID, err)
		}
	}
	return nil
}

// checkServes asks for end offsets, since a broker names itself leader in
// metadata some time before it has opened the partition's log.
func checkServes(ctx context.Context, broker kmsg.Requestor, topic string, partitions []int32) error {
	if len(partitions) == 0 {
		return nil
	}
	const latest = -1
	asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
	for _, partition := range partitions {
		end := kmsg.NewListOffsetsRequestTopicPartition()
		end.Partition, end.Timestamp = partition, latest
		asked.Partitions = append(asked.Partitions, end)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{asked}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	for _, answered := range response.Topics {
		for _, partition := range answered.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return fmt.Errorf("%s/%d: %w", topic, partition.Partition, err)
			}
		}
	}
	return nil
}

package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DefaultProducerExpiry is Kafka's.
const DefaultProducerExpiry = 24 * time.Hour

const producerExpiry = "producer.id.expiration.ms"

// CanExpireProducers reports whether [Cluster.SetProducerExpiry] works.
func (c *Cluster) CanExpireProducers() bool { return c.expires && !c.Before(3, 5) }

// SetProducerExpiry has a partition forget a producer once the timestamps of its latest
// batch are that old, and waits until every node does so.
func (c *Cluster) SetProducerExpiry(ctx context.Context, expiry time.Duration) error {
	if !c.CanExpireProducers() {
		return fmt.Errorf("changing %s needs ExpireProducers, and Apache Kafka 3.5 or later", producerExpiry)
	}
	millis := strconv.FormatInt(expiry.Milliseconds(), 10)
	set := func(ctx context.Context, cluster kmsg.Requestor) error {
		request := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker,
			Configs:      []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: producerExpiry, Value: &millis}},
		}}}
		response, err := request.RequestWith(ctx, cluster)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Resources[0].ErrorCode)
	}
	isSet := func(ctx context.Context, id int32, node kmsg.Requestor) error {
		request := kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(id), ConfigNames: []string{producerExpiry},
		}}}
		response, err := request.RequestWith(ctx, node)
		if err != nil {
			return err
		}
		for _, config := range response.Resources[0].Configs {
			if config.Value != nil && *config.Value == millis {
				return nil
			}
		}
		return errors.New("its config has not changed")
	}
	if err := c.changeOnEveryNode(ctx, set, isSet); err != nil {
		return fmt.Errorf("set %s: %w", producerExpiry, err)
	}
	return nil
}

// AwaitForgotten waits until a partition's leader has no state for a producer.
func (c *Cluster) AwaitForgotten(ctx context.Context, topic string, partition int32, producerID int64) error {
	admin, err := c.wire()
	if err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) error {
		request := kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{partition}}}}
		response, err := request.RequestWith(ctx, admin.client)
		if err != nil {
			return err
		}
		state := response.Topics[0].Partitions[0]
		for _, producer := range state.ActiveProducers {
			if producer.ProducerID == producerID {
				return fmt.Errorf("%s/%d still knows producer %d", topic, partition, producerID)
			}
		}
		return kerr.ErrorForCode(state.ErrorCode)
	})
}

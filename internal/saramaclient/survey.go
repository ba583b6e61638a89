package saramaclient

import (
	"context"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

const (
	// surveyTimeout bounds the wait for a client whose cache is blocked.
	surveyTimeout = 100 * time.Millisecond
	// smallCluster is the most partitions whose metadata, at about 30 bytes each, fits
	// the 64 KiB that a new connection takes in a few round trips at most.
	smallCluster = 2000
)

// Survey returns the address that is likely to lead a partition, or none, and whether the
// client knows all of the cluster's topics and they are few.
func (c *Client) Survey(ctx context.Context, topic string, partition int32) (leader string, small bool) {
	type findings struct {
		leader string
		small  bool
	}
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	found, _ := syncx.Interruptible(ctx, "the client", func() (findings, error) { // Any broker will do instead.
		return findings{c.likelyLeader(topic, partition), c.Config().Metadata.Full && c.isSmall()}, nil
	}, nil)
	return found.leader, found.small
}

// likelyLeader is the first replica that is in sync, which is the one that Kafka elects. The
// client knows the leader, but opens a connection to it when asked.
func (c *Client) likelyLeader(topic string, partition int32) string {
	if c.PartitionNotReadable(topic, partition) {
		return ""
	}
	// Their error, if it comes with a list, says only that a replica is offline.
	replicas, _ := c.Replicas(topic, partition)
	inSync, _ := c.InSyncReplicas(topic, partition)
	first := slices.IndexFunc(replicas, func(id int32) bool { return slices.Contains(inSync, id) })
	for _, b := range c.Brokers() {
		if first >= 0 && b.ID() == replicas[first] {
			return b.Addr()
		}
	}
	return ""
}

func (c *Client) isSmall() bool {
	topics, err := c.Topics()
	partitions := 0
	for _, topic := range topics {
		if partitions += len(c.readCached(topic, []int32{0}).all); partitions > smallCluster {
			return false
		}
	}
	return err == nil
}

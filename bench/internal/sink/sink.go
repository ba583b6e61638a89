// Package sink is a cluster that counts records and discards them, so that a
// client is the only limit.
package sink

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

// Topic holds all of a cluster's partitions. Its numbered topics share out the same ones.
const Topic = "sink"

// recordCountAt is where a record batch says how many records it holds.
const recordCountAt = 57

// writeOnly keeps saramapipe from sending a Fetch, which the sink does not serve.
const writeOnly = 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationDescribe

var versions = []kmsg.ApiVersionsResponseApiKey{
	{ApiKey: kmsg.Produce.Int16(), MaxVersion: 11},
	{ApiKey: kmsg.Fetch.Int16(), MaxVersion: 4}, // librdkafka infers the record format from it
	{ApiKey: kmsg.Metadata.Int16(), MaxVersion: 12},
	{ApiKey: kmsg.ApiVersions.Int16(), MaxVersion: 4},
	{ApiKey: kmsg.InitProducerID.Int16(), MaxVersion: 4},
}

// Cluster is a running sink.
type Cluster struct {
	brokers []*serverwire.Server // by ID
	topics  map[string]topic
	ends    []atomic.Int64 // by partition of Topic
	started chan struct{}
}

// topic is a range of the cluster's partitions.
type topic struct{ first, count int32 }

// Start starts brokers on loopback, which lead the load's partitions in turn.
func Start(load job.Load, brokers int) (*Cluster, error) {
	c := &Cluster{
		topics:  map[string]topic{Topic: {count: load.AllPartitions()}},
		ends:    make([]atomic.Int64, load.AllPartitions()),
		started: make(chan struct{}),
	}
	for i, name := range job.NumberedTopics(Topic, load.Topics) {
		c.topics[name] = topic{first: int32(i) * load.Partitions, count: load.Partitions}
	}
	for range brokers {
		server, err := serverwire.Listen(c.serve)
		if err != nil {
			c.Close()
			return nil, err
		}
		c.brokers = append(c.brokers, server)
	}
	close(c.started)
	return c, nil
}

// Seeds returns the address of the first broker.
func (c *Cluster) Seeds() []string { return []string{c.brokers[0].Addr().String()} }

// Close stops every broker.
func (c *Cluster) Close() {
	for _, broker := range c.brokers {
		broker.Close()
	}
}

// Records returns how many records have arrived.
func (c *Cluster) Records() int64 {
	var sum int64
	for i := range c.ends {
		sum += c.ends[i].Load()
	}
	return sum
}

func (c *Cluster) serve(ctx context.Context, conn net.Conn) {
	select {
	case <-c.started:
	case <-ctx.Done():
		return
	}
	reader := bufio.NewReader(conn)
	var in, out []byte
	for {
		var err error
		if in, err = serverwire.ReadFrame(reader, in, serverwire.MaxSize); err != nil {
			return
		}
		header, request, err := parse(in)
		if err != nil {
			return
		}
		answer, err := c.answer(request)
		if err != nil {
			return
		}
		out = header.EncodeResponse(out, answer)
		if _, err := conn.Write(out); err != nil {
			return
		}
	}
}

func parse(frame []byte) (serverwire.Header, kmsg.Request, error) {
	header, body, err := serverwire.ParseRequest(frame)
	if err != nil {
		return header, nil, err
	}
	if header.Key == kmsg.ApiVersions { // its version may be one that kmsg cannot read
		return header, header.NewRequest(), nil
	}
	request, err := header.DecodeRequest(body)
	return header, request, err
}

func (c *Cluster) answer(request kmsg.Request) (kmsg.Response, error) {
	switch answer := request.ResponseKind().(type) {
	case *kmsg.ApiVersionsResponse:
		if answer.ApiKeys = versions; answer.Version > 4 {
			answer.Version, answer.ErrorCode = 0, kerr.UnsupportedVersion.Code
		}
		return answer, nil
	case *kmsg.InitProducerIDResponse:
		answer.ProducerID = 1
		return answer, nil
	case *kmsg.MetadataResponse:
		c.describe(request.(*kmsg.MetadataRequest), answer)
		return answer, nil
	case *kmsg.ProduceResponse:
		return answer, c.discard(request.(*kmsg.ProduceRequest), answer)
	default:
		return nil, fmt.Errorf("%s is not served", kmsg.NameForKey(request.Key()))
	}
}

func (c *Cluster) describe(request *kmsg.MetadataRequest, answer *kmsg.MetadataResponse) {
	for id, broker := range c.brokers {
		addr := broker.Addr()
		answer.Brokers = append(answer.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(id), Host: addr.IP.String(), Port: int32(addr.Port)})
	}
	var names []string
	if request.Topics == nil {
		names = slices.Sorted(maps.Keys(c.topics))
	}
	for _, wanted := range request.Topics {
		if wanted.Topic != nil {
			names = append(names, *wanted.Topic)
		}
	}
	for _, name := range names {
		t, known := c.topics[name]
		described := kmsg.MetadataResponseTopic{Topic: &name, TopicID: [16]byte{1}, AuthorizedOperations: writeOnly}
		binary.BigEndian.PutUint64(described.TopicID[8:], uint64(t.first)<<32|uint64(t.count))
		if !known {
			described.ErrorCode = kerr.UnknownTopicOrPartition.Code
		}
		for partition := range t.count {
			replicas := []int32{(t.first + partition) % int32(len(c.brokers))}
			described.Partitions = append(described.Partitions,
				kmsg.MetadataResponseTopicPartition{Partition: partition, Leader: replicas[0], Replicas: replicas, ISR: replicas})
		}
		answer.Topics = append(answer.Topics, described)
	}
}

func (c *Cluster) discard(request *kmsg.ProduceRequest, answer *kmsg.ProduceResponse) error {
	for _, topic := range request.Topics {
		t := c.topics[topic.Topic]
		results := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		for i, batch := range topic.Partitions {
			if batch.Partition < 0 || batch.Partition >= t.count || len(batch.Records) < recordCountAt+4 {
				return fmt.Errorf("a bad batch for partition %d of %s", batch.Partition, topic.Topic)
			}
			count := int64(binary.BigEndian.Uint32(batch.Records[recordCountAt:]))
			results[i].Default()
			results[i].Partition, results[i].BaseOffset = batch.Partition, c.ends[t.first+batch.Partition].Add(count)-count
		}
		answer.Topics = append(answer.Topics, kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: results})
	}
	return nil
}

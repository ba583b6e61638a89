package trouble_test

import (
	"fmt"
	"math"
	"net"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
	"github.com/saramapipe/saramapipe/mocks"
)

// cluster serves one topic of the Kafka model through mock brokers, in memory.
//
// Every response takes the round trip, but dials and handshakes take no time: sarama
// holds a mutex through them, and a wait for a mutex stops the virtual clock. Our
// question for the cluster's ID shares the round trip of ApiVersions, and so takes none either.
type cluster struct {
	roundTrip time.Duration
	brokers   [nodes]*mocks.Broker

	mu          sync.Mutex // guards the fields below
	topic       *kafkamodel.Topic
	active      map[*fault]bool
	conns       [nodes][]net.Conn
	producerIDs int64
}

func host(node int32) string { return fmt.Sprintf("node%d.invalid", node) }

func address(node int32) string { return host(node) + ":9092" }

func newCluster(roundTrip time.Duration) *cluster {
	var leaders []int32
	for partition := range int32(partitions) {
		leaders = append(leaders, partition%nodes)
	}
	c := &cluster{roundTrip: roundTrip, topic: kafkamodel.NewTopic(kafkamodel.Release{}, math.MaxInt, leaders), active: map[*fault]bool{}}
	for node := range int32(nodes) {
		c.brokers[node] = mocks.NewBroker()
		c.brokers[node].Script(func(request kmsg.Request) mocks.Reply { return c.reply(node, request) })
	}
	return c
}

func (c *cluster) close() {
	for _, b := range c.brokers {
		b.Close()
	}
}

// schedule has a fault begin and end at its times, counted from now.
func (c *cluster) schedule(f *fault) {
	time.AfterFunc(f.from, func() {
		c.begin(f)
		time.AfterFunc(f.until-f.from, func() { c.end(f) })
	})
}

func (c *cluster) begin(f *fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.active[f] = true
	if f.kind == refusedDials {
		for _, conn := range c.conns[f.target] {
			_ = conn.Close()
		}
		c.conns[f.target] = nil
	}
}

func (c *cluster) end(f *fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.active, f)
	if f.kind == lostLeader {
		p := c.topic.Partitions[f.target]
		p.Leader, p.LeaderEpoch = (p.Leader+1)%nodes, p.LeaderEpoch+1
	}
}

// find returns the active fault of a kind that began last, if there is one.
func (c *cluster) find(kind faultKind, target int32) (found *fault) {
	for f := range c.active {
		if f.kind == kind && (f.target == target || kind == slowLookups) && (found == nil || f.from > found.from) {
			found = f
		}
	}
	return found
}

// Dial makes the cluster a Net.Proxy.Dialer. While a real refusal is on its way, even on
// loopback, sarama hands this load's whole queue to the broker that is about to fail. A
// refusal cannot take virtual time, so it yields to sarama's goroutines instead.
func (c *cluster) Dial(network, to string) (net.Conn, error) {
	conn, err := c.accept(network, to)
	if err != nil {
		for range records {
			runtime.Gosched()
		}
	}
	return conn, err
}

func (c *cluster) accept(network, to string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for node := range int32(nodes) {
		if to == address(node) && c.find(refusedDials, node) == nil {
			conn, err := c.brokers[node].Dial(network, to)
			if err == nil {
				c.conns[node] = append(c.conns[node], conn)
			}
			return conn, err
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
}

func (c *cluster) reply(node int32, request kmsg.Request) mocks.Reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply := mocks.Reply{Delay: c.roundTrip}
	switch request := request.(type) {
	case *kmsg.MetadataRequest:
		reply.Response = c.metadata()
		if request.Topics != nil && len(request.Topics) == 0 {
			reply.Delay = 0
		}
		if f := c.find(slowLookups, 0); f != nil {
			reply.Delay += f.delay
		}
	case *kmsg.InitProducerIDRequest:
		c.producerIDs++
		reply.Response = &kmsg.InitProducerIDResponse{ProducerID: c.producerIDs}
	case *kmsg.ProduceRequest:
		reply.Response = c.produce(node, request)
	default:
		reply.Delay = 0
	}
	return reply
}

func (c *cluster) metadata() kmsg.Response {
	response := kmsg.NewPtrMetadataResponse()
	response.ClusterID = new("trouble")
	for node := range int32(nodes) {
		response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: node, Host: host(node), Port: 9092})
	}
	listed := kmsg.MetadataResponseTopic{Topic: new(topic), TopicID: [16]byte{1}}
	for i, p := range c.topic.Partitions {
		partition := kmsg.MetadataResponseTopicPartition{Partition: int32(i), Leader: p.Leader, LeaderEpoch: p.LeaderEpoch}
		if c.find(lostLeader, int32(i)) != nil {
			partition.Leader, partition.ErrorCode = kafkamodel.NoLeader, int16(sarama.ErrLeaderNotAvailable)
		}
		listed.Partitions = append(listed.Partitions, partition)
	}
	response.Topics = append(response.Topics, listed)
	return response
}

func (c *cluster) produce(node int32, request *kmsg.ProduceRequest) kmsg.Response {
	response := kmsg.NewPtrProduceResponse()
	for _, sent := range request.Topics {
		results := kmsg.ProduceResponseTopic{Topic: sent.Topic, TopicID: sent.TopicID}
		for _, partition := range sent.Partitions {
			result := kmsg.NewProduceResponseTopicPartition()
			result.Partition = partition.Partition
			result.BaseOffset, result.ErrorCode = c.append(node, partition)
			results.Partitions = append(results.Partitions, result)
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

func (c *cluster) append(node int32, sent kmsg.ProduceRequestTopicPartition) (offset int64, code int16) {
	var batch kmsg.RecordBatch
	switch f := c.find(brokerError, sent.Partition); {
	case batch.ReadFrom(sent.Records) != nil:
		return -1, int16(sarama.ErrInvalidMessage)
	case c.find(lostLeader, sent.Partition) != nil:
		return -1, int16(sarama.ErrNotLeaderForPartition)
	case f != nil:
		return -1, int16(f.code)
	}
	result := c.topic.Produce(node, sent.Partition, kafkamodel.Batch{
		Producer: batch.ProducerID, Epoch: batch.ProducerEpoch, Sequence: batch.FirstSequence,
		Records: make([]kafkamodel.Record, batch.NumRecords),
	})
	return result.Offset, int16(result.Code)
}

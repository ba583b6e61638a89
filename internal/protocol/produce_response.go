package protocol

import (
	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
)

// missingPartition stands for a partition that a response leaves out. Nothing is
// known of its batch, just as if the network had lost the response.
var missingPartition = engine.PartitionResponse{
	Code: errcode.NetworkException, Err: sarama.ErrIncompleteResponse, Offset: -1, AppendTime: -1,
}

// Brokers is the producer's directory of brokers.
type Brokers interface {
	// Learn reports whether a broker has a known address, which it takes from a
	// Produce response's endpoints if need be.
	Learn(id int32, endpoints []kmsg.ProduceResponseBroker) bool
}

// ProduceDecoder pairs the partitions of a Produce response with the batches of
// its request. It is not safe for concurrent use.
type ProduceDecoder struct {
	brokers Brokers

	// Scratch for one response.
	index     map[partitionKey]int // where each partition stands in the request
	responses []engine.PartitionResponse
}

// partitionKey holds the topic's name or its ID, whichever the version uses.
type partitionKey struct {
	topic     string
	topicID   [16]byte
	partition int32
}

// NewProduceDecoder returns a decoder that passes on a response's CurrentLeader
// only if brokers has an address for it.
func NewProduceDecoder(brokers Brokers) *ProduceDecoder {
	return &ProduceDecoder{brokers: brokers, index: map[partitionKey]int{}}
}

// Decode returns one response for each batch, valid until the next call.
func (d *ProduceDecoder) Decode(batches []Batch, response *kmsg.ProduceResponse) []engine.PartitionResponse {
	clear(d.index)
	d.responses = d.responses[:0]
	for range batches {
		d.responses = append(d.responses, missingPartition)
	}

	next := 0
	for _, topic := range response.Topics {
		for j := range topic.Partitions {
			partition := &topic.Partitions[j]
			key := partitionKey{topic.Topic, topic.TopicID, partition.Partition}
			if i, ok := d.find(key, next, batches, response.Version); ok {
				d.responses[i], next = d.translate(partition, response), i+1
			}
		}
	}
	return d.responses
}

// find needs the index only once a response departs from the request's order.
func (d *ProduceDecoder) find(key partitionKey, guess int, batches []Batch, version int16) (int, bool) {
	if guess < len(batches) && keyOf(&batches[guess], version) == key {
		return guess, true
	}
	if len(d.index) == 0 {
		for i := range batches {
			d.index[keyOf(&batches[i], version)] = i
		}
	}
	i, ok := d.index[key]
	return i, ok
}

func keyOf(b *Batch, version int16) partitionKey {
	if version > lastNamedProduce {
		return partitionKey{topicID: b.TopicID, partition: b.Partition}
	}
	return partitionKey{topic: b.Topic, partition: b.Partition}
}

func (d *ProduceDecoder) translate(p *kmsg.ProduceResponseTopicPartition, response *kmsg.ProduceResponse) engine.PartitionResponse {
	if p.ErrorCode == 0 {
		return engine.PartitionResponse{Offset: max(p.BaseOffset, -1), AppendTime: max(p.LogAppendTime, -1)}
	}
	failure := engine.PartitionResponse{Code: errcode.Code(p.ErrorCode), Err: sarama.KError(p.ErrorCode), Offset: -1, AppendTime: -1}
	failure.Message = brokerMessage(p)
	for _, invalid := range p.ErrorRecords {
		failure.InvalidRecords = append(failure.InvalidRecords, invalid.RelativeOffset)
	}
	if leader := p.CurrentLeader; leader.LeaderID >= 0 && d.brokers.Learn(leader.LeaderID, response.Brokers) {
		failure.CurrentLeader = &engine.Leader{Broker: leader.LeaderID, Epoch: leader.LeaderEpoch}
	}
	return failure
}

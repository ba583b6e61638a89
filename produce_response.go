package saramapipe

import (
	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/errcode"
)

// missingAnswer stands for a partition that a response leaves out. Nothing is
// known of its batch, just as if the network had lost the answer.
var missingAnswer = engine.PartitionResponse{
	Code: errcode.NetworkException, Err: sarama.ErrIncompleteResponse, Offset: -1, AppendTime: -1,
}

// produceDecoder pairs a Produce response with the flight that it answers.
type produceDecoder struct {
	cluster *cluster
	index   map[partitionKey]int       // scratch: where each partition stands in the flight
	answers []engine.PartitionResponse // scratch
}

// partitionKey holds the topic's name or its ID, whichever the version uses.
type partitionKey struct {
	topic     string
	topicID   [16]byte
	partition int32
}

func newProduceDecoder(c *cluster) produceDecoder {
	return produceDecoder{cluster: c, index: map[partitionKey]int{}}
}

// decode returns one answer for each attempt, valid until the next call.
func (d *produceDecoder) decode(attempts []engine.RequestBatch[message], response *kmsg.ProduceResponse) []engine.PartitionResponse {
	clear(d.index)
	d.answers = d.answers[:0]
	for range attempts {
		d.answers = append(d.answers, missingAnswer)
	}

	next := 0
	for _, topic := range response.Topics {
		for j := range topic.Partitions {
			partition := &topic.Partitions[j]
			key := partitionKey{topic.Topic, topic.TopicID, partition.Partition}
			if i, ok := d.find(key, next, attempts, response.Version); ok {
				d.answers[i], next = d.answerIn(partition, response), i+1
			}
		}
	}
	return d.answers
}

// find needs the index only once a response departs from the request's order.
func (d *produceDecoder) find(key partitionKey, guess int, attempts []engine.RequestBatch[message], version int16) (int, bool) {
	if guess < len(attempts) && keyOf(&attempts[guess], version) == key {
		return guess, true
	}
	if len(d.index) == 0 {
		for i := range attempts {
			d.index[keyOf(&attempts[i], version)] = i
		}
	}
	i, ok := d.index[key]
	return i, ok
}

func keyOf(a *engine.RequestBatch[message], version int16) partitionKey {
	if version > lastNamedProduce {
		return partitionKey{topicID: a.TopicID, partition: a.Partition}
	}
	return partitionKey{topic: a.Topic, partition: a.Partition}
}

func (d *produceDecoder) answerIn(p *kmsg.ProduceResponseTopicPartition, response *kmsg.ProduceResponse) engine.PartitionResponse {
	if p.ErrorCode == 0 {
		return engine.PartitionResponse{Offset: max(p.BaseOffset, -1), AppendTime: max(p.LogAppendTime, -1)}
	}
	answer := engine.PartitionResponse{Code: errcode.Code(p.ErrorCode), Err: sarama.KError(p.ErrorCode), Offset: -1, AppendTime: -1}
	for _, culprit := range p.ErrorRecords {
		answer.InvalidRecords = append(answer.InvalidRecords, culprit.RelativeOffset)
	}
	if hint := p.CurrentLeader; hint.LeaderID >= 0 && d.cluster.reachable(hint.LeaderID, response.Brokers) {
		answer.CurrentLeader = &engine.Leader{Broker: hint.LeaderID, Epoch: hint.LeaderEpoch}
	}
	return answer
}

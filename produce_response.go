package saramapipe

import (
	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// missingAnswer stands for a partition that a response leaves out. Nothing is
// known of its batch, just as if the network had lost the answer.
var missingAnswer = engine.Answer{
	Code: int16(sarama.ErrNetworkException), Err: sarama.ErrIncompleteResponse, Offset: -1, AppendTime: -1,
}

// produceDecoder pairs a Produce response with the flight that it answers.
type produceDecoder struct {
	cluster *cluster
	index   map[partitionKey]int // scratch: where each partition stands in the flight
	answers []engine.Answer      // scratch
}

// partitionKey holds the topic's name or its ID, whichever the version uses.
type partitionKey struct {
	topic     string
	topicID   [16]byte
	partition int32
}

// decode returns one answer for each attempt, valid until the next call.
func (d *produceDecoder) decode(attempts []engine.Attempt[message], response *kmsg.ProduceResponse) []engine.Answer {
	if d.index == nil {
		d.index = map[partitionKey]int{}
	}
	clear(d.index)
	d.answers = d.answers[:0]
	for i := range attempts {
		key := partitionKey{partition: attempts[i].Partition}
		if response.Version > lastNamedProduce {
			key.topicID = attempts[i].TopicID
		} else {
			key.topic = attempts[i].Topic
		}
		d.index[key] = i
		d.answers = append(d.answers, missingAnswer)
	}

	for _, topic := range response.Topics {
		for j := range topic.Partitions {
			partition := &topic.Partitions[j]
			if i, ok := d.index[partitionKey{topic.Topic, topic.TopicID, partition.Partition}]; ok {
				d.answers[i] = d.answerIn(partition, response)
			}
		}
	}
	return d.answers
}

func (d *produceDecoder) answerIn(p *kmsg.ProduceResponseTopicPartition, response *kmsg.ProduceResponse) engine.Answer {
	if p.ErrorCode == 0 {
		return engine.Answer{Offset: max(p.BaseOffset, -1), AppendTime: max(p.LogAppendTime, -1)}
	}
	answer := engine.Answer{Code: p.ErrorCode, Err: sarama.KError(p.ErrorCode), Offset: -1, AppendTime: -1}
	for _, culprit := range p.ErrorRecords {
		answer.Culprits = append(answer.Culprits, culprit.RelativeOffset)
	}
	if hint := p.CurrentLeader; hint.LeaderID >= 0 && d.cluster.reachable(hint.LeaderID, response.Brokers) {
		answer.Hint = &engine.Leader{Broker: hint.LeaderID, Epoch: hint.LeaderEpoch}
	}
	return answer
}

package mocks

import (
	"crypto/rand"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

const (
	// rememberedBatches is how many of a producer's batches Kafka recognises again.
	rememberedBatches = 5
	// maxBatchBytes bounds a batch's records once they are decompressed.
	maxBatchBytes = 1 << 30
)

type topicLog struct {
	name       string
	id         [16]byte
	partitions []*partitionLog
}

type partitionLog struct {
	messages  []*sarama.ConsumerMessage
	producers map[int64]*producerState
}

type producerState struct {
	epoch   int16
	batches []rememberedBatch
}

type rememberedBatch struct {
	sequence, count int32
	offset          int64
}

// SetPartitions creates a topic, or gives it more partitions.
func (b *Broker) SetPartitions(topic string, count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	log := b.topics[topic]
	if log == nil {
		log = &topicLog{name: topic}
		_, _ = rand.Read(log.id[:]) // It never fails.
		b.topics[topic] = log
	}
	for len(log.partitions) < count {
		log.partitions = append(log.partitions, &partitionLog{producers: map[int64]*producerState{}})
	}
}

// Messages returns what a partition's log holds, as a read-uncommitted
// consumer would see it.
func (b *Broker) Messages(topic string, partition int32) []*sarama.ConsumerMessage {
	b.mu.Lock()
	defer b.mu.Unlock()
	if log := b.topics[topic].partition(partition); log != nil {
		return slices.Clone(log.messages)
	}
	return nil
}

func (t *topicLog) partition(index int32) *partitionLog {
	if t == nil || index < 0 || int(index) >= len(t.partitions) {
		return nil
	}
	return t.partitions[index]
}

// append stores one encoded batch and returns its offset.
func (t *topicLog) append(partition int32, encoded []byte) (int64, sarama.KError) {
	log := t.partition(partition)
	if log == nil {
		return -1, sarama.ErrUnknownTopicOrPartition
	}
	batch, err := serverwire.DecodeBatch(encoded, maxBatchBytes)
	if err != nil {
		return -1, sarama.ErrInvalidMessage
	}

	end := int64(len(log.messages))
	if offset, code := log.checkSequence(batch.Producer, int32(len(batch.Records)), end); offset != end {
		return offset, code
	}
	for i, r := range batch.Records {
		msg := &sarama.ConsumerMessage{
			Topic: t.name, Partition: partition, Offset: end + int64(i),
			Key: r.Key, Value: r.Value, Timestamp: time.UnixMilli(r.Timestamp),
		}
		for _, h := range r.Headers {
			msg.Headers = append(msg.Headers, &h)
		}
		log.messages = append(log.messages, msg)
	}
	return end, sarama.ErrNoError
}

// checkSequence returns end for a batch that is to be appended, the original
// offset for a duplicate, and otherwise an error.
func (l *partitionLog) checkSequence(producer recordbatch.Producer, count int32, end int64) (int64, sarama.KError) {
	if producer.ID < 0 {
		return end, sarama.ErrNoError
	}
	state := l.producers[producer.ID]
	switch {
	case state == nil || producer.Epoch > state.epoch && producer.Sequence == 0:
		state = &producerState{epoch: producer.Epoch}
		l.producers[producer.ID] = state
	case producer.Epoch < state.epoch:
		return -1, sarama.ErrInvalidProducerEpoch
	case producer.Epoch > state.epoch:
		return -1, sarama.ErrOutOfOrderSequenceNumber
	default:
		for _, known := range state.batches {
			if known.sequence == producer.Sequence && known.count == count {
				return known.offset, sarama.ErrNoError
			}
		}
		last := state.batches[len(state.batches)-1]
		if producer.Sequence != (last.sequence+last.count)&math.MaxInt32 {
			return -1, sarama.ErrOutOfOrderSequenceNumber
		}
	}
	state.batches = append(state.batches, rememberedBatch{producer.Sequence, count, end})
	state.batches = state.batches[max(len(state.batches)-rememberedBatches, 0):]
	return end, sarama.ErrNoError
}

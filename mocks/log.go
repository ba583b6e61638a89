package mocks

import (
	"crypto/rand"
	"math"
	"slices"

	"github.com/IBM/sarama"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rememberedBatches is how many of a producer's batches Kafka recognises again.
const rememberedBatches = 5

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
	var header kmsg.RecordBatch
	decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
		&kmsg.FetchResponseTopicPartition{RecordBatches: encoded}, decompressor{}, nil)
	if header.ReadFrom(encoded) != nil || decoded.Err != nil || len(decoded.Records) != int(header.NumRecords) {
		return -1, sarama.ErrInvalidMessage
	}

	end := int64(len(log.messages))
	if offset, code := log.checkSequence(&header, end); offset != end {
		return offset, code
	}
	for i, r := range decoded.Records {
		msg := &sarama.ConsumerMessage{
			Topic: t.name, Partition: partition, Offset: end + int64(i),
			Key: r.Key, Value: r.Value, Timestamp: r.Timestamp,
		}
		for _, h := range r.Headers {
			msg.Headers = append(msg.Headers, &sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
		}
		log.messages = append(log.messages, msg)
	}
	return end, sarama.ErrNoError
}

// checkSequence returns end for a batch that is to be appended, the original
// offset for a duplicate, and otherwise an error.
func (l *partitionLog) checkSequence(batch *kmsg.RecordBatch, end int64) (int64, sarama.KError) {
	if batch.ProducerID < 0 {
		return end, sarama.ErrNoError
	}
	state := l.producers[batch.ProducerID]
	switch {
	case state == nil || batch.ProducerEpoch > state.epoch && batch.FirstSequence == 0:
		state = &producerState{epoch: batch.ProducerEpoch}
		l.producers[batch.ProducerID] = state
	case batch.ProducerEpoch < state.epoch:
		return -1, sarama.ErrInvalidProducerEpoch
	case batch.ProducerEpoch > state.epoch:
		return -1, sarama.ErrOutOfOrderSequenceNumber
	default:
		for _, known := range state.batches {
			if known.sequence == batch.FirstSequence && known.count == batch.NumRecords {
				return known.offset, sarama.ErrNoError
			}
		}
		last := state.batches[len(state.batches)-1]
		if batch.FirstSequence != (last.sequence+last.count)&math.MaxInt32 {
			return -1, sarama.ErrOutOfOrderSequenceNumber
		}
	}
	state.batches = append(state.batches, rememberedBatch{batch.FirstSequence, batch.NumRecords, end})
	state.batches = state.batches[max(len(state.batches)-rememberedBatches, 0):]
	return end, sarama.ErrNoError
}

// decompressor is franz-go's, except for zstd: that one is closed by a
// finalizer, which would crash a test that made it in a synctest bubble.
type decompressor struct{}

func (decompressor) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec != kgo.CodecZstd {
		return kgo.DefaultDecompressor().Decompress(src, codec)
	}
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(src, nil)
}

package partitioner

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/message"
)

// blindTurnBytes ends a turn where batches cannot be seen, unless graceTime does so
// first. A larger batch would compress hardly better.
const blindTurnBytes = 64 << 10

// Sticky is the partitioner that keeps records without a key together. A [Router]
// leaves those records to [Rotations]; any other caller gets them from Partition.
type Sticky struct {
	sarama.DynamicConsistencyPartitioner // sarama's default, for keys

	rotation rotation
	indexes  []int32 // 0 to n-1, for the n of the latest call of Partition
}

// NewSticky returns a topic's partitioner.
func NewSticky(topic string) *Sticky {
	return &Sticky{DynamicConsistencyPartitioner: sarama.NewHashPartitioner(topic).(sarama.DynamicConsistencyPartitioner)}
}

// Partition implements sarama.Partitioner.
func (s *Sticky) Partition(msg *sarama.ProducerMessage, count int32) (int32, error) {
	switch {
	case count <= 0:
		return -1, sarama.ErrLeaderNotAvailable
	case s.MessageRequiresConsistency(msg):
		return s.DynamicConsistencyPartitioner.Partition(msg, count)
	case len(s.indexes) != int(count):
		s.indexes = make([]int32, count)
		for i := range count {
			s.indexes[i] = i
		}
	}
	return s.rotation.pick(s.indexes, msg.ByteSize(message.RecordFormat), time.Now(), func(int32) engine.QueueState {
		return engine.QueueState{Room: blindTurnBytes - s.rotation.turnBytes}
	}), nil
}

// Rotations places the records that [Sticky] leaves open, by topic. It goes by the
// engine's queues, so it belongs under the engine's lock.
type Rotations map[string]*rotation

// Pick returns the partition for an entry that has Among. The caller appends the
// record to it before it picks again.
func (rs Rotations) Pick(e *Entry, state func(topic string, partition int32) engine.QueueState) int32 {
	topic := e.Message.Source.Topic
	r := rs[topic]
	if r == nil {
		r = new(rotation)
		rs[topic] = r
	}
	return r.pick(e.Among, e.Size, e.Accepted, func(partition int32) engine.QueueState { return state(topic, partition) })
}

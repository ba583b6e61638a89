package partitioner

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/message"
)

// blindTurnBytes ends a turn where batches cannot be seen, unless graceTime does so
// first. A larger batch would compress hardly better.
const blindTurnBytes = 64 << 10

// Sticky is the partitioner that keeps records without a key together. A [Router]
// leaves those records to a [Choice]; any other caller gets them from Partition.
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

// Choice is what is left of routing a record, for when the engine's queues are in view.
// Beyond four words the compiler would copy it through memory, at a tenth of a record's CPU.
type Choice struct {
	topic    *topic
	writable []int32 // set if the topic's Sticky is still to choose among them
}

// Make sets Partition in the record's message if that is left, and returns its queue. The
// caller holds the engine's lock, which also guards the rotation, until it has appended
// the record.
func (c Choice) Make(r *message.Record, e *engine.Engine[message.Message], now time.Time) *engine.Partition[message.Message] {
	msg := r.Message.Source
	if c.writable != nil {
		msg.Partition = c.topic.partitioner.(*Sticky).rotation.pick(c.writable, r.Size, now, func(partition int32) engine.QueueState {
			return e.QueueState(c.topic.name, partition)
		})
	}
	return e.PartitionOf(&c.topic.queues, c.topic.name, msg.Partition)
}

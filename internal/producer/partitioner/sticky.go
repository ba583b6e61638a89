package partitioner

import (
	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// blindTurnBytes ends a turn where batches cannot be seen, unless graceTime does so
// first. A larger batch would compress hardly better.
const blindTurnBytes = 64 << 10

// Sticky is the partitioner that keeps records without a key together. A [Router]
// leaves those records to [Rotations]; any other caller gets them from Partition.
type Sticky struct {
	keys       sarama.Partitioner
	preferRack bool

	rotation rotation
	indexes  []int32 // 0 to n-1, for the n of the latest call of Partition
}

// NewSticky returns a topic's partitioner, which hands records with a key to keys.
func NewSticky(keys sarama.Partitioner, preferRack bool) *Sticky {
	return &Sticky{keys: keys, preferRack: preferRack}
}

// RequiresConsistency implements sarama.Partitioner.
func (s *Sticky) RequiresConsistency() bool { return s.keys.RequiresConsistency() }

// MessageRequiresConsistency implements sarama.DynamicConsistencyPartitioner.
func (s *Sticky) MessageRequiresConsistency(msg *sarama.ProducerMessage) bool {
	return msg.Key != nil && requiresConsistency(s.keys, msg)
}

func requiresConsistency(p sarama.Partitioner, msg *sarama.ProducerMessage) bool {
	if dynamic, ok := p.(sarama.DynamicConsistencyPartitioner); ok {
		return dynamic.MessageRequiresConsistency(msg)
	}
	return p.RequiresConsistency()
}

// Partition implements sarama.Partitioner.
func (s *Sticky) Partition(msg *sarama.ProducerMessage, count int32) (int32, error) {
	switch {
	case count <= 0:
		return -1, sarama.ErrLeaderNotAvailable
	case msg.Key != nil:
		return s.keys.Partition(msg, count)
	case len(s.indexes) != int(count):
		s.indexes = make([]int32, count)
		for i := range count {
			s.indexes[i] = i
		}
	}
	return s.rotation.pick(s.indexes, msg.ByteSize(message.RecordFormat), mono.Now(), func(int32) engine.QueueState {
		return engine.QueueState{Room: blindTurnBytes - s.rotation.turnBytes}
	}), nil
}

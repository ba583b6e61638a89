package saramapipe

import (
	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/producer/partitioner"
)

// NewStickyPartitioner is a [sarama.PartitionerConstructor] that makes fewer and
// larger batches, which compress better. Records with a key land where sarama's
// default partitioner puts them.
//
// Records without a key stay on one partition until its batch is sent or full, and
// then move on. Partitions get even shares of the bytes, except that a slow broker's
// get less. Behind sarama's own producer, or inside another partitioner, it cannot
// see batches or brokers, and moves on after 64 KiB or 10 ms.
func NewStickyPartitioner(topic string) sarama.Partitioner { return Sticky{}.NewPartitioner(topic) }

// Sticky holds the settings of the sticky partitioner. With its zero value,
// [Sticky.NewPartitioner] is [NewStickyPartitioner].
type Sticky struct {
	// Keys places the records that have a key. The default is sarama.NewHashPartitioner,
	// and sarama.NewMurmur2Partitioner puts keys where Java's producer does.
	Keys sarama.PartitionerConstructor

	// PreferRack keeps records without a key on the partitions whose leader's broker.rack is
	// the RackID of the sarama.Config (KIP-1123), which saves the traffic between zones. The
	// other partitions get none of them, so spread producers over the racks as the leaders are.
	//
	// Records go to all partitions while the rack has no leader of the topic, or has
	// acknowledged nothing for two seconds, and on your own sarama.Client until the producer
	// has looked the topic up. It has no effect behind sarama's own producer, or inside
	// another partitioner.
	PreferRack bool
}

// NewPartitioner is a [sarama.PartitionerConstructor].
func (s Sticky) NewPartitioner(topic string) sarama.Partitioner {
	if s.Keys == nil {
		s.Keys = sarama.NewHashPartitioner
	}
	return partitioner.NewSticky(s.Keys(topic), s.PreferRack)
}

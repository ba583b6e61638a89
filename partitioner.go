package saramapipe

import (
	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/partitioner"
)

// NewStickyPartitioner is a [sarama.PartitionerConstructor] that makes fewer and
// larger batches, which compress better. Records with a key land where sarama's
// default partitioner puts them.
//
// Records without a key stay on one partition until its batch is sent or full, and
// then move on. Partitions get even shares of the bytes, except that a slow broker's
// get less. Behind sarama's own producer, or inside another partitioner, it cannot
// see batches or brokers, and moves on after 64 KiB or 10 ms.
func NewStickyPartitioner(topic string) sarama.Partitioner { return partitioner.NewSticky(topic) }

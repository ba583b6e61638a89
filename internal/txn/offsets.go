package txn

import (
	"slices"

	"github.com/IBM/sarama"
)

// Offsets are the consumer offsets that were added under one group membership.
// They are committed under it, so that the coordinator can refuse those of a
// member that has since lost its partitions.
type Offsets struct {
	Group       sarama.ConsumerGroupMetadata
	ByPartition map[Partition]sarama.PartitionOffsetMetadata
}

type offsets []Offsets

// AddOffsets keeps copies until the commit. A partition's latest offset wins.
func (s *State) AddOffsets(added map[string][]*sarama.PartitionOffsetMetadata, group sarama.ConsumerGroupMetadata) error {
	if !s.IsOpen() {
		return sarama.ErrTransactionNotReady
	}
	i := slices.IndexFunc(s.offsets, func(o Offsets) bool { return sameMembership(o.Group, group) })
	if i < 0 {
		i, group.GroupInstanceID = len(s.offsets), clone(group.GroupInstanceID)
		s.offsets = append(s.offsets, Offsets{group, map[Partition]sarama.PartitionOffsetMetadata{}})
	}
	for topic, list := range added {
		for _, offset := range list {
			s.offsets.set(i, Partition{topic, offset.Partition}, *offset)
		}
	}
	s.offsets = slices.DeleteFunc(s.offsets, func(o Offsets) bool { return len(o.ByPartition) == 0 })
	return nil
}

func (all offsets) set(i int, p Partition, offset sarama.PartitionOffsetMetadata) {
	for _, o := range all {
		if o.Group.GroupID == all[i].Group.GroupID {
			delete(o.ByPartition, p)
		}
	}
	offset.Metadata = clone(offset.Metadata)
	all[i].ByPartition[p] = offset
}

// NextOffsets returns what the commit has to send next, if anything.
func (s *State) NextOffsets() (next Offsets, found bool) {
	if s.status != committing || len(s.offsets) == 0 {
		return Offsets{}, false
	}
	s.mayBeOpen = true
	return s.offsets[0], true
}

// OffsetsCommitted follows the TxnOffsetCommit of what NextOffsets returned.
func (s *State) OffsetsCommitted() { s.offsets = s.offsets[1:] }

func sameMembership(a, b sarama.ConsumerGroupMetadata) bool {
	aInstance, bInstance := a.GroupInstanceID, b.GroupInstanceID
	a.GroupInstanceID, b.GroupInstanceID = nil, nil
	return a == b && (aInstance == bInstance || aInstance != nil && bInstance != nil && *aInstance == *bInstance)
}

func clone(s *string) *string {
	if s == nil {
		return nil
	}
	copied := *s
	return &copied
}

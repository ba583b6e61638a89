package txn

import (
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// collisionWait is the default of a broker's add.partitions.to.txn.retry.backoff.ms. Under
// [Implicit], a Produce waits that long if the coordinator is adding another partition.
const collisionWait = 20 * time.Millisecond

// Offsets are the consumer offsets that were added under one group membership.
// They are committed under it, so that the coordinator can refuse those of a
// member that has since lost its partitions.
type Offsets struct {
	Group       sarama.ConsumerGroupMetadata
	ByPartition map[Partition]sarama.PartitionOffsetMetadata

	added, acked bool // by AddOffsetsToTxn and by TxnOffsetCommit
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
		s.offsets = append(s.offsets, Offsets{Group: group, ByPartition: map[Partition]sarama.PartitionOffsetMetadata{}})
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

// OffsetsGoBesideRecords reports whether a commit is to send its offsets before the records
// have their results. That saves a round trip, but under [Implicit] risks a collision.
func (s *State) OffsetsGoBesideRecords() bool {
	return s.Protocol != Implicit || s.unqueued.RoundTrip >= collisionWait
}

// NextOffsets returns what the commit has to send next, if anything, and by which request.
// Offsets take effect only with EndTxn, so they need not wait for the records.
func (s *State) NextOffsets() (next Offsets, by Request, found bool) {
	unacked, found := s.offsets.firstUnacked()
	if !found || s.status != committing {
		return next, by, false
	}
	s.mayBeOpen = true
	if !unacked.added && s.Protocol != Implicit {
		return *unacked, AddOffsetsToTxn, true
	}
	return *unacked, TxnOffsetCommit, true
}

// RecordsSettled notes that all records have their results. If they took longer than the
// offsets by more than a round trip, the offsets of a member are due again. Only TxnOffsetCommit
// checks that it still has its partitions, and a consumer that has taken them over need not
// wait for pending offsets: sarama's does so only under ReadCommitted, and not in every version.
func (s *State) RecordsSettled(now mono.Time) {
	if s.decided || !now.After(s.offsetsFresh) {
		return
	}
	for i := range s.offsets {
		o := &s.offsets[i]
		o.acked = o.acked && o.Group.MemberID == ""
	}
}

func (all offsets) firstUnacked() (_ *Offsets, found bool) {
	if i := slices.IndexFunc(all, func(o Offsets) bool { return !o.acked }); i >= 0 {
		return &all[i], true
	}
	return nil, false
}

func (all offsets) onAdded() {
	if o, found := all.firstUnacked(); found {
		o.added = true
	}
}

func (all offsets) onAcked() {
	if o, found := all.firstUnacked(); found {
		o.acked = true
	}
}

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

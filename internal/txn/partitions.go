package txn

import "github.com/saramapipe/saramapipe/internal/syncx/mono"

// maxAdding is how many AddPartitionsToTxn requests may be under way. They are spread over
// the round trip, and leave no faster than the coordinator serves them.
const maxAdding = 16

// Partition names a topic partition.
type Partition struct {
	Topic string
	Index int32
}

// partitions are those that a transaction has to add by AddPartitionsToTxn.
type partitions struct {
	used    map[Partition]struct{}
	toAdd   []Partition // those that no request has named yet
	adding  int         // requests that have not ended
	lastAdd mono.Time   // when the latest began
}

// Use notes a record for p, and reports whether p has to wait for AddPartitionsToTxn.
func (s *State) Use(p Partition) (wait bool) {
	if s.Protocol == Implicit {
		s.mayBeOpen = true
		return false
	}
	if _, used := s.used[p]; used {
		return false
	}
	if s.used == nil {
		s.used = map[Partition]struct{}{}
	}
	s.used[p] = struct{}{}
	s.toAdd = append(s.toAdd, p)
	return true
}

// WantsPartitions reports whether a partition waits for an AddPartitionsToTxn to begin.
func (s *State) WantsPartitions() bool { return len(s.toAdd) > 0 && s.failure == nil }

// NextPartitions begins an AddPartitionsToTxn, which [State.Apply] must end. If none is due,
// it returns when to ask again, or zero if that takes another event. flushing says that
// someone waits for the records, so that no more are to be expected.
func (s *State) NextPartitions(now mono.Time, flushing bool) (_ []Partition, askAgain mono.Time) {
	if !s.WantsPartitions() || s.adding == maxAdding {
		return nil, 0
	}
	due := s.lastAdd.Add(max(s.unqueued.RoundTrip/maxAdding, s.unqueued.service()))
	if s.adding > 0 && !flushing && due.After(now) {
		return nil, due
	}
	s.adding, s.lastAdd, s.mayBeOpen = s.adding+1, now, true
	return s.MorePartitions(), 0
}

// MorePartitions returns those that an attempt of a request under way is to name as well.
func (s *State) MorePartitions() (more []Partition) {
	if s.failure == nil {
		more, s.toAdd = s.toAdd, nil
	}
	return more
}

// IsAdding reports whether an AddPartitionsToTxn is under way. EndTxn must not overtake it.
func (s *State) IsAdding() bool { return s.adding > 0 }

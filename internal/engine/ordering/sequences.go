package ordering

import "math"

// ProducerID is a producer ID with its epoch.
type ProducerID struct {
	ID    int64
	Epoch int16
}

// NoProducerID is what an unnumbered batch carries.
var NoProducerID = ProducerID{ID: -1, Epoch: -1}

// Bump returns the same ID with the next epoch, unless there is none.
func (id ProducerID) Bump() (next ProducerID, ok bool) {
	if id.Epoch == math.MaxInt16 {
		return NoProducerID, false
	}
	return ProducerID{ID: id.ID, Epoch: id.Epoch + 1}, true
}

// BatchHeader is what a batch's header says about its producer. All three
// numbers are -1 in an unnumbered batch.
type BatchHeader struct {
	ProducerID
	Sequence int32
}

// sequenceState is a stream's state under one producer ID and epoch. Its
// sequences are exclusive ends, and wrap only in a [BatchHeader].
type sequenceState struct {
	active    bool
	id        ProducerID
	next      int64
	acked     int64 // the end of the latest batch that has succeeded
	abandoned int64 // the end of the latest batch that failed while maybe written
	gaveUp    bool  // a batch has failed while it had its sequences
	fenced    bool  // to be given up as soon as nothing is in flight

	leftBehind   bool // they were sent to another cluster than the present one
	oldLog       bool // they continue a log that has been replaced
	startRefused bool // sequence 0 was refused, and nothing acknowledged since
	gap          gap
}

// gap is the start of the first batch that was withdrawn, or given up unwritten.
type gap struct {
	open     bool
	sequence int64
}

func (s *sequenceState) acknowledge(end int64) {
	s.acked, s.startRefused, s.oldLog = max(s.acked, end), false, false
	s.gap.open = s.gap.open && s.gap.sequence >= end
}

func (s *sequenceState) openGap(sequence int64) {
	if s.active && (!s.gap.open || sequence < s.gap.sequence) {
		s.gap = gap{open: true, sequence: sequence}
	}
}

// hasHole reports whether the broker may wait for sequences that will never come.
func (s *sequenceState) hasHole() bool { return s.gap.open || s.abandoned > s.acked }

func (s *sequenceState) rewind() { s.next, s.gap = s.gap.sequence, gap{} }

func (s *sequenceState) header(sequence int64) BatchHeader {
	if !s.active {
		return BatchHeader{NoProducerID, -1}
	}
	return BatchHeader{s.id, int32(sequence & math.MaxInt32)}
}

// isLast reports whether a sequence is the last before the wrap. A broker that compares
// plain numbers recognises no batch once it has written that one, so it goes alone.
func isLast(sequence int64) bool { return sequence&math.MaxInt32 == math.MaxInt32 }

package txn

import "time"

// A transaction's first AddPartitionsToTxn goes alone, and so does each partition's first
// batch. If they left with its first record, those close behind would wait a round trip.
// So the start of a transaction is held until its commit or a flush, but for no longer than
// min(round trip / holdShare, maxStartHold), and only if that would have gained a record
// in the last transaction.
const (
	holdShare    = 16
	maxStartHold = 5 * time.Millisecond
)

// StartHold learns whether transactions begin with several records close together.
type StartHold struct {
	hold time.Duration

	records       int
	first, second time.Time // when those records of the open transaction came
}

// OnRecord returns how long to hold the transaction's start, if this is its first record.
func (s *StartHold) OnRecord(now time.Time) (hold time.Duration) {
	switch s.records++; s.records {
	case 1:
		s.first = now
		return s.hold
	case 2:
		s.second = now
	}
	return 0
}

// OnEnd takes the time that the transaction's EndTxn took.
func (s *StartHold) OnEnd(roundTrip time.Duration) {
	hold := min(roundTrip/holdShare, maxStartHold)
	switch {
	case s.records == 0:
		hold = s.hold
	case s.records == 1 || s.second.Sub(s.first) >= hold:
		hold = 0
	}
	*s = StartHold{hold: hold}
}

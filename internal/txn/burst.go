package txn

import "time"

// A transaction's first AddPartitionsToTxn goes alone, and so does each partition's first
// batch. If they left with the first record of a burst, the others would wait a round trip.
// So the start of a transaction is held until its commit or a flush, but for no longer than
// min(round trip / burstShare, maxBurstHold), and only if that would have gained a record
// in the last transaction.
const (
	burstShare   = 16
	maxBurstHold = 5 * time.Millisecond
)

// Burst learns whether transactions begin with a burst of records.
type Burst struct {
	hold time.Duration

	records       int
	first, second time.Time // when those records of the open transaction came
}

// OnRecord returns how long to hold the transaction's start, if this is its first record.
func (b *Burst) OnRecord(now time.Time) (hold time.Duration) {
	switch b.records++; b.records {
	case 1:
		b.first = now
		return b.hold
	case 2:
		b.second = now
	}
	return 0
}

// OnEnd takes the time that the transaction's EndTxn took.
func (b *Burst) OnEnd(roundTrip time.Duration) {
	hold := min(roundTrip/burstShare, maxBurstHold)
	switch {
	case b.records == 0:
		hold = b.hold
	case b.records == 1 || b.second.Sub(b.first) >= hold:
		hold = 0
	}
	*b = Burst{hold: hold}
}

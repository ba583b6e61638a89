package audit

import "slices"

// Limits says what a producer whose retries outlast every fault may still get wrong: only
// what no pipelining client can help once a broker has forgotten it. The log shows where
// that was, since only a broker without state takes a sequence other than the next.
type Limits uint8

const (
	// AnyFailure allows every failure, and no duplicate.
	AnyFailure Limits = iota
	// WithReadBack allows the failure of the records that a gap in the sequences has skipped.
	WithReadBack
	// WithoutReadBack also allows the four batches before a gap to fail, and an unchanged
	// resend of one of the latest five to be stored again.
	WithoutReadBack
)

// recognisedBatches is how many of a producer's latest batches a broker remembers.
const recognisedBatches = 5

// lapses finds where brokers had forgotten a producer, and which records that excuses.
type lapses struct {
	limits    Limits
	histories map[producerState]*history
	gaps      map[int32][]gap // by partition
	beforeGap map[ID]bool
}

// producerState is what a broker keeps sequences under.
type producerState struct {
	stream
	producerID int64
	epoch      int16
}

type history struct {
	next     int32         // the sequence after the highest so far
	latest   []storedBatch // at most recognisedBatches, oldest first
	position position      // of the batch that is being read
}

type storedBatch struct {
	sequence int32
	records  []ID
}

// position is where a batch lies among those that its producer had stored before.
type position uint8

const (
	ahead position = iota
	amongLatest
	behind
)

// gap holds the records of a partition between two that are neighbours in the log.
type gap struct{ after, before ID }

func newLapses(limits Limits) *lapses {
	return &lapses{limits: limits, histories: map[producerState]*history{}, gaps: map[int32][]gap{}, beforeGap: map[ID]bool{}}
}

// see takes each of the producer's records in the log, with the latest of its stream so
// far. It reports whether the record may be there twice.
func (l *lapses) see(id, previous ID, in stream, stored Stored) (mayRepeat bool) {
	batch := stored.Batch
	if l.limits == AnyFailure || batch.ProducerID < 0 {
		return false
	}
	key := producerState{in, batch.ProducerID, batch.Epoch}
	if l.histories[key] == nil {
		l.histories[key] = new(history)
	}
	h := l.histories[key]
	if stored.Offset == batch.Offset {
		if batch.Sequence > h.next {
			l.addGap(in.partition, gap{previous, id}, h)
		}
		h.begin(batch)
	}
	if h.position == ahead && len(h.latest) > 0 {
		current := &h.latest[len(h.latest)-1]
		current.records = append(current.records, id)
	}
	return l.limits == WithoutReadBack && h.position == amongLatest
}

func (l *lapses) addGap(partition int32, g gap, h *history) {
	l.gaps[partition] = append(l.gaps[partition], g)
	if l.limits == WithoutReadBack {
		for _, batch := range lastOf(h.latest, recognisedBatches-1) {
			for _, id := range batch.records {
				l.beforeGap[id] = true
			}
		}
	}
}

func (h *history) begin(batch Batch) {
	switch {
	case batch.Sequence >= h.next:
		h.position, h.next = ahead, batch.Sequence+batch.Count
		h.latest = lastOf(append(h.latest, storedBatch{sequence: batch.Sequence}), recognisedBatches)
	case slices.ContainsFunc(h.latest, func(b storedBatch) bool { return b.sequence == batch.Sequence }):
		h.position = amongLatest
	default:
		h.position = behind
	}
}

func lastOf(batches []storedBatch, count int) []storedBatch {
	return batches[max(len(batches)-count, 0):]
}

func (l *lapses) mayFail(id ID, partition int32) bool {
	return l.limits == AnyFailure || l.beforeGap[id] ||
		slices.ContainsFunc(l.gaps[partition], func(g gap) bool { return g.after < id && id < g.before })
}

func (l *lapses) gapCount() (count int) {
	for _, gaps := range l.gaps {
		count += len(gaps)
	}
	return count
}

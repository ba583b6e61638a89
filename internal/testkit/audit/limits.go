package audit

import "slices"

// Limits says what a producer whose retries outlast every fault may still get wrong: only
// what no pipelining client can help once a broker has forgotten it. The log mostly shows where
// that was, since only a broker without state takes a sequence other than the next. But one that
// forgets between two batches that it stores leaves no trace: see [Ledger.BeginExpiry].
type Limits uint8

const (
	// AnyFailure allows every failure, and no duplicate.
	AnyFailure Limits = iota
	// WithReadBack allows the failure of the records that a gap in the sequences has skipped.
	WithReadBack
	// WithoutReadBack also allows the four batches before a gap to fail, or during an expiry
	// those before a success, and an unchanged resend of one of the latest five to be stored again.
	WithoutReadBack
)

// recognisedBatches is how many of a producer's latest batches a broker remembers.
const recognisedBatches = 5

// lapses finds where brokers had forgotten a producer, and which records that excuses.
type lapses struct {
	limits    Limits
	histories map[producerState]*history
	gaps      map[int32][]gap // by partition
	forgotten map[ID]bool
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
	return &lapses{limits: limits, histories: map[producerState]*history{}, gaps: map[int32][]gap{}, forgotten: map[ID]bool{}}
}

// see takes each of the producer's records in the log, with the latest of its stream so
// far. It reports whether the record may be there twice. overtook says that it has succeeded,
// and that the previous one has failed during an expiry.
func (l *lapses) see(id, previous ID, in stream, stored Stored, overtook bool) (mayRepeat bool) {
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
			l.gaps[in.partition] = append(l.gaps[in.partition], gap{previous, id})
		}
		if batch.Sequence > h.next || batch.Sequence == h.next && overtook {
			l.forget(h)
		}
		h.begin(batch)
	}
	if h.position == ahead && len(h.latest) > 0 {
		current := &h.latest[len(h.latest)-1]
		current.records = append(current.records, id)
	}
	return l.limits == WithoutReadBack && h.position == amongLatest
}

// forget notes the batches whose resends a broker that has just lost its state cannot recognise.
func (l *lapses) forget(h *history) {
	if l.limits == WithoutReadBack {
		for _, batch := range lastOf(h.latest, recognisedBatches-1) {
			for _, id := range batch.records {
				l.forgotten[id] = true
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
	return l.limits == AnyFailure || l.forgotten[id] || l.isInGap(id, partition)
}

// mayFill reports whether a record may be resent into a gap that the producer could not see.
func (l *lapses) mayFill(id ID, partition int32) bool {
	return l.limits == WithoutReadBack && l.isInGap(id, partition)
}

func (l *lapses) isInGap(id ID, partition int32) bool {
	return slices.ContainsFunc(l.gaps[partition], func(g gap) bool { return g.after < id && id < g.before })
}

func (l *lapses) gapCount() (count int) {
	for _, gaps := range l.gaps {
		count += len(gaps)
	}
	return count
}

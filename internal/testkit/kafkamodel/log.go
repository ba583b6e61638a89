package kafkamodel

import (
	"maps"
	"slices"
)

const rememberedBatches = 5

// Entry is a batch in a log, or a transaction marker, which has no records but takes an offset.
type Entry struct {
	Batch
	Offset int64
	commit bool // of a marker
}

func (e Entry) isMarker() bool { return len(e.Records) == 0 }

// End is the offset that follows it.
func (e Entry) End() int64 { return e.Offset + int64(max(len(e.Records), 1)) }

// producerState is what a broker keeps of one producer on one partition.
type producerState struct {
	epoch         int16
	next          int32   // the sequence that is due
	latest        []Entry // of that epoch
	inTransaction bool
}

// Log is one replica of a partition, with the producer state that its broker derives from it.
type Log struct {
	entries   []Entry
	committed int64 // how far enough replicas have it
	exposed   int64 // how far it can be read all the same
	producers map[int64]producerState
}

func newLog() *Log { return &Log{producers: map[int64]producerState{}} }

// Entries returns the log's batches, oldest first.
func (l *Log) Entries() []Entry { return l.entries }

func (l *Log) end() int64 {
	if len(l.entries) == 0 {
		return 0
	}
	return l.entries[len(l.entries)-1].End()
}

// remembered returns the entry that a batch is a duplicate of, if the broker can still tell.
func (l *Log) remembered(batch Batch) (Entry, bool) {
	for _, known := range l.producers[batch.Producer].latest {
		if known.Epoch == batch.Epoch && known.Sequence == batch.Sequence && known.lastSequence() == batch.lastSequence() {
			return known, true
		}
	}
	return Entry{}, false
}

func (l *Log) checkSequence(batch Batch, release Release) Code {
	state, known := l.producers[batch.Producer]
	switch {
	case batch.Producer == NoProducer:
		return None
	case !known && release.RejectsUnknownProducers && batch.Sequence != 0:
		return UnknownProducerID
	case !known:
		return None
	case batch.Epoch < state.epoch:
		return InvalidProducerEpoch
	}
	if batch.Epoch == state.epoch && batch.Sequence != state.next || batch.Epoch > state.epoch && batch.Sequence != 0 {
		return OutOfOrderSequenceNumber
	}
	return None
}

func (l *Log) append(entry Entry) {
	l.entries = append(l.entries, entry)
	if entry.Producer == NoProducer {
		return
	}
	state := l.producers[entry.Producer]
	if state.epoch != entry.Epoch {
		state = producerState{epoch: entry.Epoch}
	}
	state.inTransaction = entry.Transactional
	if !entry.isMarker() {
		state.next = sequenceAfter(entry.lastSequence(), 1)
		state.latest = append(state.latest[max(len(state.latest)+1-rememberedBatches, 0):], entry)
	}
	l.producers[entry.Producer] = state
}

// AppendMarker ends a transaction. The coordinator waits for it to be replicated.
func (l *Log) AppendMarker(m Marker) {
	l.append(Entry{Batch: Batch{Producer: m.Producer, Epoch: m.Epoch}, Offset: l.end(), commit: m.Commit})
	l.Replicate()
}

// ReadsAsCommitted reports whether a read-committed consumer is given the entry at an index.
func (l *Log) ReadsAsCommitted(index int) bool {
	entry := l.entries[index]
	if !entry.Transactional {
		return true
	}
	for _, later := range l.entries[index:] {
		if later.isMarker() && later.Producer == entry.Producer {
			return later.commit
		}
	}
	return false
}

// follower returns a replica that lacks up to lag of the newest batches, but none that is committed. It has built
// its own producer state while replicating, so it remembers what the leader may have forgotten.
func (l *Log) follower(lag int) *Log {
	keep := len(l.entries) - min(lag, l.Uncommitted())
	replica := newLog()
	replica.committed = l.committed
	for _, entry := range l.entries[:keep] {
		replica.append(entry)
	}
	return replica
}

// Uncommitted returns how many batches too few replicas have.
func (l *Log) Uncommitted() (batches int) {
	for batches < len(l.entries) && l.entries[len(l.entries)-1-batches].Offset >= l.committed {
		batches++
	}
	return batches
}

// Committed is the offset up to which enough replicas have the log.
func (l *Log) Committed() int64 { return l.committed }

// Replicate commits everything in the log.
func (l *Log) Replicate() { l.committed = l.end() }

// Expose moves the high watermark to the end although the leader is the only replica in sync, as brokers before 3.7 do.
func (l *Log) Expose() { l.exposed = l.end() }

// ReloadSnapshot is what a restart does to producer state: a snapshot holds only each producer's last batch.
func (l *Log) ReloadSnapshot() {
	for producer, state := range l.producers {
		state.latest = slices.Clone(state.latest[max(len(state.latest)-1, 0):])
		l.producers[producer] = state
	}
}

// ExpireOld forgets the producers whose last batch has old timestamps, and reports whether there were any.
func (l *Log) ExpireOld() bool {
	return l.expire(func(latest []Entry) bool { return len(latest) > 0 && latest[len(latest)-1].old() })
}

// ExpireAll forgets every producer, as a long silence or a very short producer.id.expiration.ms does.
func (l *Log) ExpireAll() { l.expire(func([]Entry) bool { return true }) }

// expire spares a producer whose transaction is open.
func (l *Log) expire(due func(latest []Entry) bool) bool {
	before := len(l.producers)
	maps.DeleteFunc(l.producers, func(_ int64, state producerState) bool { return !state.inTransaction && due(state.latest) })
	return len(l.producers) < before
}

// Knows reports whether the broker has state for a producer.
func (l *Log) Knows(producer int64) bool {
	_, known := l.producers[producer]
	return known
}

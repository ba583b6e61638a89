package kafkamodel

import (
	"maps"
	"slices"
)

const rememberedBatches = 5

// Entry is a batch in a log.
type Entry struct {
	Batch
	Offset int64
}

func (e Entry) end() int64 { return e.Offset + int64(len(e.Records)) }

// Log is one replica of a partition, with the producer state that its broker derives from it.
type Log struct {
	entries   []Entry
	committed int64             // the high watermark
	producers map[int64][]Entry // the latest batches of each producer's latest epoch
}

func newLog() *Log { return &Log{producers: map[int64][]Entry{}} }

// Entries returns the log's batches, oldest first.
func (l *Log) Entries() []Entry { return l.entries }

func (l *Log) end() int64 {
	if len(l.entries) == 0 {
		return 0
	}
	return l.entries[len(l.entries)-1].end()
}

// admit checks a batch's sequence numbers and appends it, unless it is a duplicate that is still remembered.
func (l *Log) admit(batch Batch, release Release) (entry Entry, duplicate bool, code Code) {
	if batch.Producer != NoProducer {
		latest := l.producers[batch.Producer]
		for _, known := range latest {
			if known.Epoch == batch.Epoch && known.Sequence == batch.Sequence && known.lastSequence() == batch.lastSequence() {
				return known, true, None
			}
		}
		if code := checkSequence(latest, batch, release); code != None {
			return Entry{}, false, code
		}
	}
	entry = Entry{Batch: batch, Offset: l.end()}
	l.append(entry)
	return entry, false, None
}

func checkSequence(latest []Entry, batch Batch, release Release) Code {
	if len(latest) == 0 {
		if release.RejectsUnknownProducers && batch.Sequence != 0 {
			return UnknownProducerID
		}
		return None
	}
	last := latest[len(latest)-1]
	switch {
	case batch.Epoch < last.Epoch:
		return InvalidProducerEpoch
	case batch.Epoch > last.Epoch && batch.Sequence != 0,
		batch.Epoch == last.Epoch && batch.Sequence != sequenceAfter(last.lastSequence(), 1):
		return OutOfOrderSequenceNumber
	}
	return None
}

func (l *Log) append(entry Entry) {
	l.entries = append(l.entries, entry)
	if entry.Producer == NoProducer {
		return
	}
	latest := l.producers[entry.Producer]
	switch {
	case len(latest) > 0 && latest[0].Epoch != entry.Epoch:
		latest = nil
	case len(latest) == rememberedBatches:
		latest = latest[1:]
	}
	l.producers[entry.Producer] = append(latest, entry)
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

// Uncommitted returns how many batches lie beyond the high watermark.
func (l *Log) Uncommitted() (batches int) {
	for batches < len(l.entries) && l.entries[len(l.entries)-1-batches].Offset >= l.committed {
		batches++
	}
	return batches
}

// Replicate commits everything in the log.
func (l *Log) Replicate() { l.committed = l.end() }

// ReloadSnapshot is what a restart does to producer state: a snapshot holds only each producer's last batch.
func (l *Log) ReloadSnapshot() {
	for producer, latest := range l.producers {
		l.producers[producer] = slices.Clone(latest[len(latest)-1:])
	}
}

// ExpireOld forgets the producers whose last batch has old timestamps, and reports whether there were any.
func (l *Log) ExpireOld() bool {
	before := len(l.producers)
	maps.DeleteFunc(l.producers, func(_ int64, latest []Entry) bool { return latest[len(latest)-1].old() })
	return len(l.producers) < before
}

// ExpireAll forgets every producer, as a long silence or a very short producer.id.expiration.ms does.
func (l *Log) ExpireAll() { clear(l.producers) }

// Knows reports whether the broker has state for a producer.
func (l *Log) Knows(producer int64) bool { return len(l.producers[producer]) > 0 }

package engine

import (
	"math"
	"slices"
	"time"
)

const (
	// batchOverhead is what sarama counts for a batch's header. Using its figure
	// keeps our batches no larger than its own.
	batchOverhead = 49
	// oldAge is the timestamp age from which a broker may drop our producer
	// state at any moment, since it ages that state by record timestamps.
	oldAge = time.Hour
	// openShare is the part of DeliveryTimeout for which a batch takes records.
	// They all expire with the first, so none loses more than this share.
	openShare = 10
)

// Record is one message with the facts that the engine needs about it.
type Record[M any] struct {
	Message M
	// Size is an upper bound of its bytes on the wire.
	Size int
	// Cost is the memory that it holds until its result is reported.
	Cost int
	// Timestamp is in milliseconds since 1970.
	Timestamp int64
}

// Result is the common outcome of consecutive records of one partition.
type Result[M any] struct {
	Records []Record[M]
	// Err is nil if the records are in the log.
	Err error
	// Doubtful says that the records may be in the log in spite of Err.
	MaybeWritten bool
	// Offset is that of the first record, or -1 if it is not known.
	Offset int64
	// AppendTime is the broker's timestamp in milliseconds, or -1 if it set none.
	AppendTime int64
}

// A batch stays in its partition from its first record until its result.
type batch[M any] struct {
	records      []Record[M] // nil once finished
	count        int
	size         int
	maxTimestamp int64
	accepted     time.Time     // of the first record
	lateness     time.Duration // by how much its records came after the first, in sum
	sealed       bool          // takes no more records

	// sequence counts on without wrapping; only the wire format wraps it.
	sequence int64
	sent     bool
	round    int      // the last round in which it was resent
	lane     *Conn[M] // the connection on which it awaits an answer, if any
	pinned   bool     // a writer is reading its records

	// doubtful is set once any attempt went unanswered or got an error that may
	// follow a write. It holds until the batch is settled or renumbered.
	doubtful bool
	failures int   // its own attempts that failed
	stalls   int   // chances that it missed because nothing could be sent
	waits    int   // attempts that came too soon after the previous transaction
	cause    error // the latest failure, which a result would carry
}

func (b *batch[M]) add(r *Record[M]) {
	if b.count == 0 {
		b.size, b.maxTimestamp = batchOverhead, math.MinInt64
	}
	b.records = append(b.records, *r)
	b.count++
	b.size += r.Size
	b.maxTimestamp = max(b.maxTimestamp, r.Timestamp)
}

// part returns a batch with b's history that holds only the given records,
// numbered from skip sequences into b's range.
func (b *batch[M]) part(records []Record[M], skip int) *batch[M] {
	part := *b
	part.records, part.count = make([]Record[M], 0, len(records)), 0
	part.sequence += int64(skip)
	for i := range records {
		part.add(&records[i])
	}
	return &part
}

func (b *batch[M]) finished() bool { return b.records == nil }

// end is the sequence that follows b's last record.
func (b *batch[M]) end() int64 { return b.sequence + int64(b.count) }

// waitingUntil is the time that b's records have waited, in sum.
func (b *batch[M]) waitingUntil(now time.Time) time.Duration {
	return time.Duration(b.count)*now.Sub(b.accepted) - b.lateness
}

func (b *batch[M]) spentRetries() int { return b.failures + b.stalls }

func (b *batch[M]) isOld(now time.Time) bool {
	return b.maxTimestamp < now.Add(-oldAge).UnixMilli()
}

// append adds r to the newest batch or to a fresh one, and reports whether that
// filled a batch.
func (p *Partition[M]) append(r *Record[M], accepted time.Time) (filled bool) {
	opts := &p.engine.opts
	var open *batch[M]
	if n := len(p.unsent); n > 0 && !p.unsent[n-1].sealed {
		open = p.unsent[n-1]
		filled = open.size+r.Size >= opts.MaxBatchBytes
		aged := opts.DeliveryTimeout > 0 && accepted.Sub(open.accepted) > opts.DeliveryTimeout/openShare
		open.sealed = filled || aged
	}
	if open == nil || open.sealed {
		open = p.engine.spares.newBatch()
		open.accepted = accepted
		p.unsent = append(p.unsent, open)
		p.watchDeadline(open)
	}
	if len(open.records) == cap(open.records) {
		open.records = p.engine.spares.grow(open.records, p.usualCount)
		p.usualCount = 0 // Batches that queue up in an outage get no room in advance.
	}
	open.add(r)
	open.lateness += accepted.Sub(open.accepted)
	open.stalls = 0 // The new record is owed all of its retries.
	p.cost += r.Cost
	if open.count == opts.MaxRequestRecords {
		open.sealed, filled = true, true
	}
	return filled
}

// succeed reports b as written.
func (p *Partition[M]) succeed(b *batch[M], offset, appendTime int64) {
	p.finish(b, Result[M]{Offset: offset, AppendTime: appendTime})
}

// fail reports b as failed. It fails alone: the other batches keep their numbers.
func (p *Partition[M]) fail(b *batch[M], cause error) {
	doubtful := b.doubtful || b.lane != nil
	if doubtful {
		p.numbers.abandoned = max(p.numbers.abandoned, b.end())
	}
	if b.sent && p.engine.opts.Transactional {
		p.engine.effects.InitProducerID = true
	}
	p.finish(b, Result[M]{Err: cause, MaybeWritten: doubtful})
}

func (p *Partition[M]) finish(b *batch[M], result Result[M]) {
	if i := slices.Index(p.unresolved, b); i >= 0 {
		p.unresolved = slices.Delete(p.unresolved, i, i+1)
	} else {
		p.unsent = remove(p.unsent, slices.Index(p.unsent, b))
	}
	result.Records, b.records = b.records, nil
	p.release(result)
	if b.lane == nil { // Otherwise a flight still refers to it.
		p.engine.spares.putBatch(b)
	}
}

// release hands records that have left the partition over to the caller.
func (p *Partition[M]) release(result Result[M]) {
	for i := range result.Records {
		p.cost -= result.Records[i].Cost
	}
	p.engine.report(result)
}

// remove deletes one element, in constant time if it is the first of several.
func remove[M any](queue []*batch[M], i int) []*batch[M] {
	if i == 0 && len(queue) > 1 {
		queue[0] = nil
		return queue[1:]
	}
	return slices.Delete(queue, i, i+1)
}

// batches returns a copy of all of the partition's batches, oldest first.
func (p *Partition[M]) batches() []*batch[M] { return slices.Concat(p.unresolved, p.unsent) }

// oldest returns the first batch in line, or nil.
func (p *Partition[M]) oldest() *batch[M] {
	switch {
	case len(p.unresolved) > 0:
		return p.unresolved[0]
	case len(p.unsent) > 0:
		return p.unsent[0]
	}
	return nil
}

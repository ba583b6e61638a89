package engine

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/ordering"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// batchOverhead is what sarama counts for a batch's header. Using its figure
// keeps our batches no larger than its own.
const batchOverhead = 49

// clearStride is how many records' room is cleared ahead of them, only to fetch it into the cache.
// Those misses overlap. One for each record would not, since the caller's unlock waits for it.
const clearStride = 16

var errNoCause = errors.New("saramapipe: a batch was given up")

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
	// MaybeWritten says that the records may be in the log in spite of Err.
	MaybeWritten bool
	// Offset is that of the first record, or -1 if it is not known.
	Offset int64
	// AppendTime is the broker's timestamp in milliseconds, or -1 if it set none.
	AppendTime int64
	// Origin is set for records that have failed in their partition's queue.
	Origin *Origin

	position int64 // of the first record; see stopper
}

// A batch stays in its partition from its first record until its result.
type batch[M any] struct {
	ordering.Entry

	records      []Record[M] // nil once finished
	position     int64       // of the first; see stopper
	count        int
	size         int
	maxTimestamp int64
	accepted     mono.Time     // of the first record
	arrivals     []arrival     // of later ones, under DeliveryTimeout and until it is sent
	lateness     time.Duration // by how much its records came after the first, in sum
	sealed       bool          // takes no more records
	sent         bool
	halve        bool // it holds an invalid record, which the broker has not named
	pinned       bool // a writer is reading its records

	retries retries
	waits   int   // attempts that drew CONCURRENT_TRANSACTIONS
	uploads int   // that were begun
	cause   error // the latest failure, which a result would carry
	refusal error // the latest refusal of its sequence
}

// Len makes it an [ordering.Batch].
func (b *batch[M]) Len() int { return b.count }

func (b *batch[M]) add(r *Record[M]) {
	if b.count == 0 {
		b.size, b.maxTimestamp = batchOverhead, math.MinInt64
	}
	if b.count%clearStride == 0 {
		clear(b.records[b.count:min(b.count+clearStride, cap(b.records))])
	}
	b.records = append(b.records, *r)
	b.count++
	b.size += r.Size
	b.maxTimestamp = max(b.maxTimestamp, r.Timestamp)
}

// suits keeps timestamps before 1970 in batches of their own. A broker that has to rebuild a
// batch fails all of it for one of them, with a code that names no cause.
func (b *batch[M]) suits(timestamp int64) bool { return (timestamp < 0) == (b.maxTimestamp < 0) }

func (b *batch[M]) finished() bool { return b.records == nil }

// waitingUntil is the time that b's records have waited, in sum.
func (b *batch[M]) waitingUntil(now mono.Time) time.Duration {
	return time.Duration(b.count)*now.Sub(b.accepted) - b.lateness
}

// append adds r to the newest batch or to a fresh one, and reports whether that has
// opened a batch, and whether it has filled one.
func (p *Partition[M]) append(r *Record[M], accepted mono.Time) (opened, filled bool) {
	opts := &p.engine.opts
	var open *batch[M]
	var age time.Duration
	if n := len(p.unsent); n > 0 && !p.unsent[n-1].sealed {
		open = p.unsent[n-1]
		age, filled = accepted.Sub(open.accepted), open.size+r.Size >= opts.MaxBatchBytes
		open.sealed = filled || !open.suits(r.Timestamp)
	}
	if opened = open == nil || open.sealed; opened {
		open, age = p.engine.pool.newBatch(), 0
		open.accepted, open.position = accepted, p.stopper.next()
		p.unsent = append(p.unsent, open)
		p.engine.watchDeadline(open)
	}
	if len(open.records) == cap(open.records) {
		open.records = p.engine.pool.grow(open.records, p.expectedRecords)
		p.expectedRecords = 0 // Batches that queue up in an outage get no room in advance.
	}
	if opts.DeliveryTimeout > 0 {
		open.noteArrival(accepted, opts.DeliveryTimeout)
	}
	open.add(r)
	open.lateness += age
	p.charge(r)
	if open.count == opts.MaxRequestRecords {
		open.sealed, filled = true, true
	}
	return opened, filled
}

// isFull reports whether r would take the partition beyond Options.MaxPartitionBytes.
func (p *Partition[M]) isFull(r *Record[M]) bool {
	return p.cost > 0 && p.cost+r.Cost > p.engine.opts.MaxPartitionBytes
}

func (p *Partition[M]) charge(r *Record[M]) {
	if p.engine.opts.MaxPartitionBytes > 0 {
		p.cost += r.Cost
	}
}

// fail gives b up. The other batches keep their sequences.
func (p *Partition[M]) fail(b *batch[M], cause error) {
	if !slices.Contains(p.stream.Unacked(), b) {
		p.unsent = remove(p.unsent, slices.Index(p.unsent, b))
	}
	p.reportFailure(p.stream.Abandon(b), cause)
}

func (p *Partition[M]) reportFailure(r ordering.Result[*batch[M]], cause error) {
	if r.Batch.sent && p.engine.opts.Transactional {
		p.engine.effects.InitProducerID = true
	}
	// A result without an error would be a success.
	p.finish(r.Batch, Result[M]{Err: cmp.Or(cause, errNoCause), MaybeWritten: r.MaybeWritten})
}

// finish reports a batch that has left the partition.
func (p *Partition[M]) finish(b *batch[M], result Result[M]) {
	if result.Err == nil {
		p.latency = p.engine.now.Sub(b.accepted)
	}
	result.Records, result.position, b.records = b.records, b.position, nil
	p.stopper.onResult(&result)
	if b.pinned { // Only an upload's batch can end under its writer.
		p.engine.uploader.holdResult(b, result)
		return
	}
	p.release(result)
	if !b.InFlight() { // Otherwise a request still refers to it.
		p.engine.pool.putBatch(b)
	}
}

// release takes records that no batch or writer refers to any more.
func (p *Partition[M]) release(result Result[M]) {
	p.trouble.onResult(&result)
	if p.engine.opts.Gapless {
		p.stopper.hold(result)
	} else {
		p.handOver(result)
	}
}

// handOver reports records, which then no longer count as the partition's.
func (p *Partition[M]) handOver(result Result[M]) {
	if p.engine.opts.MaxPartitionBytes > 0 {
		for i := range result.Records {
			p.cost -= result.Records[i].Cost
		}
	}
	p.countRecords(-len(result.Records))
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
func (p *Partition[M]) batches() []*batch[M] { return slices.Concat(p.stream.Unacked(), p.unsent) }

// oldest returns the first batch in line, or nil.
func (p *Partition[M]) oldest() *batch[M] {
	switch unacked := p.stream.Unacked(); {
	case len(unacked) > 0:
		return unacked[0]
	case len(p.unsent) > 0:
		return p.unsent[0]
	}
	return nil
}

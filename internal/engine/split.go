package engine

import (
	"math"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/ordering"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
)

// This file finds the records at fault in a refused batch, and cuts batches to
// what the broker takes.

// maxLoneRefusals is how many round trips in a row may be spent on one bad record each.
const maxLoneRefusals = 3

// loneRefusals counts them. Beyond the maximum, a long run of bad records would take a round
// trip for each. Those next in line that may be at fault then go together, and fail together
// if they are refused, as every batch does in sarama.
type loneRefusals int

func (l loneRefusals) exhausted() bool { return l >= maxLoneRefusals }

// splitter cuts a partition's batches.
type splitter[M any] struct {
	p            *Partition[M]
	loneRefusals loneRefusals
	oversized    *batch[M] // in flight, and so likely to be too large that nothing follows it
}

// onRefused handles a batch that was refused for its records or its size.
func (sp *splitter[M]) onRefused(b *batch[M], response *PartitionResponse, class errcode.Class) {
	p := sp.p
	tooLarge, withdrawn := class.Action == errcode.TooLarge, false
	if tooLarge {
		p.topic.sizeLimit.noteRefused(b.size, p.engine.now)
	}
	if class.MaybeWritten {
		p.stream.OnError(b, ordering.MaybeWritten)
	} else {
		withdrawn = p.stream.OnRefused(b)
	}
	switch {
	case b.finished():
	case !withdrawn:
		p.fail(b, response.Err)
	case b.count == 1:
		if b == p.oldest() && p.stream.InFlight() == 0 {
			sp.loneRefusals++
		}
		p.fail(b, response.Err)
	case sp.failNamedRecords(b, response):
	case sp.loneRefusals.exhausted() && (!tooLarge || sp.suspects(b) == b.count):
		p.fail(b, response.Err)
	default:
		b.halve = !tooLarge // The size limit cuts a batch that is too large.
	}
}

// suspects counts the records at the start of b that may each be too large by itself.
func (sp *splitter[M]) suspects(b *batch[M]) (n int) {
	for n < b.count && sp.p.topic.sizeLimit.unproven(batchOverhead+b.records[n].Size, sp.p.engine.now) {
		n++
	}
	return n
}

func (sp *splitter[M]) failNamedRecords(b *batch[M], response *PartitionResponse) bool {
	named := make(map[int]bool, len(response.InvalidRecords))
	for _, i := range response.InvalidRecords {
		named[int(i)] = true
	}
	if sp.p.engine.opts.Gapless { // Those behind the first fail with it.
		for i := 1; i < b.count; i++ {
			named[i] = named[i] || named[i-1]
		}
	}
	return sp.failRecords(b, response.Err, func(i int) bool { return named[i] })
}

// failRecords fails the records of b at the chosen positions, and reports whether
// there were any. If that finishes an unsent batch, the caller takes it off the queue.
func (sp *splitter[M]) failRecords(b *batch[M], cause error, chosen func(i int) bool) bool {
	p := sp.p
	var failed []Record[M]
	for i := range b.records {
		if chosen(i) {
			failed = append(failed, b.records[i])
		}
	}
	switch len(failed) {
	case 0:
		return false
	case b.count:
		p.reportFailure(p.stream.Abandon(b), cause)
	default:
		var kept []Record[M]
		for i := range b.records {
			if !chosen(i) {
				kept = append(kept, b.records[i])
			}
		}
		b.reset(kept)
		result := Result[M]{Records: failed, Err: cause, position: b.position + int64(b.count)}
		p.stopper.onResult(&result)
		p.release(result)
	}
	return true
}

// onAck learns from an acknowledged batch.
func (sp *splitter[M]) onAck(b *batch[M]) {
	limit := &sp.p.topic.sizeLimit
	limit.fits = max(limit.fits, b.size)
	sp.loneRefusals = 0
}

// sendable returns how many records of the next new batch may go together.
func (sp *splitter[M]) sendable(b *batch[M]) int {
	p := sp.p
	n := int(min(int64(p.mayExpireTogether(b)), p.stream.Room()))
	limit, now := &p.topic.sizeLimit, p.engine.now
	switch {
	case b.halve:
		return min(n, max(b.count/2, 1))
	case !limit.known(now):
		return n
	case limit.unproven(batchOverhead+b.records[0].Size, now):
		if sp.loneRefusals.exhausted() {
			return min(n, sp.suspects(b))
		}
		return 1 // Only a record that is refused alone is known to be too large.
	case b.size <= limit.bound:
		return n
	}
	fitting, size := 1, batchOverhead+b.records[0].Size
	for fitting < n && size+b.records[fitting].Size <= limit.bound {
		fitting, size = fitting+1, size+b.records[fitting].Size
	}
	return fitting
}

func (sp *splitter[M]) needsCut() bool {
	p := sp.p
	return len(p.unsent) > 0 && !p.unsent[0].pinned && sp.sendable(p.unsent[0]) < p.unsent[0].count
}

// cut makes a batch of what may go of the next new one. The remainder stays whole,
// since what is known of the limit may have changed by its turn.
func (sp *splitter[M]) cut() {
	b := sp.p.unsent[0]
	n := sp.sendable(b)
	b.halve = false
	sp.cutAt(n)
}

// cutAt makes a batch of the first n records of the next new one, and returns it. No
// writer may be reading that.
func (sp *splitter[M]) cutAt(n int) *batch[M] {
	p := sp.p
	b := p.unsent[0]
	head := *b
	head.sealed = true
	head.reset(slices.Clone(b.records[:n]))

	clear(b.records[:n])
	b.records, b.count, b.position = b.records[n:], b.count-n, b.position+int64(n)
	b.size, b.lateness = b.size-(head.size-batchOverhead), b.lateness-head.lateness
	b.splitArrivals(&head)
	if head.maxTimestamp == b.maxTimestamp {
		b.maxTimestamp = maxTimestamp(b.records, b.maxTimestamp)
	}
	p.unsent = slices.Insert(p.unsent, 0, &head)
	return &head
}

// reset leaves b with its history and some of its records.
func (b *batch[M]) reset(records []Record[M]) {
	b.lateness = b.lateness / time.Duration(b.count) * time.Duration(len(records))
	b.records, b.count = records, len(records)
	b.size, b.maxTimestamp = batchOverhead, maxTimestamp(records, b.maxTimestamp)
	for i := range records {
		b.size += records[i].Size
	}
}

// maxTimestamp stops at a known upper bound, so that cutting a batch again and
// again does not read all of it each time.
func maxTimestamp[M any](records []Record[M], bound int64) int64 {
	latest := int64(math.MinInt64)
	for i := 0; i < len(records) && latest < bound; i++ {
		latest = max(latest, records[i].Timestamp)
	}
	return latest
}

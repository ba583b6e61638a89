package engine

import "time"

// mergeUnsent joins the batches that an outage has sealed early, so that a partition that
// sends one at a time does not pay a round trip for each.
func (p *Partition[M]) mergeUnsent() {
	merged := p.unsent[:0]
	for i, b := range p.unsent {
		closedAt := p.engine.now // None of b's records came later.
		if i+1 < len(p.unsent) {
			closedAt = p.unsent[i+1].accepted
		}
		if n := len(merged); n > 0 && p.mayMerge(merged[n-1], b, closedAt) {
			merged[n-1].absorb(b, &p.engine.pool)
		} else {
			merged = append(merged, b)
		}
	}
	clear(p.unsent[len(merged):])
	p.unsent = merged
}

// mayMerge keeps to the limits that append has for a batch, and leaves uploads as they are.
func (p *Partition[M]) mayMerge(first, next *batch[M], closedAt time.Time) bool {
	opts := &p.engine.opts
	return !first.sent && !next.sent && first.upload == nil && next.upload == nil && first.suits(next.maxTimestamp) &&
		first.size+next.size-batchOverhead < opts.MaxBatchBytes &&
		(opts.MaxRequestRecords == 0 || first.count+next.count <= opts.MaxRequestRecords) &&
		(opts.DeliveryTimeout == 0 || closedAt.Sub(first.accepted) <= opts.DeliveryTimeout/openShare)
}

func (b *batch[M]) absorb(next *batch[M], pool *pool[M]) {
	for i := range next.records {
		if len(b.records) == cap(b.records) {
			b.records = pool.grow(b.records, b.count+next.count-i)
		}
		b.add(&next.records[i])
	}
	b.lateness += next.lateness + time.Duration(next.count)*next.accepted.Sub(b.accepted)
}

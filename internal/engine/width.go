package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
)

// This file tells a broker's [flow.Scaler] what it decides by.

// roundTrips are the least that a broker has taken over requests which no window held up.
type roundTrips struct{ produce, handshake time.Duration }

// note takes an answered request, of which so many bytes were left to send. A backlog's
// first requests may all be large, and then only the handshake shows the link.
func (t *roundTrips) note(bytes int, produce, handshake time.Duration) {
	if bytes < flow.LargeBatchBytes {
		t.produce = min(cmp.Or(t.produce, produce), produce)
	}
	if handshake > 0 {
		t.handshake = min(cmp.Or(t.handshake, handshake), handshake)
	}
}

// roundTrip is that of a request which the window does not hold up.
func (c *Conn[M]) roundTrip() time.Duration {
	least, baseRTT := c.broker.roundTrips, c.flow.BaseRTT()
	return min(cmp.Or(least.produce, least.handshake, baseRTT), cmp.Or(baseRTT, math.MaxInt64))
}

// noteTransfer learns from an answered request what has limited it.
func (r *Request[M]) noteTransfer() {
	c, now := r.conn, r.conn.engine.now
	rtt := now.Sub(r.sentAt)
	c.broker.roundTrips.note(r.sample.Bytes-r.sample.Uploaded, rtt, r.HandshakeRTT)
	r.sample.Busy, c.lastResponse = min(rtt, now.Sub(c.lastResponse)), now
	// Behind a window, the time that a request shares with the one ahead adds to its round trip.
	// If most of it did not, the two travelled together, on a route that has become longer.
	shared, added := rtt-r.sample.Busy, max(rtt-c.flow.BaseRTT(), 0)
	if c.heldUpBytes = 0; r.sample.IsHeldUp(c.roundTrip()) && 2*added >= shared {
		c.heldUpBytes = r.sample.Bytes
	}
	if r.leftBacklog() {
		r.sample.Backlogged = 1
	}
}

// isFilled reports whether the connection is slow, and has one request like the latest passing
// and one behind it. More would only keep their partitions from other connections for longer. Flow
// control cannot tell, if every round trip that it has seen was as slow.
func (c *Conn[M]) isFilled() bool {
	return c.heldUpBytes > 0 && c.inFlight > 1 && 2*c.bytesInFlight > 3*c.heldUpBytes
}

func (b *broker[M]) width() flow.Width { return flow.Width{Conns: b.target, Spares: b.spares} }

// measure takes the share of an acknowledged request in the broker's sample.
func (b *broker[M]) measure(r *Request[M]) {
	e, since := b.engine, b.sampler.Began()
	roundTrip := r.conn.roundTrip()
	completed := b.sampler.Record(r.sample, roundTrip, b.active+b.heldUploads(), e.now)
	if e.opts.Conns == 1 || b.target != b.active {
		return
	}
	if since.IsZero() {
		since = r.sentAt
	}
	seen := flow.Broker{Width: b.width(), RoundTrip: roundTrip, Backlog: func() flow.Backlog { return b.backlog(since) }}
	width := b.scaler.OnResponse(r.sample, seen, e.now)
	if width == seen.Width && completed && b.moving == 0 {
		width = b.scaler.OnSample(b.sampler.Latest(), seen, e.now)
	}
	b.aimFor(width)
}

// backlog describes the partitions that have been in use since a time.
func (b *broker[M]) backlog(since time.Time) flow.Backlog {
	opts := &b.engine.opts
	switch {
	case b.conns[0].flow.Snapshot(b.engine.now).Throttled:
		return flow.Backlog{Max: flow.Width{Conns: 1}, Partitions: 1}
	case opts.Relaxed:
		return flow.Backlog{Max: flow.Width{Conns: len(b.conns)}, Partitions: len(b.conns)}
	}
	busy := b.partitions(since, true)
	backlog := flow.Backlog{Max: flow.Width{Conns: min(max(len(busy), 1), len(b.conns))}}
	if opts.EarlyUploads {
		backlog.Max.Spares = len(b.spareConns(flow.MaxUploadBytes / opts.MaxBatchBytes))
	}
	total, largest := 0, 0
	for _, p := range busy {
		bytes := 0
		for _, queued := range p.batches() {
			bytes += queued.size
		}
		if total += bytes; bytes > largest {
			largest, backlog.BatchBytes = bytes, 0
			if p.hasFullBatch() {
				backlog.BatchBytes = p.unsent[0].size
			}
		}
	}
	backlog.Partitions = max((total+largest/2)/max(largest, 1), 1)
	return backlog
}

func (p *Partition[M]) hasFullBatch() bool { return len(p.unsent) > 0 && p.unsent[0].sealed }

// leftBacklog reports whether full batches were queued behind a request when it was answered.
// A partition that waits for a probe or for an upload is in no ready queue.
func (r *Request[M]) leftBacklog() bool {
	c := r.conn
	return c.ready[demandFull] > 0 || c.isBacklogged() && r.sample.Bytes >= len(r.Batches)*flow.LargeBatchBytes ||
		(c.heldUpBytes > 0 || c.broker.spares > 0) && slices.ContainsFunc(r.Batches, func(a RequestBatch[M]) bool { return a.owner.hasFullBatch() })
}

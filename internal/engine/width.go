package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file tells a broker's [flow.Scaler] what it decides by.

// roundTrips are the least that a broker has lately taken over requests which no window held up.
type roundTrips struct {
	// small includes handshakes, since a backlog's requests may all be large.
	small flow.LeastRoundTrip
	// release is what an upload still has to wait for, with the broker's time for a full batch. It
	// begins with the first release, so that no slow request can keep uploads from their trial.
	release flow.LeastRoundTrip
}

// noteTransfer learns from an answered request what has limited it.
func (r *Request[M]) noteTransfer() {
	c, b, s, now := r.conn, r.conn.broker, &r.sample, r.conn.engine.now
	rtt := now.Sub(r.sentAt)
	if r.HandshakeRTT > 0 && r.HandshakeRTT != c.handshakeRTT {
		c.handshakeRTT = r.HandshakeRTT
		b.roundTrips.small.Note(r.HandshakeRTT, now)
	}
	small := s.Bytes < flow.LargeBatchBytes
	if small {
		b.roundTrips.small.Note(rtt, now)
	}
	if r.light {
		c.lightRTT = rtt
	}
	if s.Uploaded > 0 || small && b.roundTrips.release.Get(now) > 0 {
		b.roundTrips.release.Note(rtt, now)
	}
	working := max(s.Span+rtt, now.Sub(b.busySince)) // A release has set Span to the time of its upload.
	s.Span = max(min(now.Sub(b.sampler.LastResponse()), working), 1)
	s.Busy, c.lastResponse = min(rtt, now.Sub(c.lastResponse)), now

	// Behind a window, the time that a request shares with the one ahead adds to its round trip.
	// If most of it did not, the two travelled together, on a route that has become longer.
	shared, added := rtt-s.Busy, max(rtt-c.flow.BaseRTT(), 0)
	if c.heldUpBytes = 0; flow.IsHeldUp(s.Bytes, s.Busy, b.roundTrip()) && 2*added >= shared {
		c.heldUpBytes = s.Bytes
	}
	if r.foundBacklog(rtt) {
		s.Backlogged = s.Span
	}
}

func (b *broker[M]) roundTrip() time.Duration {
	return cmp.Or(b.roundTrips.release.Get(b.engine.now), b.roundTrips.small.Get(b.engine.now))
}

// foundBacklog reports whether, at a request's response, at least a full request was queued:
// here, or in the sockets, where it shows as a round trip that has doubled. Counted in bytes,
// a light load has no backlog, however its delay varies.
func (r *Request[M]) foundBacklog(rtt time.Duration) bool {
	c, b, inFlight := r.conn, r.conn.broker, 0
	for _, other := range b.conns {
		inFlight += other.bytesInFlight
	}
	// A partition that waits for its first acknowledgement or for an upload is in no ready queue.
	return c.isBacklogged() || inFlight >= c.engine.opts.MaxRequestBytes && rtt >= 2*c.lightRoundTrip() ||
		(c.heldUpBytes > 0 || b.spares > 0) && slices.ContainsFunc(r.Batches, func(a RequestBatch[M]) bool { return a.owner.hasFullBatch() })
}

// lightRoundTrip is what a request with few bytes takes if it meets a stall.
func (c *Conn[M]) lightRoundTrip() time.Duration {
	return max(c.broker.roundTrip(), min(c.lightRTT, c.flow.BaseRTT())) + c.flow.Snapshot(c.engine.now).Stall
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
	e, roundTrip := b.engine, b.roundTrip()
	sample := b.sampler.Record(r.sample, roundTrip, b.active+b.spares, e.now)
	if e.opts.Conns == 1 {
		return
	}
	if b.moving > 0 && b.target == b.active { // Partitions that drain lower the rate.
		sample = flow.Sample{}
	}
	b.aimFor(b.scaler.OnResponse(r.sample, flow.Broker{Width: b.width(), RoundTrip: roundTrip, Sample: sample, Backlog: b.backlog}, e.now))
}

// inUseSince is the time from which a partition with an acknowledgement counts as in use.
func (b *broker[M]) inUseSince() mono.Time { return b.engine.now.Add(-2 * b.sampler.Latest().Span) }

// backlog describes the partitions that are in use.
func (b *broker[M]) backlog() flow.Backlog {
	opts, busy := &b.engine.opts, b.partitions(b.inUseSince(), true)
	backlog := flow.Backlog{Max: flow.Width{Conns: min(len(busy), len(b.conns))}}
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
	if opts.Prefer == flow.LowCost { // Only full requests may add to sarama's, and a connection needs one to send and one to fill.
		backlog.Max.Conns = min(backlog.Max.Conns, max(total/(2*opts.MaxRequestBytes), 1))
	}
	// More connections would only make more of the small batches.
	small := backlog.BatchBytes == 0 && total <= len(busy)*flow.LargeBatchBytes
	switch {
	case small || b.conns[0].flow.Snapshot(b.engine.now).Throttled:
		return flow.Backlog{Max: flow.Width{Conns: 1}, Partitions: 1}
	case opts.Relaxed:
		return flow.Backlog{Max: flow.Width{Conns: len(b.conns)}, Partitions: len(b.conns)}
	case opts.EarlyUploads:
		backlog.Max.Spares = len(b.engine.uploader.candidates(b, maxUploadBytes/opts.MaxBatchBytes))
	}
	backlog.Partitions = (total + largest/2) / largest
	return backlog
}

func (p *Partition[M]) hasFullBatch() bool { return len(p.unsent) > 0 && p.unsent[0].sealed }

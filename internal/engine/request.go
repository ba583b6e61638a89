package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Request is one Produce request, with at most one batch for each partition.
//
// After [Engine.Next] the caller serialises it and calls [Engine.OnEncoded], and
// then one of [Engine.OnResponse], [Engine.OnWritten] and [Engine.OnLost]. A
// connection's requests must end in the order in which they began.
type Request[M any] struct {
	Batches []RequestBatch[M]
	// Upload says to write all but the last byte, and then to ask [Engine.Release].
	// Until that agrees, the connection carries nothing else.
	Upload bool
	// HandshakeRTT, which the caller may set before [Engine.OnResponse], is the round
	// trip that the connection's handshake has shown.
	HandshakeRTT time.Duration

	conn   *Conn[M]
	sentAt mono.Time
	shared bool // the broker had other connections in use
	light  bool // few bytes were in flight with it, so that no window has held it up
	token  flow.Token
	sample flow.Sample
}

// RequestBatch is one attempt of a batch.
type RequestBatch[M any] struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	Header    BatchHeader
	// Records may be read, also concurrently with the engine, until [Engine.OnEncoded].
	Records []Record[M]
	// Size is what the records and the header count for before compression.
	Size int
	// Stored is the batch's encoded size, which the caller sets before [Engine.OnEncoded].
	Stored int
	// Delay is zero unless an option has held the batch up.
	Delay Delay

	owner *Partition[M]
	batch *batch[M]
}

// Next returns the request to send on a connection that is ready. If there is
// none, it returns the time to ask again, or zero if [Effects.Wake] will tell.
func (e *Engine[M]) Next(c *Conn[M], now mono.Time) (*Request[M], mono.Time) {
	e.now = now
	b := c.broker
	if !c.connected {
		c.connected = true
		b.reachTarget()
	}
	if e.aborted != nil { // What is left waits only for a writer to let go of the batch ahead.
		return nil, 0
	}
	if e.uploader.hasWorkFor(c) {
		return e.uploader.begin(c)
	}
	for c.beginRead(); c.first != nil && !c.isUnused() && !c.isFilled(); c.beginRead() {
		ok, at := c.mayWrite()
		if c.blocked.set(c.blockedBy(), now); !ok {
			return nil, at
		}
		// A request stays empty if all that was due was too late.
		r := &Request[M]{conn: c, sentAt: now, shared: b.inFlight > c.inFlight || b.active+b.spares > 1}
		plan := c.flow.Plan(c.queue(), now)
		if r.fill(&plan); len(r.Batches) > 0 {
			r.begin(plan)
			return r, 0
		}
	}
	return nil, 0
}

func (r *Request[M]) begin(plan flow.Plan) {
	c, b, now := r.conn, r.conn.broker, r.sentAt
	if c.priced {
		r.sample.Priced, b.pricedAt = 1, now
	}
	c.engine.usedSlot = max(c.slot, now.Add(-flow.MinGap))
	c.inFlight, c.bytesInFlight, c.priced, c.slot = c.inFlight+1, c.bytesInFlight+r.sample.Bytes, false, 0
	b.inFlight, b.lastSend, b.sendersWait = b.inFlight+1, now, false
	c.batchesInFlight += len(r.Batches)
	r.light = c.bytesInFlight < flow.LargeBatchBytes
	c.blocked.set(c.blockedBy(), now)
	c.pushed = c.engine.pushes
	b.senders.Age(now)
	q := c.queue()
	q.NextBytes = r.sample.Bytes
	r.token = c.flow.OnSent(q, plan, now)
}

// fill takes one batch from each partition that is due, in turn, while they fit.
func (r *Request[M]) fill(plan *flow.Plan) {
	c, opts := r.conn, &r.conn.engine.opts
	maxBytes := min(opts.MaxRequestBytes, plan.MaxBytes)
	most := min(c.ready[demandIdle]+c.ready[demandPipelined], plan.MaxBatches, cmp.Or(opts.MaxRequestRecords, plan.MaxBatches))
	r.Batches, c.ended = slices.Grow(c.ended[:0], most), nil
	var late []*Partition[M]
	c.overfull = false
	var next *Partition[M]
	for p := c.first; p != nil && !c.overfull && len(r.Batches) < plan.MaxBatches; p = next {
		if next = p.next; !p.isDue(r.sentAt) || plan.IdleOnly && p.queuedAs == demandPipelined {
			continue
		}
		if p.splitter.needsCut() { // It has grown since the partition last advanced.
			p.splitter.cut()
		}
		b := p.upcoming()
		size, count := r.sample.Bytes+b.size, r.sample.Records+b.count
		tooMany := opts.MaxRequestRecords > 0 && count > opts.MaxRequestRecords
		switch {
		case len(r.Batches) > 0 && (size > maxBytes || tooMany):
			c.overfull = true
		case c.isTooLate(b, size):
			late = append(late, p)
		default:
			r.sample.Bytes, r.sample.Records = size, count
			if !b.sent {
				r.sample.Waiting += b.waitingUntil(r.sentAt)
			}
			delay := c.delayOf(p, b)
			r.Batches = append(r.Batches, p.take(b))
			r.Batches[len(r.Batches)-1].Delay = delay
			p.priceNextBatch(plan)
			c.setDemand(p, demandNone)
		}
	}
	for _, p := range late {
		p.failLate(p.upcoming())
		p.advance()
	}
	for i := range r.Batches {
		r.Batches[i].owner.advance()
	}
}

// OnEncoded reports that the request's records are no longer being read, so that
// they may get a result before the request ends.
func (e *Engine[M]) OnEncoded(r *Request[M], now mono.Time) {
	e.now = now
	for i := range r.Batches {
		a := &r.Batches[i]
		a.Records, a.batch.pinned = nil, false
		if r.Upload {
			e.uploader.onEncoded(r)
		}
		a.owner.topic.price.OnEncoded(a.batch.size-batchOverhead, a.Stored, now)
		if r.Upload || e.opts.DeliveryTimeout > 0 || e.aborted != nil { // Nothing else waits for the writer.
			a.owner.expire()
			a.owner.advance()
		}
	}
}

// OnResponse ends a request with one response for each batch, in the same order.
// The broker is sent nothing more for the duration of throttle.
func (e *Engine[M]) OnResponse(r *Request[M], responses []PartitionResponse, throttle time.Duration, now mono.Time) {
	e.now = now
	c, b := r.conn, r.conn.broker
	if until := now.Add(throttle); throttle > 0 && until.After(b.throttledUntil) {
		b.throttledUntil = until
		for _, c := range b.conns { // A quota covers all connections.
			c.flow.OnThrottle(now)
		}
	}
	rtt := now.Sub(r.sentAt)
	r.sample.Responses, r.sample.Travelling = 1, rtt*time.Duration(r.sample.Records)
	r.noteTransfer()
	// REQUEST_TIMED_OUT comes after Producer.Timeout, which says nothing of the link.
	failed := slices.ContainsFunc(responses, func(r PartitionResponse) bool { return r.Code != errcode.None })
	c.unmeasured = failed && slices.ContainsFunc(responses, func(r PartitionResponse) bool { return r.Code == errcode.RequestTimedOut })
	c.flow.OnResponse(r.token, r.HandshakeRTT, now)
	for i := range r.Batches {
		p, response := r.Batches[i].owner, &responses[i]
		if response.CurrentLeader != nil {
			p.route.followHint(*response.CurrentLeader)
		}
		p.endAttempt(r.Batches[i].batch, response, p.classify(r.Batches[i].batch, response))
	}
	r.end()

	switch {
	case throttle > 0:
		b.shrinkTo(1)
		fallthrough
	case failed:
		b.sampler.Restart()
	default:
		b.measure(r)
	}
}

// OnWritten ends a request that expects no response.
func (e *Engine[M]) OnWritten(r *Request[M], now mono.Time) {
	e.now = now
	response, class := PartitionResponse{Offset: -1, AppendTime: -1}, errcode.Class{Action: errcode.Accept}
	for _, a := range r.Batches {
		a.owner.endAttempt(a.batch, &response, class)
	}
	r.end()
}

func (r *Request[M]) end() {
	c := r.conn
	c.bytesInFlight -= r.sample.Bytes
	c.batchesInFlight -= len(r.Batches)
	c.inFlight, c.ended = c.inFlight-1, r.Batches
	if c.broker.inFlight--; c.broker.inFlight == 0 && c.broker.linger.untilDrained {
		c.broker.endLinger()
	}
	c.blocked.set(c.blockedBy(), c.engine.now)
	c.closeIfUnused()
	if c.Wanted() {
		c.wake()
	}
}

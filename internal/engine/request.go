package engine

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/errcode"
	"github.com/saramapipe/saramapipe/internal/flow"
)

// Request is one Produce request, with at most one batch for each partition.
//
// After [Engine.Next] the caller serialises it and calls [Engine.OnEncoded], and
// then one of [Engine.OnResponse], [Engine.OnWritten] and [Engine.OnLost]. A
// connection's requests must end in the order in which they began.
type Request[M any] struct {
	Batches []RequestBatch[M]
	conn    *Conn[M]
	sentAt  time.Time
	token   flow.Token
	sample  flow.Sample
}

// RequestBatch is one attempt of a batch.
type RequestBatch[M any] struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	Header    BatchHeader
	// Records may be read, also concurrently with the engine, until [Engine.OnEncoded].
	Records []Record[M]

	owner *Partition[M]
	batch *batch[M]
}

// Next returns the request to send on a connection that is ready. If there is
// none, it returns the time to ask again, or zero if [Effects.Wake] will tell.
func (e *Engine[M]) Next(c *Conn[M], now time.Time) (*Request[M], time.Time) {
	e.now = now
	b := c.broker
	if !c.connected {
		c.connected = true
		b.reachTarget()
	}
	d := c.demand()
	if d == demandNone || c.isUnused() {
		return nil, time.Time{}
	}
	if b.throttledUntil.After(now) {
		return nil, b.throttledUntil
	}
	if c.inFlight >= e.opts.MaxInFlight {
		return nil, time.Time{}
	}
	if d != demandResend {
		if ok, retryAt := c.flow.CanSend(c.inFlight, c.isBacklogged(), now); !ok {
			return nil, retryAt
		}
		if due := b.sharedPace(c); !c.isBacklogged() && due.After(now) {
			return nil, due
		}
	}
	c.inFlight++
	b.inFlight++
	b.lastSend = now
	r := &Request[M]{conn: c, sentAt: now}
	r.fill()
	if r.token = c.flow.OnSent(len(r.Batches), r.sample.Records, e.lastRecord, now); r.token.Coalesced {
		r.sample.Coalesced = 1
	}
	return r, time.Time{}
}

func (c *Conn[M]) isBacklogged() bool { return c.ready[demandFull] > 0 || c.overfull && c.first != nil }

// fill takes one batch from each ready partition in turn, while they fit.
func (r *Request[M]) fill() {
	c, opts := r.conn, &r.conn.engine.opts
	r.Batches = make([]RequestBatch[M], 0, max(c.ready[demandPartial], 1))
	for c.first != nil {
		p := c.first
		b := p.upcoming()
		size, count := r.sample.Bytes+b.size, r.sample.Records+b.count
		tooMany := opts.MaxRequestRecords > 0 && count > opts.MaxRequestRecords
		if len(r.Batches) > 0 && (size > opts.MaxRequestBytes || tooMany) {
			break
		}
		r.sample.Bytes, r.sample.Records = size, count
		if !b.sent {
			r.sample.Waiting += b.waitingUntil(r.sentAt)
		}
		r.Batches = append(r.Batches, p.take(b))
		c.setDemand(p, demandNone)
	}
	c.overfull = c.first != nil
	for i := range r.Batches {
		r.Batches[i].owner.advance()
	}
}

// OnEncoded reports that the request's records are no longer being read, so that
// they may get a result before the request ends.
func (e *Engine[M]) OnEncoded(r *Request[M], now time.Time) {
	e.now = now
	for i := range r.Batches {
		a := &r.Batches[i]
		a.Records, a.batch.pinned = nil, false
		a.owner.expire()
		a.owner.advance()
	}
}

// OnResponse ends a request with one response for each batch, in the same order.
// The broker is sent nothing more for the duration of throttle.
func (e *Engine[M]) OnResponse(r *Request[M], responses []PartitionResponse, throttle time.Duration, now time.Time) {
	e.now = now
	c, b := r.conn, r.conn.broker
	if until := now.Add(throttle); throttle > 0 && until.After(b.throttledUntil) {
		b.throttledUntil = until
	}
	rtt := now.Sub(r.sentAt)
	r.sample.Responses, r.sample.Travelling = 1, rtt*time.Duration(r.sample.Records)
	if c.isBacklogged() {
		r.sample.Backlogged = 1
	}
	c.flow.OnResponse(r.token, rtt, c.inFlight, c.isBacklogged(), now)
	for i := range r.Batches {
		p, response := r.Batches[i].owner, &responses[i]
		if response.CurrentLeader != nil {
			p.followHint(*response.CurrentLeader)
		}
		p.endAttempt(r.Batches[i].batch, response, p.classify(r.Batches[i].batch, response))
	}
	c.requestDone()

	switch {
	case throttle > 0 && e.opts.Scale:
		b.shrinkTo(1) // A quota covers all connections.
		fallthrough
	case throttle > 0, slices.ContainsFunc(responses, func(r PartitionResponse) bool { return r.Code != errcode.None }):
		b.sampler.Restart()
	default:
		b.measure(r.sample, c.flow.Snapshot().BaseRTT)
	}
}

// OnWritten ends a request that expects no response.
func (e *Engine[M]) OnWritten(r *Request[M], now time.Time) {
	e.now = now
	r.endAlike(PartitionResponse{Offset: -1, AppendTime: -1}, errcode.Class{Action: errcode.Accept})
}

// OnLost ends a request whose connection failed. maybeWritten is false only if no
// byte of it reached the socket.
func (e *Engine[M]) OnLost(r *Request[M], cause error, maybeWritten bool, now time.Time) {
	e.now = now
	r.conn.lost = true
	r.conn.broker.sampler.Restart()
	r.endAlike(PartitionResponse{Err: cause},
		errcode.Class{Action: errcode.Retry, MaybeWritten: maybeWritten, Refresh: errcode.RefreshIfRepeated})
}

func (r *Request[M]) endAlike(response PartitionResponse, class errcode.Class) {
	for _, a := range r.Batches {
		a.owner.endAttempt(a.batch, &response, class)
	}
	r.conn.requestDone()
}

func (c *Conn[M]) requestDone() {
	c.inFlight--
	c.broker.inFlight--
	c.closeIfUnused()
	if c.Wanted() {
		c.wake()
	}
}

package engine

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/errcode"
)

// Request is one Produce request, with at most one batch for each partition.
//
// After [Engine.Next] the caller serialises it and calls [Engine.OnEncoded], and
// then one of [Engine.OnResponse], [Engine.OnWritten] and [Engine.OnLost]. A lane's
// flights must end in the order in which they began.
type Request[M any] struct {
	Batches []RequestBatch[M]
	lane    *Conn[M]
	sentAt  time.Time
	period  int
	load    load
}

// RequestBatch is one batch as a flight carries it.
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

// PartitionResponse is what the broker said about one attempt.
type PartitionResponse struct {
	// Code is Kafka's error code, and Err what a result should carry for it.
	Code errcode.Code
	Err  error
	// Offset and AppendTime are -1 where the broker gave none.
	Offset     int64
	AppendTime int64
	// Culprits are the positions of the records that the broker named as invalid.
	InvalidRecords []int32
	// Hint is the leader that the broker named, if any.
	CurrentLeader *Leader
}

// Next returns the flight to send on a connected lane. If there is none, it
// returns the time to ask again, or zero if [Effects.Wake] will tell.
func (e *Engine[M]) Next(l *Conn[M], now time.Time) (*Request[M], time.Time) {
	e.now = now
	b := l.broker
	if !l.connected {
		l.connected = true
		b.reachTarget()
	}
	d := l.demand()
	if d == demandNone || l.isSpare() {
		return nil, time.Time{}
	}
	if b.throttledUntil.After(now) {
		return nil, b.throttledUntil
	}
	if l.inFlight >= e.opts.MaxInFlight {
		return nil, time.Time{}
	}
	if d != demandResend {
		if ok, retryAt := l.pacer.admit(l.inFlight, l.isBacklogged(), now); !ok {
			return nil, retryAt
		}
		if due := b.sharedPace(l); !l.isBacklogged() && due.After(now) {
			return nil, due
		}
	}
	l.inFlight++
	b.inFlight++
	b.lastSend = now
	f := &Request[M]{lane: l, sentAt: now}
	f.fill()
	if l.pacer.rest.held {
		f.load.rested = 1
	}
	l.pacer.rest.begin(len(f.Batches), f.load.records, e.lastRecord, now)
	f.period = l.pacer.sent(now)
	return f, time.Time{}
}

func (l *Conn[M]) isBacklogged() bool { return l.ready[demandFull] > 0 || l.overfull && l.first != nil }

// fill takes one batch from each ready partition in turn, while they fit.
func (f *Request[M]) fill() {
	l, opts := f.lane, &f.lane.engine.opts
	f.Batches = make([]RequestBatch[M], 0, max(l.ready[demandPartial], 1))
	for l.first != nil {
		p := l.first
		b := p.upcoming()
		size, count := f.load.bytes+b.size, f.load.records+b.count
		tooMany := opts.MaxRequestRecords > 0 && count > opts.MaxRequestRecords
		if len(f.Batches) > 0 && (size > opts.MaxRequestBytes || tooMany) {
			break
		}
		f.load.bytes, f.load.records = size, count
		if !b.sent {
			f.load.waiting += b.waitingUntil(f.sentAt)
		}
		f.Batches = append(f.Batches, p.take(l))
		l.list(p, demandNone)
	}
	l.overfull = l.first != nil
	for i := range f.Batches {
		f.Batches[i].owner.advance()
	}
}

// OnEncoded reports that the flight's records are no longer being read, so that
// they may get a result before the flight ends.
func (e *Engine[M]) OnEncoded(f *Request[M], now time.Time) {
	e.now = now
	for i := range f.Batches {
		a := &f.Batches[i]
		a.Records, a.batch.pinned = nil, false
		a.owner.expire()
		a.owner.advance()
	}
}

// OnResponse ends a flight with one answer for each attempt, in the same order.
// The broker is sent nothing more for the duration of throttle.
func (e *Engine[M]) OnResponse(f *Request[M], answers []PartitionResponse, throttle time.Duration, now time.Time) {
	e.now = now
	l := f.lane
	if until := now.Add(throttle); throttle > 0 && until.After(l.broker.throttledUntil) {
		l.broker.throttledUntil = until
	}
	rtt := now.Sub(f.sentAt)
	f.load.answers, f.load.travelling = 1, rtt*time.Duration(f.load.records)
	if l.isBacklogged() {
		f.load.backlogged = 1
		l.pacer.noteBacklog(l.inFlight)
	}
	l.pacer.sample(f.period, rtt, now)
	for i, a := range f.Batches {
		if hint := answers[i].CurrentLeader; hint != nil {
			a.owner.followHint(*hint)
		}
		a.owner.answered(a.batch, answers[i], verdictFor(answers[i].Code))
	}
	l.landed()

	switch b := l.broker; {
	case throttle > 0 && e.opts.Scale:
		b.narrowBelow(1) // A quota covers all connections.
		fallthrough
	case throttle > 0, slices.ContainsFunc(answers, func(a PartitionResponse) bool { return a.Code != 0 }):
		b.gauge.restart()
	default:
		b.measure(f.load, l.pacer.baseRTT)
	}
}

// OnWritten ends a flight that expects no answer.
func (e *Engine[M]) OnWritten(f *Request[M], now time.Time) {
	e.now = now
	f.endAlike(PartitionResponse{Offset: -1, AppendTime: -1}, verdict{action: accept})
}

// OnLost ends a flight whose connection failed. maybeWritten is false only if no
// byte of it reached the socket.
func (e *Engine[M]) OnLost(f *Request[M], cause error, maybeWritten bool, now time.Time) {
	e.now = now
	f.lane.lost = true
	f.lane.broker.gauge.restart()
	f.endAlike(PartitionResponse{Err: cause}, verdict{action: retry, maybeWritten: maybeWritten, lookup: lookupIfRepeated})
}

func (f *Request[M]) endAlike(answer PartitionResponse, v verdict) {
	for _, a := range f.Batches {
		a.owner.answered(a.batch, answer, v)
	}
	f.lane.landed()
}

func (l *Conn[M]) landed() {
	l.inFlight--
	l.broker.inFlight--
	l.retireIfUnused()
	if l.Wanted() {
		l.wake()
	}
}

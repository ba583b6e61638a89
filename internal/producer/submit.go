package producer

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/producer/buffer"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/producer/partitioner"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// This file is a message's way in, on its sender's goroutine: admission to the buffer,
// interceptors, partitioner, encoders, engine. Produce takes it with a burst of one.

// maxBurstRecords bounds how long a burst holds the loop's lock.
const maxBurstRecords = 1024

// whenFull is what a sender does that finds the buffer full.
type whenFull uint8

const (
	refuse whenFull = iota
	waitInLine
	// leaveInLine returns at once and leaves the message in line, unless it goes alone. It is
	// for a sender who waits for the result anyway, and so is woken once and not twice. A
	// refusal then goes to the callback, under the loop's lock.
	leaveInLine
)

// prepare makes an empty entry that of msg.
//
// An interceptor or an encoder of the user's may block, even for an earlier message's
// result. So a message that needs one goes alone, and its Cost stays 0 for now.
func (p *Producer) prepare(e *partitioner.Entry, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) {
	e.Message.Source, e.Message.Done = msg, done
	if e.Alone = msg == nil || p.interceptors != nil || !message.IsPlain(msg); !e.Alone {
		message.MeasurePlain(&e.Record)
	}
}

// measure sets the size and cost of an entry that goes alone, unless that was done.
func measure(e *partitioner.Entry) {
	if e.Cost == 0 {
		e.Cost = message.Overhead // which stands if Length panics
		e.Err = message.Measure(&e.Record)
	}
}

// submit takes as many of a burst's entries as the buffer has room for. That is at least one,
// unless err refuses the first or it is left in line.
func (p *Producer) submit(ctx context.Context, burst []partitioner.Entry, full whenFull) (taken int, err error) {
	first := &burst[0]
	if first.Message.Source == nil {
		return 0, configError("the message must not be nil")
	}
	if first.Alone {
		measure(first)
		burst, full = burst[:1], min(full, waitInLine)
	}
	if taken, err = p.admit(ctx, burst, full); err != nil {
		p.stopAtRefusal(first.Message.Source, err)
		return 0, err
	}

	// From here on each message is owed a result, so a failure goes to its callback.
	if p.interceptors != nil {
		p.intercept(first)
	}
	p.route(burst[:taken])
	return taken, nil
}

// route takes admitted records to their partitions.
func (p *Producer) route(burst []partitioner.Entry) {
	for i := range burst {
		e := &burst[i]
		if e.Err == nil {
			e.Err = message.CheckSize(e.Size, p.settings.Sarama)
		}
		if p.settings.Engine.Gapless { // It must stop its own partition, and no other.
			e.Err, e.Fault = nil, e.Err
		}
	}
	for len(burst) > 0 {
		n, queued := p.router.Route(burst)
		if !queued { // Otherwise the router calls enqueue.
			p.enqueue(burst[:n])
		}
		burst = burst[n:]
	}
}

func (p *Producer) admit(ctx context.Context, burst []partitioner.Entry, full whenFull) (admitted int, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if len(burst) == 1 { // A longer one shares its turn of the lock.
		e := &burst[0]
		if e.Message.Group = p.loop.buffer.AddOnCredit(e.Cost); e.Message.Group != nil {
			return 1, nil
		}
	}
	admitted, waiter, err := p.loop.admit(burst, full)
	if waiter == nil {
		return admitted, err
	}
	if err := syncx.Await(ctx, waiter.ended); err != nil {
		p.loop.stopWaiting(waiter.place, err)
	}
	burst[0].Message.Group = waiter.group
	return 1, waiter.err
}

// lineWait is a sender's wait in line.
type lineWait struct {
	place *buffer.Waiter
	ended chan struct{} // closed once one of the fields below is set
	group *buffer.FlushGroup
	err   error
}

func (t *lineWait) end(group *buffer.FlushGroup, err error) {
	t.group, t.err = group, err
	close(t.ended)
}

// intercept measures the record again, since interceptors may change its size.
func (p *Producer) intercept(e *partitioner.Entry) {
	p.interceptors.Run(e.Message.Source)
	charged := e.Cost
	if e.Err = message.Measure(&e.Record); e.Cost != charged {
		p.loop.adjustCost(e.Cost - charged)
	}
}

// enqueue encodes partitioned records and hands them to the loop, or else their failures.
func (p *Producer) enqueue(entries []partitioner.Entry) {
	for i := range entries {
		if e := &entries[i]; e.Err == nil && e.Fault == nil {
			e.Fault = message.Encode(&e.Record, p.wall.UnixMilli(e.Accepted))
		}
	}
	p.loop.append(entries)
}

// burst collects consecutive messages of one sender. The outcome of sending it is that
// of calling Produce for each.
type burst struct {
	entries []partitioner.Entry
	cost    int
}

// add takes a prepared entry, and reports whether another may follow before the burst is sent.
func (b *burst) add(e *partitioner.Entry) (more bool) {
	b.entries, b.cost = append(b.entries, *e), b.cost+e.Cost
	return e.Cost > 0 && len(b.entries) < maxBurstRecords
}

// send empties the burst. refused gets each message for which Produce would have
// returned an error, with its place in the burst.
func (b *burst) send(ctx context.Context, p *Producer, refused func(i int, msg *sarama.ProducerMessage, err error)) {
	for i := 0; i < len(b.entries); {
		taken, err := p.submit(ctx, b.entries[i:], waitInLine)
		if err != nil {
			refused(i, b.entries[i].Message.Source, err)
		}
		i += max(taken, 1)
	}
	clear(b.entries)
	b.entries, b.cost = b.entries[:0], 0
}

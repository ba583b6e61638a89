package saramapipe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// errIdle ends a connection that has had nothing to do for IdleTimeout.
var errIdle = errors.New("saramapipe: the connection was idle")

// pipeline is the life of one socket: a writer that never waits for an answer,
// a reader that matches the answers, and the one teardown that ends them both.
type pipeline struct {
	socket    *socket
	settings  *settings
	metrics   *wireMetrics
	timeouts  timeouts
	formatter *kmsg.RequestFormatter
	inFlight  inflightQueue
	wake      signal // wakes the writer
	session   session
	served    bool                 // the write loop has taken a request
	loan      atomic.Pointer[loan] // set during a handshake, which then gets all frames

	// outer ends when the AsyncBroker hangs up.
	outer context.Context
	// ctx ends with the first failure, which is its cause, and closes the socket.
	ctx     context.Context
	fail    context.CancelCauseFunc
	helpers sync.WaitGroup
}

// startPipeline starts the reader. The caller is the writer, and must call close.
func startPipeline(ctx context.Context, sock *socket, s *settings, m *wireMetrics, wake signal) *pipeline {
	p := &pipeline{
		socket:    sock,
		timeouts:  timeouts{write: s.sarama.Net.WriteTimeout, answer: s.RequestTimeout},
		settings:  s,
		metrics:   m,
		outer:     ctx,
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(s.sarama.ClientID)),
		inFlight:  inflightQueue{ring: make([]*call, s.MaxInFlight)},
		wake:      wake,
	}
	p.ctx, p.fail = context.WithCancelCause(ctx)
	p.helpers.Go(func() { p.fail(p.readLoop()) })
	p.helpers.Go(func() {
		p.watchDeadlines()
		sock.abort()
	})
	return p
}

// close ends the connection, with cause unless it has failed already, and fails
// what is still on it, oldest first. It returns the cause that came first.
func (p *pipeline) close(cause error) error {
	p.fail(cause)
	p.helpers.Wait()
	cause = context.Cause(p.ctx)
	for c, _ := p.inFlight.pop(true); c != nil; c, _ = p.inFlight.pop(true) {
		p.finish(c, cause)
	}
	return cause
}

// finish ends a call that was registered.
func (p *pipeline) finish(c *call, cause error) {
	c.finish(cause)
	p.metrics.requestEnded(c.mark)
}

// writeLoop sends what source has, until the connection fails or falls idle. It
// takes a request only when it can write it at once, so that a backlog waits in
// the source, where it can still be batched and has no deadline running.
func (p *pipeline) writeLoop(source requestSource) error {
	timer := time.NewTimer(p.settings.IdleTimeout)
	defer timer.Stop()
	lastBusy := time.Now()

	for p.ctx.Err() == nil {
		now := time.Now()
		count, throttledUntil := p.inFlight.status()
		var askAgain time.Time
		switch {
		case throttledUntil.After(now):
			askAgain = throttledUntil
		case p.session.isDue(now):
			if source.wanted() && p.inFlight.drained() {
				if err := p.renewSession(); err != nil {
					return err
				}
				continue
			}
		case count < len(p.inFlight.ring):
			var c *call
			if c, askAgain = source.next(); c != nil {
				p.write(c)
				lastBusy, p.session.used, p.served = now, true, true
				continue
			}
		}

		if count > 0 || !askAgain.IsZero() {
			lastBusy = now
		}
		if askAgain.IsZero() {
			if askAgain = lastBusy.Add(p.settings.IdleTimeout); !askAgain.After(now) {
				return errIdle
			}
		}
		pause := time.Until(askAgain)
		if pause <= 0 {
			continue
		}
		timer.Reset(pause)
		select {
		case <-p.wake:
		case <-timer.C:
		case <-p.ctx.Done():
		}
	}
	return context.Cause(p.ctx)
}

// write sends one request as one whole frame.
func (p *pipeline) write(c *call) {
	frame := borrowBuffer()
	defer frame.release()
	if err := p.encode(c, frame); err != nil {
		c.finish(err)
		return
	}

	// Once it is registered, the reader may finish c at any moment.
	awaited, usable := c.expectsAnswer(), p.ctx.Err() == nil
	key, now := c.request.Key(), time.Now()
	c.maybeWritten, c.mark = usable, p.metrics.requestBegan(now)
	setCorrelationID(frame.bytes, p.inFlight.register(c, now, p.timeouts))
	written := false
	if usable {
		n, err := p.socket.Write(frame.bytes)
		p.metrics.requestWritten(key, n)
		if written = err == nil; !written {
			p.fail(err)
		}
	}
	p.inFlight.writeEnded()

	switch {
	case awaited:
	case written:
		p.finish(c, nil)
	default:
		p.finish(c, context.Cause(p.ctx))
	}
}

func (p *pipeline) encode(c *call, frame *buffer) error {
	if c.scratch != nil {
		defer c.scratch.release()
	}
	if err := p.session.versions.fit(c.request); err != nil {
		return err
	}
	frame.bytes = p.formatter.AppendRequest(frame.bytes, c.request, 0)
	if c.maxBytes > 0 && len(frame.bytes) > c.maxBytes {
		return sarama.PacketEncodingError{Info: fmt.Sprintf("invalid request size (%d)", len(frame.bytes))}
	}
	return nil
}

// roundTrip sends a request ahead of the write loop and waits for its answer.
func (p *pipeline) roundTrip(request kmsg.Request) (kmsg.Response, error) {
	var response kmsg.Response
	done := make(chan error, 1)
	p.write(&call{request: request, done: func(r kmsg.Response, err error) {
		response = r
		done <- err
	}})
	select {
	case err := <-done:
		return response, err
	case <-p.ctx.Done():
		return nil, context.Cause(p.ctx)
	}
}

// readLoop reads even while nothing is in flight, to notice a hang-up before a
// request is spent on it.
func (p *pipeline) readLoop() error {
	r := bufio.NewReader(p.socket)
	for {
		if _, err := r.Peek(1); err != nil {
			return err
		}
		read := p.readResponse
		if lent := p.loan.Load(); lent != nil {
			read = lent.pass
		}
		if err := read(r); err != nil {
			return err
		}
		for c, awaited := p.inFlight.pop(false); c != nil; c, awaited = p.inFlight.pop(false) {
			p.finish(c, nil)
			if awaited {
				p.wake.raise()
			}
		}
	}
}

func (p *pipeline) readResponse(r io.Reader) error {
	id, size, err := readResponseHeader(r)
	if err != nil {
		return err
	}
	c, known := p.inFlight.match(id)
	switch {
	case !known:
		return decodingError("a response has correlation ID %d, which no request in flight has", id)
	case c == nil:
		_, err := io.CopyN(io.Discard, r, int64(size))
		return truncated(err)
	}

	body := new(buffer)
	if c.transient {
		body = borrowBuffer()
		c.body = body
	}
	if body.bytes, err = appendFrom(body.bytes, r, size); err != nil {
		return err
	}
	response, err := decodeResponse(c.request, body.bytes)
	if err != nil {
		return err
	}
	p.inFlight.answer(c, response, time.Now())
	p.metrics.responseRead(sizeBytes+correlationBytes+size, throttleOf(response))
	return nil
}

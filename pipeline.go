package saramapipe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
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
	timeouts  timeouts
	idleLimit time.Duration
	formatter *kmsg.RequestFormatter
	inFlight  inflightQueue
	wake      signal // wakes the writer

	// ctx ends with the first failure, which is its cause, and closes the socket.
	ctx     context.Context
	fail    context.CancelCauseFunc
	helpers sync.WaitGroup
}

// startPipeline starts the reader. The caller is the writer, and must call close.
func startPipeline(ctx context.Context, sock *socket, s *settings, wake signal) *pipeline {
	p := &pipeline{
		socket:    sock,
		timeouts:  timeouts{write: s.sarama.Net.WriteTimeout, answer: s.RequestTimeout},
		idleLimit: s.IdleTimeout,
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
		c.finish(cause)
	}
	return cause
}

// writeLoop sends what source has, until the connection fails or falls idle. It
// takes a request only when it can write it at once, so that a backlog waits in
// the source, where it can still be batched and has no deadline running.
func (p *pipeline) writeLoop(source requestSource) error {
	timer := time.NewTimer(p.idleLimit)
	defer timer.Stop()
	lastBusy := time.Now()

	for p.ctx.Err() == nil {
		now := time.Now()
		count, throttledUntil := p.inFlight.status()
		var askAgain time.Time
		if throttledUntil.After(now) {
			askAgain, lastBusy = throttledUntil, now
		} else if count < len(p.inFlight.ring) {
			var c *call
			if c, askAgain = source.next(); c != nil {
				p.write(c)
				lastBusy = now
				continue
			}
		}

		if count > 0 || !askAgain.IsZero() {
			lastBusy = now
		}
		if askAgain.IsZero() {
			if askAgain = lastBusy.Add(p.idleLimit); !askAgain.After(now) {
				return errIdle
			}
		}
		timer.Reset(time.Until(askAgain))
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
	c.maybeWritten = usable
	setCorrelationID(frame.bytes, p.inFlight.register(c, time.Now(), p.timeouts))
	written := false
	if usable {
		_, err := p.socket.Write(frame.bytes)
		if written = err == nil; !written {
			p.fail(err)
		}
	}
	p.inFlight.writeEnded()

	switch {
	case awaited:
	case written:
		c.finish(nil)
	default:
		c.finish(context.Cause(p.ctx))
	}
}

func (p *pipeline) encode(c *call, frame *buffer) error {
	if c.scratch != nil {
		defer c.scratch.release()
	}
	if err := p.socket.versions.fit(c.request); err != nil {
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
		if err := p.readResponse(r); err != nil {
			return err
		}
		for c, madeRoom := p.inFlight.pop(false); c != nil; c, madeRoom = p.inFlight.pop(false) {
			c.finish(nil)
			if madeRoom {
				p.wake.raise()
			}
		}
	}
}

func (p *pipeline) readResponse(r *bufio.Reader) error {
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
	return nil
}

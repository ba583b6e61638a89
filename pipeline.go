package saramapipe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/dial/handshake"
	"github.com/saramapipe/saramapipe/internal/dial/socket"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
	"github.com/saramapipe/saramapipe/internal/telemetry/metrics"
)

// errSessionOver ends a connection whose session is too short to be renewed in place.
var errSessionOver = errors.New("saramapipe: the session has run out")

// minRenewalGap is how often a broker lets a connection authenticate again.
const minRenewalGap = time.Second

// pipeline is the life of one socket: a writer that never waits for a response,
// a reader that matches the responses, and the one teardown that ends them both.
type pipeline struct {
	socket    *socket.Socket
	settings  *settings
	metrics   *metrics.Conn
	brokerID  int32 // for the log
	timeouts  timeouts
	formatter *kmsg.RequestFormatter
	inFlight  inflightQueue
	gate      *socket.ReadGate // nil on a plain TCP connection
	wake      syncx.Signal     // wakes the writer
	// handshake is set while one runs, and then gets every frame.
	handshake atomic.Pointer[handshake.Handshake]
	// handshakeRTT is the time from the start to the first frame, which bounds the link's round trip.
	handshakeRTT atomic.Int64
	startedAt    time.Time

	// Only the writer uses these.
	session     handshake.Session
	renewedAt   time.Time
	sessionUsed bool // the source has been asked for a request since the last handshake
	served      bool // the write loop has taken a request
	// lastUpload is how long the latest request was held, if it was an upload.
	lastUpload time.Duration

	// outer ends when the AsyncBroker hangs up.
	outer context.Context
	// ctx ends with the first failure, which is its cause, and closes the socket.
	ctx     context.Context
	fail    context.CancelCauseFunc
	helpers sync.WaitGroup
}

// startPipeline starts the reader. The caller is the writer, and must call close.
func startPipeline(ctx context.Context, sock *socket.Socket, s *settings, m *metrics.Conn, brokerID int32, wake syncx.Signal) *pipeline {
	p := &pipeline{
		socket:    sock,
		timeouts:  timeouts{write: s.sarama.Net.WriteTimeout, response: s.RequestTimeout},
		settings:  s,
		metrics:   m,
		brokerID:  brokerID,
		outer:     ctx,
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(s.sarama.ClientID)),
		inFlight:  inflightQueue{ring: make([]*call, s.MaxInFlight)},
		wake:      wake,
		startedAt: time.Now(),
	}
	if sock.IsWrapped() {
		p.gate = socket.NewReadGate(sock, &s.readTimeouts, p.awaitsResponse)
	}
	p.ctx, p.fail = context.WithCancelCause(ctx)
	p.helpers.Go(func() { p.fail(p.readLoop()) })
	p.helpers.Go(func() {
		p.watchDeadlines()
		sock.Abort()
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
	p.metrics.RequestEnded(c.metrics)
}

// writeLoop sends what source has, until the connection fails or falls idle. It
// takes a request only when it can write it at once, so that a backlog waits in
// the source, where it can still be batched and has no deadline running.
func (p *pipeline) writeLoop(source protocol.Source) error {
	timer := time.NewTimer(p.settings.IdleTimeout)
	defer timer.Stop()
	lastBusy := time.Now()
	p.gate.Open()

	for p.ctx.Err() == nil {
		now := time.Now()
		count, throttledUntil := p.inFlight.status()
		var askAgain time.Time
		switch {
		case throttledUntil.After(now):
			askAgain = throttledUntil
		case p.renewalDue(now):
			if source.Wanted() && p.inFlight.drained() {
				if err := p.renewSession(); err != nil {
					return err
				}
				continue
			}
		case count < len(p.inFlight.ring):
			var next *protocol.Call
			p.sessionUsed = true
			if next, askAgain = source.Next(); next != nil {
				if c := (&call{Call: next}); c.Release == nil {
					p.write(c)
				} else {
					p.upload(c, timer)
				}
				lastBusy, p.served = now, true
				continue
			}
		}

		if count > 0 || !askAgain.IsZero() {
			lastBusy = now
		}
		if askAgain.IsZero() {
			if askAgain = lastBusy.Add(p.settings.IdleTimeout); !askAgain.After(now) {
				return protocol.ErrIdle
			}
		}
		p.pause(timer, time.Until(askAgain))
	}
	return context.Cause(p.ctx)
}

// pause waits for so long, unless the writer is woken or the connection fails first.
func (p *pipeline) pause(timer *time.Timer, length time.Duration) {
	if length <= 0 {
		return
	}
	timer.Reset(length)
	select {
	case <-p.wake:
	case <-timer.C:
	case <-p.ctx.Done():
	}
}

// write sends one request as one whole frame.
func (p *pipeline) write(c *call) {
	frame := protocol.GetBuffer()
	defer frame.Release()
	if err := p.encode(c, frame); err != nil {
		c.finish(err)
		return
	}
	p.lastUpload = 0
	p.send(c, frame.Bytes, 0)
}

// send puts c in flight by writing its frame, or the rest that follows so many uploaded bytes.
func (p *pipeline) send(c *call, frame []byte, uploaded int) {
	// Once it is registered, the reader may finish c at any moment.
	awaited, usable := c.expectsResponse(), p.ctx.Err() == nil
	key, now := c.Request.Key(), time.Now()
	c.MaybeWritten, c.metrics = usable, p.metrics.RequestBegan(now)
	if id := p.inFlight.register(c, now, p.timeouts); uploaded == 0 {
		setCorrelationID(frame, id)
	}
	written := false
	if usable {
		n, err := p.writeBytes(frame)
		p.metrics.RequestWritten(key, uploaded+n)
		if written = err == nil; !written {
			p.fail(err)
		}
	}

	switch {
	case awaited:
	case written:
		p.finish(c, nil)
	default:
		p.finish(c, context.Cause(p.ctx))
	}
}

// writeBytes is every write to the socket. It stops the write's clock.
func (p *pipeline) writeBytes(bytes []byte) (int, error) {
	p.gate.BeginWrite()
	defer p.gate.EndWrite()
	defer p.inFlight.writeEnded()
	return p.socket.Write(bytes)
}

func (p *pipeline) awaitsResponse() bool {
	h := p.handshake.Load()
	return h != nil && h.AwaitsFrame() || p.inFlight.awaitsResponse()
}

// handshakeSocket is the socket as a handshake writes to it.
type handshakeSocket struct {
	net.Conn
	pipeline *pipeline
}

func (s handshakeSocket) Write(frame []byte) (int, error) { return s.pipeline.writeBytes(frame) }

func (p *pipeline) encode(c *call, frame *protocol.Buffer) (err error) {
	if c.Encoded != nil {
		defer func() { c.Encoded(err == nil) }()
	}
	c.Versions, c.ImplicitTxn, c.HandshakeRTT = p.session.Versions, p.session.ImplicitTxn, time.Duration(p.handshakeRTT.Load())
	if err := c.Versions.Fit(c.Request); err != nil {
		return err
	}
	frame.Bytes = p.formatter.AppendRequest(frame.Bytes, c.Request, 0)
	if c.MaxBytes > 0 && len(frame.Bytes) > c.MaxBytes {
		return sarama.PacketEncodingError{Info: fmt.Sprintf("invalid request size (%d)", len(frame.Bytes))}
	}
	return nil
}

// roundTrip sends a request ahead of the write loop and waits for its response.
func (p *pipeline) roundTrip(request kmsg.Request) (kmsg.Response, error) {
	var response kmsg.Response
	done := make(chan error, 1)
	p.write(&call{Call: &protocol.Call{Request: request, Done: func(r kmsg.Response, err error) {
		response = r
		done <- err
	}}})
	select {
	case err := <-done:
		return response, err
	case <-p.ctx.Done():
		return nil, context.Cause(p.ctx)
	}
}

// runHandshake runs ApiVersions and SASL, with early if that is not nil. Nothing may be in flight.
func (p *pipeline) runHandshake(early kmsg.Request) (err error) {
	if !handshake.Needed(p.settings.sarama) {
		return nil
	}
	h := handshake.New(p.outer, handshake.Params{
		Config:      p.settings.sarama,
		Socket:      handshakeSocket{p.socket, p},
		OnRead:      p.gate.ResponseDue,
		Metrics:     p.metrics,
		Address:     p.socket.Address,
		Alive:       p.ctx,
		StepTimeout: p.timeouts.response,
		ErrTimeout:  p.expired("read"),
		Previous:    p.session,
		Early:       early,
	})
	p.handshake.Store(h)
	defer p.handshake.Store(nil)
	p.session, err = h.Run()
	p.sessionUsed = false
	return err
}

// renewalDue reports whether the next request might reach the broker too late, behind
// those in flight or as an upload twice as long as the last. It is false right after a
// handshake, so that even the shortest session makes progress.
func (p *pipeline) renewalDue(now time.Time) bool {
	if !p.sessionUsed || p.session.RenewAt.IsZero() {
		return false
	}
	return !now.Add(p.inFlight.responseTime() + 2*p.lastUpload).Before(p.session.RenewAt)
}

// renewSession authenticates again on the same connection (KIP-368).
func (p *pipeline) renewSession() error {
	if time.Since(p.renewedAt) < minRenewalGap {
		return errSessionOver
	}
	err := p.runHandshake(nil)
	p.renewedAt = time.Now()
	if err != nil && p.outer.Err() == nil {
		// Logged here, since the connection's own error may be the hang-up that followed.
		p.settings.log.Failure("authenticating again failed", err, logging.Address(p.socket.Address))
	}
	return err
}

// readLoop is the socket's only reader. It reads even while nothing is in flight,
// to notice a hang-up before a request is spent on it.
func (p *pipeline) readLoop() error {
	r := bufio.NewReader(p.socket)
	for {
		// Whether a frame is for a handshake can be told only once it has begun.
		if err := p.gate.Peek(p.ctx, r); err != nil {
			return err
		}
		if p.handshakeRTT.Load() == 0 {
			p.handshakeRTT.Store(int64(time.Since(p.startedAt)))
		}
		if err := p.readFrame(r); err != nil {
			return err
		}
		for c, awaited := p.inFlight.pop(false); c != nil; c, awaited = p.inFlight.pop(false) {
			p.finish(c, nil)
			if awaited {
				p.wake.Notify()
			}
		}
	}
}

// readFrame reads one frame, and gives it to the handshake or to its call.
func (p *pipeline) readFrame(r io.Reader) error {
	var c *call
	limits, match := protocol.ResponseLimits(), func(id int32) (err error) {
		c, err = p.inFlight.match(id)
		return err
	}
	h := p.handshake.Load()
	if h != nil {
		limits, match = handshake.FrameLimits(), nil
	}

	frame, err := protocol.ReadFrame(r, limits, match)
	switch {
	case err == nil && h != nil:
		return h.Deliver(frame)
	case err == nil && c != nil:
		return p.decode(c, frame)
	}
	return err
}

// decode gives c the response in frame.
func (p *pipeline) decode(c *call, frame []byte) error {
	response, err := protocol.DecodeResponse(c.Request, frame[protocol.ResponseHeaderBytes:])
	if err != nil {
		return err
	}
	key, throttle := kmsg.Key(c.Request.Key()), protocol.Throttle(response)
	p.inFlight.setResponse(c, response, time.Now())
	p.metrics.ResponseRead(len(frame), throttle)
	if throttle > 0 {
		logThrottle(p.settings.log, p.brokerID, p.socket.Address, key, throttle)
	}
	return nil
}

func logThrottle(log logging.Logger, broker int32, address string, request kmsg.Key, pause time.Duration) {
	log.Log(slog.LevelWarn, "throttled by a quota",
		append(logging.KnownBroker(broker), logging.Address(address), logging.Request(request.Name()), slog.Duration("pause", pause))...)
}

package saramapipe

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster/saramaclient"
	"github.com/saramapipe/saramapipe/internal/dial/socket"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/panics"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
	"github.com/saramapipe/saramapipe/internal/telemetry/metrics"
)

// ConnectionState is where a connection to a broker stands.
type ConnectionState int

const (
	// StateDisconnected is the state before the first request, during the backoff
	// after a failure, and after an idle close.
	StateDisconnected ConnectionState = iota
	// StateConnecting covers TCP and TLS.
	StateConnecting
	// StateHandshaking covers API versions and authentication.
	StateHandshaking
	// StateReady is the only state in which requests are written.
	StateReady
)

// AsyncBroker is one pipelined connection to one broker. It writes requests
// without waiting for earlier responses, up to MaxInFlight of them. It connects
// when there is something to send, and reconnects by itself, but it never sends
// a request twice. Any number of goroutines may use it.
//
// When a request is not answered within RequestTimeout, or the connection fails
// in any other way, all requests on it fail, oldest first, and the client is
// asked to refresh its metadata.
type AsyncBroker struct {
	settings *settings
	endpoint protocol.Endpoint
	source   protocol.Source
	queue    *sendQueue // the source behind Send; nil on a producer's connection
	wake     syncx.Signal
	metrics  *metrics.Conn

	timeouts, failures atomic.Int64
	// lastVersions are those of the latest handshake, unless it failed. Only the writer uses them.
	lastVersions protocol.Versions

	ctx     context.Context
	cancel  context.CancelCauseFunc
	stopped chan struct{}

	mu       sync.Mutex // guards the fields below
	state    ConnectionState
	pipeline *pipeline               // set while StateReady
	hangUp   context.CancelCauseFunc // ends the present connection or attempt
}

// NewAsyncBroker returns a connection to the broker with the given ID, which
// takes its address and network settings from client. It ignores Enable. Close
// it before the client.
func (c Config) NewAsyncBroker(client sarama.Client, brokerID int32) (*AsyncBroker, error) {
	if err := checkClient(client); err != nil {
		return nil, err
	}
	s, err := c.resolve(client.Config())
	if err != nil {
		return nil, err
	}
	borrowed := saramaclient.Borrow(client, s.log)
	address, err := borrowed.FollowBroker(brokerID)
	if err != nil {
		return nil, err
	}
	queue := &sendQueue{calls: make(chan queuedCall, s.MaxInFlight), lost: func() { borrowed.Refresh() }, callbacks: syncx.NewCtxMutex()}
	b := newAsyncBroker(s, protocol.Endpoint{ID: brokerID, Address: address}, queue)
	b.queue, queue.closed = queue, b.ctx.Done()
	go func() {
		defer close(b.stopped)
		b.run()
		queue.close()
	}()
	return b, nil
}

// connect is a [protocol.Connect].
func (s *settings) connect(target protocol.Endpoint, source protocol.Source) protocol.Conn {
	b := newAsyncBroker(s, target, source)
	go func() {
		defer close(b.stopped)
		b.run()
	}()
	return sourcedBroker{b}
}

// sourcedBroker keeps the methods of a [protocol.Conn] out of AsyncBroker's API.
type sourcedBroker struct{ *AsyncBroker }

func (b sourcedBroker) Wake() { b.wake.Notify() }
func (b sourcedBroker) Stop() { b.stop() }

func (b sourcedBroker) Reconnect(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hangUp != nil {
		b.hangUp(cause)
	}
}

func (b sourcedBroker) Status() protocol.ConnStatus {
	return protocol.ConnStatus{State: int(b.State()), Failures: b.failures.Load(), Timeouts: b.timeouts.Load()}
}

func newAsyncBroker(s *settings, target protocol.Endpoint, source protocol.Source) *AsyncBroker {
	b := &AsyncBroker{settings: s, endpoint: target, source: source, wake: syncx.NewSignal(), stopped: make(chan struct{})}
	b.metrics = metrics.NewConn(s.metrics, target.ID)
	b.ctx, b.cancel = context.WithCancelCause(context.Background())
	return b
}

// Send queues a request, and waits only while MaxInFlight others are queued
// behind the ones in flight. If it returns nil, done is called exactly once. A
// request whose ctx ends before it is written fails without being sent.
//
// Requests are written in the order of the calls, and the done functions of those
// that are answered run in that order. A Produce request with Acks 0 is done, with a
// nil response, once it is written. All done functions run one at a time and hold up
// the connection, so they must be quick, and must not call Send, Do or Close.
//
// The request's version is a ceiling: it is lowered to the broker's newest, in
// the request itself. With ApiVersionsRequest, version 0 stands for the newest that both
// sides know, except for a Produce request, where it stands for the newest with topic names.
// The request must be left alone until done is called.
func (b *AsyncBroker) Send(ctx context.Context, request kmsg.Request, done func(kmsg.Response, error)) error {
	if request == nil || done == nil {
		return configError("Send needs a request and a callback")
	}
	if b.settings.sarama.ApiVersionsRequest {
		protocol.SetDefaultVersion(request)
	}
	err := b.queue.add(ctx, &protocol.Call{
		Request:  request,
		MaxBytes: int(sarama.MaxRequestSize),
		Done: func(response kmsg.Response, err error) {
			_ = b.queue.callbacks.Lock(context.Background()) // It fails only with its context.
			defer b.queue.callbacks.Unlock()
			panics.Handle(func() { done(response, err) })
		},
	})
	b.wake.Notify()
	return err
}

// Do is Send that waits for the response. If ctx ends first it returns ctx's
// error; the request may still be sent, and must not be reused.
func (b *AsyncBroker) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	var response kmsg.Response
	done := make(chan error, 1)
	err := b.Send(ctx, request, func(r kmsg.Response, err error) {
		response = r
		done <- err
	})
	if err != nil {
		return nil, err
	}
	select {
	case err := <-done:
		return response, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// State returns where the connection stands.
func (b *AsyncBroker) State() ConnectionState {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

// Ready reports whether a request could be written at once: the connection is
// [StateReady], is not throttled, and has fewer than MaxInFlight requests in flight.
// Send works whatever it says.
func (b *AsyncBroker) Ready() bool {
	b.mu.Lock()
	p := b.pipeline
	b.mu.Unlock()
	if p == nil || p.ctx.Err() != nil {
		return false
	}
	count, throttledUntil := p.inFlight.status()
	return count < b.settings.MaxInFlight && !throttledUntil.After(time.Now())
}

// Close closes the connection, fails all unfinished requests with
// [ErrBrokerClosed] and waits for their callbacks. It may be repeated, and
// always returns nil.
func (b *AsyncBroker) Close() error {
	b.stop()
	b.settings.metrics.Close()
	<-b.settings.log.Flush()
	return nil
}

func (b *AsyncBroker) stop() {
	b.cancel(ErrBrokerClosed)
	<-b.stopped
}

// run is the writer goroutine. It serves one connection after another.
func (b *AsyncBroker) run() {
	backoff := retry.NewExponential(b.settings.ReconnectBackoff, b.settings.MaxReconnectBackoff)
	for b.awaitDemand() {
		address, wasReady, err := b.serveConnection()
		if b.ctx.Err() != nil {
			return
		}
		if wasReady {
			backoff.Reset()
			b.source.Disconnected(err, isPlanned(err))
		} else {
			b.source.Unreachable(err)
		}
		if isPlanned(err) {
			b.settings.log.Debugf("closed the connection to %s: %v", address, err)
			continue
		}
		b.failures.Add(1)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			b.timeouts.Add(1)
		}
		logLostConnection(b.settings.log, b.endpoint.ID, address, wasReady, err)
		syncx.Sleep(b.ctx, backoff.Next())
	}
}

func isPlanned(end error) bool {
	return errors.Is(end, protocol.ErrIdle) || errors.Is(end, errSessionOver)
}

func (b *AsyncBroker) awaitDemand() bool {
	for b.ctx.Err() == nil && !b.source.Wanted() {
		select {
		case <-b.wake:
		case <-b.ctx.Done():
		}
	}
	return b.ctx.Err() == nil
}

// serveConnection connects and writes until the connection ends.
func (b *AsyncBroker) serveConnection() (address string, wasReady bool, err error) {
	ctx, hangUp := context.WithCancelCause(b.ctx)
	defer hangUp(nil)
	b.mu.Lock()
	b.state, b.hangUp = StateConnecting, hangUp
	b.mu.Unlock()
	defer b.enter(StateDisconnected, nil)

	if address, err = b.endpoint.Address(ctx); err != nil {
		return address, false, err
	}
	sock, err := socket.Dial(ctx, address, b.settings.sarama, socket.Options{
		SendBufferBytes: b.settings.SendBufferBytes, TLSTimeout: b.settings.RequestTimeout,
	})
	if err != nil {
		// A dial that we cut short knows only that it was cancelled.
		return address, false, cmp.Or(context.Cause(ctx), err)
	}
	b.enter(StateHandshaking, nil)
	p := startPipeline(ctx, sock, b.settings, b.metrics, b.endpoint.ID, b.wake)
	err = p.runHandshake(b.earlyQuestion())
	b.lastVersions = p.session.Versions
	if err == nil && b.endpoint.Verify != nil {
		err = b.endpoint.Verify(address, p.session.Early, p.roundTrip)
	}
	if err != nil {
		_ = p.close(err) // The pipeline may have seen no more than the hang-up.
		return address, false, err
	}
	b.metrics.Connected()

	b.enter(StateReady, p)
	b.settings.log.Debugf("connected to %s", address)
	err = p.writeLoop(b.source)
	b.enter(StateDisconnected, nil)
	err = p.close(err)
	// A broker that hangs up before the first request is as good as unreachable.
	return address, p.served || isPlanned(err) || !b.source.Wanted(), err
}

// earlyQuestion returns Verify's request if it can go with ApiVersions, so that a redial takes
// no more round trips than sarama's. A broker that has lost the version hangs up, and is next asked in turn.
func (b *AsyncBroker) earlyQuestion() kmsg.Request {
	if b.endpoint.Question == nil || b.lastVersions == nil || b.settings.sarama.Net.SASL.Enable {
		return nil
	}
	if request := b.endpoint.Question(); request != nil && b.lastVersions.Fit(request) == nil {
		return request
	}
	return nil
}

func (b *AsyncBroker) enter(state ConnectionState, p *pipeline) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.state, b.pipeline = state, p
}

func logLostConnection(log logging.Logger, broker int32, address string, wasReady bool, cause error) {
	text := "connecting failed"
	if wasReady {
		text = "the connection failed"
	}
	log.Failure(text, cause, append(logging.KnownBroker(broker), logging.Address(address))...)
}

// sendQueue holds the calls of AsyncBroker.Send until the writer takes them.
type sendQueue struct {
	calls  chan queuedCall
	lost   func()
	closed <-chan struct{}
	adding sync.RWMutex // read-held across add, so that close can wait for the last one
	// callbacks is held across each done. The reader runs those of responses, and the
	// writer all others.
	callbacks syncx.CtxMutex
}

type queuedCall struct {
	ctx context.Context
	*protocol.Call
}

func (q *sendQueue) add(ctx context.Context, c *protocol.Call) error {
	q.adding.RLock()
	defer q.adding.RUnlock()
	if syncx.IsClosed(q.closed) {
		return ErrBrokerClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case q.calls <- queuedCall{ctx, c}:
		return nil
	case <-q.closed:
		return ErrBrokerClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *sendQueue) Wanted() bool { return len(q.calls) > 0 }

func (q *sendQueue) Next() (*protocol.Call, time.Time) {
	for q.Wanted() {
		c := <-q.calls
		if c.ctx.Err() == nil {
			return c.Call, time.Time{}
		}
		c.Done(nil, c.ctx.Err())
	}
	return nil, time.Time{}
}

func (q *sendQueue) Unreachable(cause error) {
	q.lost()
	q.fail(len(q.calls), cause)
}

func (q *sendQueue) Disconnected(_ error, planned bool) {
	if !planned {
		q.lost()
	}
}

// close must follow the end of closed. No callback runs under its lock, since one may wait for a sender.
func (q *sendQueue) close() {
	q.adding.Lock()
	queued := len(q.calls)
	q.adding.Unlock()
	q.fail(queued, ErrBrokerClosed)
}

func (q *sendQueue) fail(count int, cause error) {
	for range count {
		(<-q.calls).Done(nil, cause)
	}
}

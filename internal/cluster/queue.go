package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

// Queue holds requests for one socket until its writer takes them. None outlives that socket.
// As a [protocol.Source] it asks for a single one. It is safe for concurrent use.
type Queue struct {
	// Wake wakes the writer. It must be set before the first request.
	Wake func()

	mu     sync.Mutex // guards the fields below
	calls  []*protocol.Call
	closed error
}

// reply is how a request has ended.
type reply struct {
	response  kmsg.Response
	err       error
	versions  protocol.Versions // those of the socket that carried it
	roundTrip time.Duration     // of that socket's handshake
	written   bool              // the broker may have it
	dialled   bool              // it has waited for a new connection
}

// Do waits for a response until ctx ends. The request's version is a ceiling.
func (q *Queue) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	r := q.ask(ctx, request)
	return r.response, r.err
}

func (q *Queue) ask(ctx context.Context, request kmsg.Request) reply {
	done, call := make(chan reply, 1), &protocol.Call{Request: request}
	call.Done = func(response kmsg.Response, err error) {
		done <- reply{response: response, err: err, versions: call.Versions, roundTrip: call.HandshakeRTT, written: call.MaybeWritten}
	}
	if err := q.add(ctx, call); err != nil {
		return reply{err: err}
	}
	q.Wake()
	select {
	case r := <-done:
		return r
	case <-ctx.Done():
		return reply{err: ctx.Err(), written: !q.withdraw(call)}
	}
}

func (q *Queue) add(ctx context.Context, call *protocol.Call) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	err := cmp.Or(ctx.Err(), q.closed)
	if err == nil {
		q.calls = append(q.calls, call)
	}
	return err
}

func (q *Queue) withdraw(call *protocol.Call) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.calls, call)
	if i >= 0 {
		q.calls = slices.Delete(q.calls, i, i+1)
	}
	return i >= 0
}

// Close fails the requests that wait, and all that come before Open.
func (q *Queue) Close(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, call := range q.calls {
		call.Done(nil, cause)
	}
	q.calls, q.closed = nil, cause
}

// Open has the queue take requests for another socket.
func (q *Queue) Open() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = nil
}

// IsOpen reports whether the queue takes requests.
func (q *Queue) IsOpen() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.closed == nil
}

// Wanted reports whether a request waits.
func (q *Queue) Wanted() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.calls) > 0
}

// Next takes the oldest request, if there is one.
func (q *Queue) Next() (call *protocol.Call, _ time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.calls) > 0 {
		call = q.calls[0]
		q.calls = slices.Delete(q.calls, 0, 1)
	}
	return call, time.Time{}
}

// Unreachable closes the queue.
func (q *Queue) Unreachable(cause error) { q.Close(cause) }

// Disconnected closes the queue.
func (q *Queue) Disconnected(cause error, _ bool) { q.Close(cause) }

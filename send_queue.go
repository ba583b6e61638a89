package saramapipe

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/metrics"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// sendQueue holds the calls of AsyncBroker.Send until the writer takes them.
type sendQueue struct {
	calls  chan queuedCall
	lost   func()
	closed chan struct{}
	adding sync.RWMutex // read-held across add, so that close can wait for the last one
	// callbacks is held across each done. The reader runs those of responses, and the
	// writer all others.
	callbacks syncx.CtxMutex
}

type queuedCall struct {
	ctx context.Context
	*call
}

func newSendQueue(size int, lost func()) *sendQueue {
	return &sendQueue{calls: make(chan queuedCall, size), lost: lost, closed: make(chan struct{}), callbacks: syncx.NewCtxMutex()}
}

func (q *sendQueue) add(ctx context.Context, c *call) error {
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

func (q *sendQueue) wanted() bool { return len(q.calls) > 0 }

func (q *sendQueue) next() (*call, time.Time) {
	for q.wanted() {
		c := <-q.calls
		if c.ctx.Err() == nil {
			return c.call, time.Time{}
		}
		c.finish(c.ctx.Err())
	}
	return nil, time.Time{}
}

func (q *sendQueue) unreachable(cause error) {
	q.lost()
	q.failQueued(cause)
}

func (q *sendQueue) disconnected(planned bool) {
	if !planned {
		q.lost()
	}
}

func (q *sendQueue) close() {
	close(q.closed)
	q.adding.Lock()
	defer q.adding.Unlock()
	q.failQueued(ErrBrokerClosed)
}

func (q *sendQueue) failQueued(cause error) {
	for range len(q.calls) {
		(<-q.calls).finish(cause)
	}
}

// controlConn is an AsyncBroker as a [cluster.Conn]. It carries no records, so a
// lookup never waits behind replication.
type controlConn struct {
	broker    *AsyncBroker
	writtenAt atomic.Pointer[time.Time]
}

// dialControl is the producer's [cluster.Dial].
func (s *settings) dialControl(address string, verify cluster.Verify) cluster.Conn {
	c := &controlConn{}
	c.writtenAt.Store(new(time.Time))
	target := endpoint{
		id:      metrics.NoBroker,
		address: func(context.Context) (string, error) { return address, nil },
		verify:  verify,
		onWrite: func() { c.writtenAt.Store(new(time.Now())) },
	}
	c.broker = newQueuedBroker(s, target, func() {})
	return c
}

func (c *controlConn) WrittenAt() time.Time { return *c.writtenAt.Load() }

// Do differs from [AsyncBroker.Do] in that version 0 means version 0.
func (c *controlConn) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return awaitResponse(ctx, request, c.broker.send)
}

// Close leaves the metrics registered: they are the producer's.
func (c *controlConn) Close() { c.broker.stop() }

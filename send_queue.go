package saramapipe

import (
	"context"
	"sync"
	"time"

	"github.com/saramapipe/saramapipe/internal/protocol"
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
	*protocol.Call
}

func newSendQueue(size int, lost func()) *sendQueue {
	return &sendQueue{calls: make(chan queuedCall, size), lost: lost, closed: make(chan struct{}), callbacks: syncx.NewCtxMutex()}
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
	q.failQueued(cause)
}

func (q *sendQueue) Disconnected(_ error, planned bool) {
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
		(<-q.calls).Done(nil, cause)
	}
}

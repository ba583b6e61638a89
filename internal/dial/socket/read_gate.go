package socket

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

const (
	// idleReadLimit is how long an idle Read may hold a lock that all of a dialer's connections share.
	idleReadLimit = 200 * time.Millisecond
	// testReadLimit stands in until a connection has outlived a timeout. A write may wait that long.
	testReadLimit = time.Millisecond
	// yieldLimit is how long a Read that a write has ended stays out of its way.
	yieldLimit = time.Millisecond
)

// ReadTimeouts is what a producer has learned of its dialer's connections.
type ReadTimeouts struct {
	harmless atomic.Bool // one has worked after a Read timed out
	unusable atomic.Bool // one has not, as a WebSocket does not, or has blocked a write for lack of them
}

// ReadGate decides when the reader may call Read on a connection that Net.Proxy.Dialer has
// wrapped. sarama reads only while a response is due, so such a connection may hold one lock
// over Read and Write. To notice a hang-up we read while idle too, but never for long, and a
// write ends any wait for a frame. If timeouts prove unusable, we read as sarama does.
//
// A nil ReadGate is always open.
type ReadGate struct {
	conn     net.Conn
	timeouts *ReadTimeouts
	// due reports whether a request that is wholly written awaits its response.
	due     func() bool
	changed syncx.Signal

	mu               sync.Mutex // guards the fields below
	ready            bool       // the connection is past its first handshake, and so can be idle
	reading, writing bool
	deadline         time.Time // of the Read that is under way, or zero
}

// NewReadGate returns the gate of a connection. due reports whether a response is due on it.
func NewReadGate(conn net.Conn, timeouts *ReadTimeouts, due func() bool) *ReadGate {
	return &ReadGate{conn: conn, timeouts: timeouts, due: due, changed: syncx.NewSignal()}
}

// Peek returns once r has a byte.
func (g *ReadGate) Peek(ctx context.Context, r *bufio.Reader) error {
	for {
		if g != nil && r.Buffered() == 0 && !g.beginRead() {
			select {
			case <-g.changed:
				continue
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		_, err := r.Peek(1)
		if g == nil {
			return err
		}
		switch deadline := g.endRead(); {
		case err == nil || ctx.Err() != nil || errors.Is(err, io.EOF):
			return err
		case g.timeouts.harmless.Load():
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				return err
			}
			g.yield()
		case deadline.IsZero() && !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().Before(deadline):
			return err
		case !g.outlivesTimeout(r):
			g.timeouts.unusable.CompareAndSwap(false, ctx.Err() == nil)
			return err
		default:
			g.timeouts.harmless.Store(true)
		}
	}
}

// beginRead reports whether to read now.
func (g *ReadGate) beginRead() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.due():
	case g.writing || !g.ready || g.timeouts.unusable.Load():
		return false
	case g.timeouts.harmless.Load():
		g.setDeadlineLocked(time.Now().Add(idleReadLimit))
	default:
		g.setDeadlineLocked(time.Now().Add(testReadLimit))
	}
	g.reading = true
	return true
}

// yield lets the writer take the connection's lock. It need not wait for a long write to end.
func (g *ReadGate) yield() {
	limit := time.NewTimer(yieldLimit)
	defer limit.Stop()
	for g.isWriting() {
		select {
		case <-g.changed:
		case <-limit.C:
			return
		}
	}
}

func (g *ReadGate) isWriting() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.writing
}

// endRead returns the deadline that the Read has ended with.
func (g *ReadGate) endRead() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	deadline := g.deadline
	g.reading = false
	g.setDeadlineLocked(time.Time{})
	return deadline
}

func (g *ReadGate) setDeadlineLocked(deadline time.Time) {
	if !deadline.Equal(g.deadline) {
		g.deadline = deadline
		_ = g.conn.SetReadDeadline(deadline) // A tunnel that has no deadlines is read without one.
	}
}

// outlivesTimeout follows the first timeout with another Read, which must not fail early.
func (g *ReadGate) outlivesTimeout(r *bufio.Reader) bool {
	deadline := time.Now().Add(testReadLimit)
	_ = g.conn.SetReadDeadline(deadline) // If it fails, so does the Read.
	_, err := r.Peek(1)
	_ = g.conn.SetReadDeadline(time.Time{})
	return err == nil || errors.Is(err, os.ErrDeadlineExceeded) && !time.Now().Before(deadline)
}

// RequestExpired blames an idle Read that has ignored its deadline, if a write is still waiting.
func (g *ReadGate) RequestExpired() {
	g.update(func() {
		if g.writing && !g.deadline.IsZero() && !g.timeouts.harmless.Load() {
			g.timeouts.unusable.Store(true)
		}
	})
}

// Open allows idle reads.
func (g *ReadGate) Open() { g.update(func() { g.ready = true }) }

// BeginWrite ends the Read that is under way, and allows no idle one until endWrite.
func (g *ReadGate) BeginWrite() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.writing = true; g.reading && g.timeouts.harmless.Load() {
		g.setDeadlineLocked(time.Unix(1, 0))
	}
}

// EndWrite ends what BeginWrite began.
func (g *ReadGate) EndWrite() { g.update(func() { g.writing = false }) }

// ResponseDue follows anything else that may have made one due.
func (g *ReadGate) ResponseDue() { g.update(func() {}) }

func (g *ReadGate) update(change func()) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if change(); g.due() {
		g.setDeadlineLocked(time.Time{}) // A Read that is still under way now waits for the response.
	}
	g.changed.Notify()
}

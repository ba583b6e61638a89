package retry

import (
	"sync"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

// Gate keeps a producer's BackoffFuncs from being called once it has shut down.
// The zero value is open.
type Gate struct {
	mu     sync.Mutex // guards closed, and orders each calls.Add against Close
	closed bool
	calls  syncx.Group
}

// Guard returns p with its BackoffFunc, if it has one, behind the gate. Once the
// gate is closed, Backoff stands in for the function.
func (g *Gate) Guard(p Policy) Policy {
	if f := p.BackoffFunc; f != nil {
		p.BackoffFunc = func(retries, maxRetries int) time.Duration {
			if !g.enter() {
				return p.Backoff
			}
			defer g.calls.Done()
			return f(retries, maxRetries)
		}
	}
	return p
}

func (g *Gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.calls.Add()
	}
	return !g.closed
}

// Close lets no further call in. It does not wait for those under way.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}

// Idle returns a channel that is closed as soon as no call is under way.
func (g *Gate) Idle() <-chan struct{} { return g.calls.Idle() }

package retry

import (
	"sync"
	"time"
)

// Gate keeps a producer's BackoffFuncs from being called once it has shut down.
// The zero value is open.
type Gate struct {
	mu    sync.Mutex    // guards the fields below
	calls int           // under way
	idle  chan struct{} // set by Close, and closed when the last call has left
}

// Guard returns p with its BackoffFunc, if it has one, behind the gate. Once the
// gate is closed, Backoff stands in for the function.
func (g *Gate) Guard(p Policy) Policy {
	if f := p.BackoffFunc; f != nil {
		p.BackoffFunc = func(retries, maxRetries int) time.Duration {
			if !g.enter() {
				return p.Backoff
			}
			defer g.leave()
			return f(retries, maxRetries)
		}
	}
	return p
}

func (g *Gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.idle != nil {
		return false
	}
	g.calls++
	return true
}

func (g *Gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.calls--; g.calls == 0 && g.idle != nil {
		close(g.idle)
	}
}

// Close lets no further call in, and must not be repeated. The channel is closed as soon as none is under way.
func (g *Gate) Close() (idle <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.idle = make(chan struct{}); g.calls == 0 {
		close(g.idle)
	}
	return g.idle
}

package syncx

import "sync"

// Gate lets calls in until it is closed, and then tells when the last has left. The zero value is open.
type Gate struct {
	mu    sync.Mutex    // guards the fields below
	calls int           // under way
	idle  chan struct{} // set by Close, and closed when the last call has left
}

// Enter reports whether a call may begin. If so, Leave must follow.
func (g *Gate) Enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.idle != nil {
		return false
	}
	g.calls++
	return true
}

// Leave ends a call.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.calls--; g.calls == 0 && g.idle != nil {
		close(g.idle)
	}
}

// Close lets no further call in. The channel is closed as soon as none is under way.
func (g *Gate) Close() (idle <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.idle == nil {
		if g.idle = make(chan struct{}); g.calls == 0 {
			close(g.idle)
		}
	}
	return g.idle
}

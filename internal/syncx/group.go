package syncx

import (
	"sync"

	"github.com/saramapipe/saramapipe/internal/syncx/panics"
)

// Group counts calls under way. Unlike a sync.WaitGroup, it may be added to
// while it is waited for, and the wait can be given up. The zero value is empty.
type Group struct {
	mu      sync.Mutex // guards the fields below
	running int
	idle    chan struct{} // closed when running drops to zero
}

// Go runs f on a goroutine that the group counts. A panic goes to sarama.PanicHandler.
func (g *Group) Go(f func()) {
	g.Add()
	go func() {
		defer g.Done()
		panics.Handle(f)
	}()
}

// Add counts one call in.
func (g *Group) Add() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running++; g.running == 1 {
		g.idle = make(chan struct{})
	}
}

// Done counts one call out.
func (g *Group) Done() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running--; g.running == 0 {
		close(g.idle)
	}
}

// Idle returns a channel that is closed as soon as the group is empty.
func (g *Group) Idle() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.idle == nil {
		g.idle = make(chan struct{})
		close(g.idle)
	}
	return g.idle
}

// Package syncx holds the few synchronisation helpers that package sync lacks,
// mostly waits that end with a context.
package syncx

import (
	"context"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/panics"
)

// Signal wakes one goroutine. Notifications that it has not yet seen count as one.
type Signal chan struct{}

// NewSignal returns a Signal with nothing pending.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// IsClosed reports whether c, on which nothing is ever sent, is closed.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Await returns nil once c is closed, even if ctx has ended too.
func Await(ctx context.Context, c <-chan struct{}) error {
	select {
	case <-c:
	case <-ctx.Done():
		if !IsClosed(c) {
			return ctx.Err()
		}
	}
	return nil
}

// Interruptible runs a call that takes no context. If ctx ends first, the call
// is left to finish by itself, and its value then goes to discard, if that is
// set. A panic becomes an error that names what.
func Interruptible[T any](ctx context.Context, what string, call func() (T, error), discard func(T)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome)
	go func() {
		var o outcome
		func() {
			defer panics.AsError(what, &o.err)
			o.value, o.err = call()
		}()
		select {
		case done <- o:
		case <-ctx.Done():
			if o.err == nil && discard != nil {
				discard(o.value)
			}
		}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}

// CtxMutex is a mutex whose wait ends with a context. It also serves, without one, for a lock
// that is held while time passes: a wait for a sync.Mutex stops the clock of testing/synctest.
type CtxMutex chan struct{}

// NewCtxMutex returns an unlocked CtxMutex.
func NewCtxMutex() CtxMutex { return make(CtxMutex, 1) }

// Lock takes the mutex, unless it returns the cause of ctx's end.
func (m CtxMutex) Lock(ctx context.Context) error {
	select {
	case m <- struct{}{}:
		if ctx.Err() == nil {
			return nil
		}
		m.Unlock()
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Unlock follows a Lock that returned nil.
func (m CtxMutex) Unlock() { <-m }

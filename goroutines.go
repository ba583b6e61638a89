package saramapipe

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

// handlingPanics runs f as sarama runs its goroutines: a panic goes to
// sarama.PanicHandler if there is one, and otherwise takes its course.
func handlingPanics(f func()) {
	defer func() {
		if handler := sarama.PanicHandler; handler != nil {
			if r := recover(); r != nil {
				handler(r)
			}
		}
	}()
	f()
}

// failOnPanic, when deferred, turns a panic in the user's code into *err, so
// that the message at hand still gets its result.
func failOnPanic(culprit string, err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("saramapipe: %s panicked: %v", culprit, r)
		if handler := sarama.PanicHandler; handler != nil {
			handler(r)
		}
	}
}

// interruptible runs a call that takes no context. If ctx ends first, the call
// is left to finish by itself, and its value then goes to discard.
func interruptible[T any](ctx context.Context, what string, call func() (T, error), discard func(T)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome)
	go func() {
		var o outcome
		func() {
			defer failOnPanic(what, &o.err)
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

// signal wakes one goroutine. Signals that it has not seen yet count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep waits for d, and reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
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

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// crew counts goroutines. Unlike a WaitGroup, it may be added to while it is
// waited for, and the wait can be given up.
type crew struct {
	mu      sync.Mutex
	running int
	idle    chan struct{} // closed when running drops to zero
}

func (c *crew) start(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running++; c.running == 1 {
		c.idle = make(chan struct{})
	}
	go func() {
		defer c.leave()
		handlingPanics(f)
	}()
}

func (c *crew) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running--; c.running == 0 {
		close(c.idle)
	}
}

// wait returns when no goroutine is left, or after limit.
func (c *crew) wait(limit time.Duration) {
	c.mu.Lock()
	idle := c.idle
	c.mu.Unlock()
	if idle == nil {
		return
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-idle:
	case <-timer.C:
	}
}

// await returns nil once c is closed, even if ctx has ended too.
func await(ctx context.Context, c <-chan struct{}) error {
	select {
	case <-c:
	case <-ctx.Done():
		if !isClosed(c) {
			return ctx.Err()
		}
	}
	return nil
}

// turn is a mutex whose wait ends with a context.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) during(ctx context.Context, f func() error) error {
	select {
	case t <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { <-t }()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return f()
}

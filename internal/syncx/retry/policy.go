// Package retry decides how long to wait between attempts, and is the only
// caller of the user's BackoffFuncs.
package retry

import (
	"context"
	"math"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/panics"
)

// soonDelay is the early delay after [AgainSoon].
const soonDelay = 20 * time.Millisecond

// BackoffFunc is the type of the functions of that name in sarama.Config.
type BackoffFunc = func(retries, maxRetries int) time.Duration

// Policy is one of the Retry sections of sarama.Config.
type Policy struct {
	Max         int
	Backoff     time.Duration
	BackoffFunc BackoffFunc
}

// Delay returns the wait before a retry. It prefers BackoffFunc to Backoff, which
// stands in if the function panics. The caller must hold no lock.
func (p Policy) Delay(retry int) time.Duration {
	delay := p.Backoff
	if p.BackoffFunc != nil {
		panics.Handle(func() { delay = p.BackoffFunc(retry, p.Max) })
	}
	return delay
}

// Behind returns p with its BackoffFunc, if it has one, behind a gate. Once that is closed,
// Backoff stands in for the function.
func (p Policy) Behind(gate *syncx.Gate) Policy {
	if f := p.BackoffFunc; f != nil {
		p.BackoffFunc = func(retries, maxRetries int) time.Duration {
			if !gate.Enter() {
				return p.Backoff
			}
			defer gate.Leave()
			return f(retries, maxRetries)
		}
	}
	return p
}

// Next is what an attempt asks of [Policy.Do].
type Next uint8

const (
	// Stop follows a success, or a failure that another attempt would not mend.
	Stop Next = iota
	// Again asks for a retry after the policy's delay.
	Again
	// AgainSoon is for a condition that usually passes within milliseconds. Without a BackoffFunc,
	// up to Max retries begin 20 ms after the attempt before them began, beside those that wait in full.
	AgainSoon
)

// Do runs attempt until it says Stop or has been retried Max times, and returns
// its last error. If ctx ends between attempts, Do returns the cause, even from
// under a BackoffFunc that blocks. retrying is told of each error that is retried.
func (p Policy) Do(ctx context.Context, attempt func() (Next, error), retrying func(error)) error {
	return p.DoUntil(ctx, time.Time{}, attempt, retrying)
}

// DoUntil is Do that begins no wait which would end after a deadline, unless that is zero.
func (p Policy) DoUntil(ctx context.Context, deadline time.Time, attempt func() (Next, error), retrying func(error)) error {
	for retry, soon := 0, 0; ; {
		began := time.Now()
		next, err := attempt()
		if next == Stop || retry >= p.Max {
			return err
		}
		retrying(err)
		wait := soonDelay - time.Since(began)
		if next == AgainSoon && soon < p.Max && p.BackoffFunc == nil && p.Backoff > soonDelay {
			soon++
		} else {
			wait = p.wait(ctx, deadline, retry)
			retry++
		}
		if ctx.Err() == nil && !deadline.IsZero() && wait > time.Until(deadline) {
			return err
		}
		if !syncx.Sleep(ctx, wait) {
			return context.Cause(ctx)
		}
	}
}

// wait returns how long to wait before a retry. That is for ever if a BackoffFunc outlasts ctx or the deadline.
func (p Policy) wait(ctx context.Context, deadline time.Time, retry int) time.Duration {
	if p.BackoffFunc == nil {
		return p.Backoff
	}
	delay := make(chan time.Duration, 1)
	go func() { delay <- p.Delay(retry) }()
	var late <-chan time.Time
	if !deadline.IsZero() {
		late = time.After(time.Until(deadline))
	}
	select {
	case d := <-delay:
		return d
	case <-late:
	case <-ctx.Done():
	}
	return math.MaxInt64
}

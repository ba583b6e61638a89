package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	pollInterval = 50 * time.Millisecond
	// attemptTimeout keeps a frozen broker from using up the whole wait.
	attemptTimeout = 3 * time.Second
	waitTimeout    = 2 * time.Minute
)

// finalError marks a failure that waiting cannot cure.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// poll repeats attempt until it succeeds or returns a finalError.
func poll(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		attemptCtx, cancelAttempt := context.WithTimeout(ctx, attemptTimeout)
		err := attempt(attemptCtx)
		cancelAttempt()
		if err == nil || errors.As(err, new(finalError)) {
			return err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("%w; last attempt: %w", context.Cause(ctx), err)
		}
	}
}

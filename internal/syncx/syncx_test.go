package syncx_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

func cancelled(cause error) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(cause)
	return ctx
}

func TestNotificationsCountAsOne(t *testing.T) {
	s := syncx.NewSignal()
	s.Notify()
	s.Notify()
	require.Len(t, s, 1)
}

func TestWaitsEndWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		start := time.Now()
		require.True(t, syncx.Sleep(ctx, 2*time.Second))
		require.False(t, syncx.Sleep(ctx, 2*time.Second))
		require.False(t, syncx.Sleep(ctx, 0))
		require.Equal(t, 3*time.Second, time.Since(start))

		c := make(chan struct{})
		require.Equal(t, context.DeadlineExceeded, syncx.Await(ctx, c))
		close(c)
		for range 50 { // A select picks at random.
			require.NoError(t, syncx.Await(ctx, c))
		}
	})
}

func TestAnInterruptedCallsValueIsDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unblock, discarded := make(chan struct{}), make(chan int)
		_, err := syncx.Interruptible(cancelled(io.EOF), "f",
			func() (int, error) { <-unblock; return 7, nil }, func(v int) { discarded <- v })
		require.Equal(t, io.EOF, err)
		close(unblock)
		require.Equal(t, 7, <-discarded)

		_, err = syncx.Interruptible(t.Context(), "f", func() (int, error) { panic("oops") }, nil)
		require.ErrorContains(t, err, "f panicked: oops")
	})
}

func TestACtxMutexIsNeverTakenWithAnEndedContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := syncx.NewCtxMutex()
		for range 50 {
			require.Equal(t, io.EOF, m.Lock(cancelled(io.EOF)))
		}
		require.NoError(t, m.Lock(t.Context()))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.Equal(t, context.DeadlineExceeded, m.Lock(ctx))
		m.Unlock()
		require.NoError(t, m.Lock(t.Context()))
	})
}

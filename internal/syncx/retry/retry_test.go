package retry_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
)

func TestExponentialDoublesUpToItsLimit(t *testing.T) {
	backoff := retry.NewExponential(10*time.Millisecond, 50*time.Millisecond)
	seen := map[time.Duration]bool{}
	for range 20 {
		for _, millis := range []float64{10, 20, 40, 50, 50} {
			delay := backoff.Next()
			require.InEpsilon(t, millis/1000, delay.Seconds(), 0.2001)
			seen[delay] = true
		}
		backoff.Reset()
	}
	require.Greater(t, len(seen), 50, "the delays vary")
}

func TestDoSpendsThePolicysBudget(t *testing.T) {
	linear := func(retry, _ int) time.Duration { return time.Duration(retry) * time.Second }
	for name, c := range map[string]struct {
		policy   retry.Policy
		next     retry.Next
		attempts int
		took     time.Duration
	}{
		"final":                {retry.Policy{Max: 3, Backoff: time.Second}, retry.Stop, 1, 0},
		"no retries":           {retry.Policy{Backoff: time.Second}, retry.Again, 1, 0},
		"fixed":                {retry.Policy{Max: 20, Backoff: time.Second}, retry.Again, 21, 20 * time.Second},
		"soon":                 {retry.Policy{Max: 20, Backoff: time.Second}, retry.AgainSoon, 41, 20*time.Second + 400*time.Millisecond},
		"soon with a function": {retry.Policy{Max: 20, BackoffFunc: linear}, retry.AgainSoon, 21, 190 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, attempts, retried := time.Now(), 0, 0
				err := c.policy.Do(t.Context(), func() (retry.Next, error) { attempts++; return c.next, io.EOF }, func(error) { retried++ })
				require.Equal(t, io.EOF, err)
				require.Equal(t, c.attempts, attempts)
				require.Equal(t, c.attempts-1, retried)
				require.Equal(t, c.took, time.Since(start))
			})
		})
	}
}

func TestDoEndsWithItsContextUnderAStuckFunction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan time.Duration)
		defer close(stuck)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		policy := retry.Policy{Max: 1, BackoffFunc: func(int, int) time.Duration { return <-stuck }}
		require.Equal(t, context.DeadlineExceeded, policy.Do(ctx, func() (retry.Next, error) { return retry.Again, io.EOF }, func(error) {}))
	})
}

func TestAClosedGateLetsNoCallInAndTellsWhenTheLastIsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate syncx.Gate
		require.Nil(t, retry.Policy{}.Behind(&gate).BackoffFunc)
		answer, got := make(chan time.Duration), make(chan time.Duration)
		policy := retry.Policy{Backoff: time.Second, BackoffFunc: func(int, int) time.Duration { return <-answer }}.Behind(&gate)
		go func() { got <- policy.Delay(0) }()
		synctest.Wait()

		idle := gate.Close()
		require.Equal(t, time.Second, policy.Delay(1))
		require.False(t, syncx.IsClosed(idle))
		answer <- time.Minute
		require.Equal(t, time.Minute, <-got)
		require.True(t, syncx.IsClosed(idle))
	})
}

func TestDoUntilEndsByItsDeadlineWithTheLastError(t *testing.T) {
	blocks := func(int, int) time.Duration { time.Sleep(time.Hour); return 0 }
	for took, policy := range map[time.Duration]retry.Policy{
		4 * time.Second: {Max: 9, Backoff: 2 * time.Second},
		3 * time.Second: {Max: 9, BackoffFunc: func(int, int) time.Duration { return 3 * time.Second }},
		5 * time.Second: {Max: 9, BackoffFunc: blocks},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := policy.DoUntil(t.Context(), began.Add(5*time.Second), func() (retry.Next, error) { return retry.Again, io.EOF }, func(error) {})
			require.ErrorIs(t, err, io.EOF)
			require.Equal(t, took, time.Since(began))
			time.Sleep(time.Hour) // for the function to return
		})
	}
}

package sleep

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestNeverWakesEarlyNorAllocates(t *testing.T) {
	var sleeper Sleeper
	defer sleeper.Close()
	for _, wait := range []time.Duration{-time.Second, 0, 1, preciseSpan / 10, preciseSpan, 2 * preciseSpan} {
		early := false
		allocations := testing.AllocsPerRun(5, func() {
			due := time.Now().Add(wait)
			early = !sleeper.Until(due, nil) || time.Now().Before(due) || early
		})
		assert.False(t, early, wait)
		assert.Zero(t, allocations, wait)
	}
}

func TestFollowsAVirtualClockUntilAborted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sleeper Sleeper
		defer sleeper.Close()
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
		defer cancel()

		assert.True(t, sleeper.Until(start.Add(time.Hour), ctx.Done()))
		assert.Equal(t, time.Hour, time.Since(start))
		assert.False(t, sleeper.Until(start.Add(3*time.Hour), ctx.Done()))
		assert.Equal(t, 2*time.Hour, time.Since(start))
		assert.False(t, sleeper.Until(start, ctx.Done()), "also when there is nothing to wait for")
	})
}

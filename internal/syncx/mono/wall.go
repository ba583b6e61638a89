package mono

import (
	"sync/atomic"
	"time"
)

// Wall returns t for a person to read, by the wall clock as that is set now. Zero stays zero.
func (t Time) Wall() time.Time {
	if t.IsZero() {
		return time.Time{}
	}
	now := time.Now()
	steps := now.Round(0).Sub(start) - now.Sub(start)
	return t.Deadline().Round(0).Add(steps.Round(time.Millisecond)) // so that two calls agree
}

// wallMaxAge is how long a step of the wall clock can go unnoticed.
const wallMaxAge = 10 * time.Millisecond

// WallClock gives recent readings their timestamps, and seldom reads a clock for it. Its zero
// value is ready, also for concurrent use.
type WallClock struct{ latest atomic.Pointer[bothClocks] }

type bothClocks struct {
	at       Time
	unixNano int64
}

// UnixMilli returns t in milliseconds since 1970.
func (c *WallClock) UnixMilli(t Time) int64 {
	latest := c.latest.Load()
	if latest == nil || t.Sub(latest.at) >= wallMaxAge {
		now := time.Now()
		latest = &bothClocks{of(now), now.UnixNano()}
		c.latest.Store(latest)
	}
	return (latest.unixNano + int64(t-latest.at)) / int64(time.Millisecond)
}

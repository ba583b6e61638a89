package syncx

import (
	"sync/atomic"
	"time"
)

// wallClockMaxAge is how long a step of the wall clock can go unnoticed.
const wallClockMaxAge = 10 * time.Millisecond

// CoarseClock tells the time at half the cost of time.Now, which reads both the wall
// clock and the monotonic one. Its zero value is ready for use.
type CoarseClock struct{ base atomic.Pointer[time.Time] }

// Now has an exact monotonic reading, and a wall reading that is derived from it.
func (c *CoarseClock) Now() time.Time {
	if base := c.base.Load(); base != nil {
		if age := time.Since(*base); age < wallClockMaxAge {
			return base.Add(age)
		}
	}
	now := time.Now()
	c.base.Store(&now)
	return now
}

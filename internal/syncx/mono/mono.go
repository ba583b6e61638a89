// Package mono holds a reading of the monotonic clock in one integer. A time.Time has three
// words and needs two clocks, and a record's way in reads, copies and subtracts one.
package mono

import (
	"math"
	"time"
)

// Time is a point in time. Its zero value lies over a century before any reading.
type Time int64

const (
	// Start is the reading with which the process began.
	Start Time = 1 << 62
	// Never is a time that does not come.
	Never Time = math.MaxInt64
)

var start = time.Now()

// Now reads the clock.
func Now() Time { return Start + Time(time.Since(start)) }

// Since is Now().Sub(t).
func Since(t Time) time.Duration { return Now().Sub(t) }

func of(t time.Time) Time { return Start + Time(t.Sub(start)) }

// Add stops at [Never], so that a user's longest duration does not end in the past.
func (t Time) Add(d time.Duration) Time {
	if d > 0 && t > Never-Time(d) {
		return Never
	}
	return t + Time(d)
}

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// After reports whether t is later than u.
func (t Time) After(u Time) bool { return t > u }

// Before reports whether t is earlier than u.
func (t Time) Before(u Time) bool { return t < u }

// IsZero reports whether t was never set.
func (t Time) IsZero() bool { return t == 0 }

// Deadline returns a time.Time with the same monotonic reading. Zero stays zero.
func (t Time) Deadline() time.Time {
	if t.IsZero() {
		return time.Time{}
	}
	return start.Add(t.Sub(Start))
}

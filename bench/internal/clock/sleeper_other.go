//go:build !linux

package clock

import "time"

// Sleeper serves one goroutine. Its zero value is ready for use.
type Sleeper struct{}

func (*Sleeper) sleep(time.Duration) bool { return false }

// Close does nothing.
func (*Sleeper) Close() {}

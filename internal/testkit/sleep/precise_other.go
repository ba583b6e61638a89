//go:build !linux

package sleep

import "time"

// preciseTimer leaves the whole wait to an ordinary timer.
type preciseTimer struct{}

func (*preciseTimer) sleep(time.Duration) {}

func (*preciseTimer) close() {}

// Package sleep waits more precisely than package time, whose timers fire up
// to a millisecond late on Linux.
package sleep

import "time"

// preciseSpan is the end of a wait, which is left to the precise timer and
// cannot be aborted. A longer wait costs a second wake-up, so at most a hundred
// of those fall in a second.
const preciseSpan = 10 * time.Millisecond

// Sleeper serves one goroutine, and allocates only on first use. Its zero value
// is ready for use.
type Sleeper struct {
	ordinary *time.Timer
	precise  preciseTimer
	// ordinaryOnly is set once the precise timer has returned early: the system
	// has none, or the clock is virtual.
	ordinaryOnly bool
}

// Until returns true once t has come, or false once abort, which may be nil, is closed.
func (s *Sleeper) Until(t time.Time, abort <-chan struct{}) bool {
	if wait := time.Until(t); wait > 0 {
		if wait > preciseSpan && !s.sleep(wait-preciseSpan, abort) {
			return false
		}
		if !s.ordinaryOnly {
			s.precise.sleep(time.Until(t))
		}
		if wait = time.Until(t); wait > 0 {
			s.ordinaryOnly = true
			s.sleep(wait, abort)
		}
	}
	select {
	case <-abort:
		return false
	default:
		return true
	}
}

func (s *Sleeper) sleep(wait time.Duration, abort <-chan struct{}) bool {
	if s.ordinary == nil {
		s.ordinary = time.NewTimer(wait)
	} else {
		s.ordinary.Reset(wait)
	}
	select {
	case <-s.ordinary.C:
		return true
	case <-abort:
		return false
	}
}

// Close frees the precise timer.
func (s *Sleeper) Close() { s.precise.close() }

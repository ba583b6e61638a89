// Package clock sleeps more precisely than package time, whose timers fire up
// to a millisecond late on Linux.
package clock

import "time"

// Until returns once the time has come.
func (s *Sleeper) Until(t time.Time) {
	if wait := time.Until(t); wait > 0 && !s.sleep(wait) {
		time.Sleep(time.Until(t))
	}
}

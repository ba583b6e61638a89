package stall

import (
	"time"

	"golang.org/x/sys/unix"
)

// cores returns those that the process may run on.
func cores() (all []int) {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return nil
	}
	for core := 0; len(all) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			all = append(all, core)
		}
	}
	return all
}

// sleepOn sleeps in the kernel, since Go's timers may fire on any core. A thread
// that could not move there, or wakes early, only sees less.
func sleepOn(core int, d time.Duration) {
	var only unix.CPUSet
	only.Set(core)
	_ = unix.SchedSetaffinity(0, &only)
	_ = unix.Nanosleep(new(unix.NsecToTimespec(d.Nanoseconds())), nil)
}

// Package stall notices when the machine stops a core, as the host of a virtual one may.
// One such stall decides the 99th percentile of a short run, whichever client it hits.
package stall

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	interval = 10 * time.Millisecond
	// limit is far more than a fair scheduler keeps a sleeping thread waiting, however busy its core is.
	limit = 50 * time.Millisecond
)

// Watch has a thread on each core that sleeps briefly, again and again.
type Watch struct {
	threads sync.WaitGroup
	stopped atomic.Bool
	latest  atomic.Pointer[time.Time]
}

// Start begins a watch. Outside Linux it sees nothing.
func Start() *Watch { return start(cores(), sleepOn) }

func start(cores []int, sleepOn func(core int, d time.Duration)) *Watch {
	w := new(Watch)
	for _, core := range cores {
		w.threads.Go(func() {
			runtime.LockOSThread() // for good, so that its affinity ends with it
			for !w.stopped.Load() {
				before := time.Now()
				sleepOn(core, interval)
				if now := time.Now(); now.Sub(before) > interval+limit {
					w.latest.Store(&now)
				}
			}
		})
	}
	return w
}

// Stop ends the watch, and returns when the latest stall ended, or zero.
func (w *Watch) Stop() time.Time {
	w.stopped.Store(true)
	w.threads.Wait()
	if latest := w.latest.Load(); latest != nil {
		return *latest
	}
	return time.Time{}
}

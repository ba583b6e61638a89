package worker

import (
	"os"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

// usage is a reading of the process's counters.
type usage struct {
	at, requestsAt  time.Time
	acked, requests int64
	failed, unknown int64
	cpu             int64
	allocations     uint64
}

func (r *run) usage() usage {
	var u usage
	if r.Rate == 0 { // this stops the world, which would show in a latency
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		u.allocations = memory.Mallocs
	}
	var self syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &self) // fails only on bad arguments
	u.at, u.acked, u.cpu = time.Now(), r.acked.Load(), self.Utime.Nano()+self.Stime.Nano()
	u.failed, u.unknown = r.failed.Load(), r.unknown.Load()
	u.requests, u.requestsAt = r.client.Requests()
	return u
}

// measure returns the rates and costs over the time that wait takes.
func (r *run) measure(wait func() error) (job.Outcome, error) {
	if r.Profile != "" {
		file, err := os.Create(r.Profile)
		if err != nil {
			return job.Outcome{}, err
		}
		defer func() { _ = file.Close() }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return job.Outcome{}, err
		}
		defer pprof.StopCPUProfile()
	}
	from := r.usage()
	err := wait()
	to := r.usage()
	records := float64(to.acked - from.acked)
	return job.Outcome{
		RecordRate:  per(records, to.at.Sub(from.at).Seconds()),
		RequestRate: per(float64(to.requests-from.requests), to.requestsAt.Sub(from.requestsAt).Seconds()),
		CPU:         per(float64(to.cpu-from.cpu), records),
		Allocations: per(float64(to.allocations-from.allocations), records),
		Unknown:     per(float64(to.unknown-from.unknown), records+float64(to.failed-from.failed)),
	}, err
}

func per(amount, units float64) float64 {
	if units == 0 {
		return 0
	}
	return amount / units
}

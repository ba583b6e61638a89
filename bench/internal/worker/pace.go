package worker

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/clock"
	"github.com/saramapipe/saramapipe/bench/internal/job"
)

// timing holds when each record of a paced load was acknowledged.
type timing struct {
	start   time.Time
	inSlot  []atomic.Int64 // the record that each slot carries
	ackedAt []atomic.Int64 // by record, in nanoseconds from start; zero until then
}

func (t *timing) acknowledged(slot int) {
	t.ackedAt[t.inSlot[slot].Load()].Store(int64(time.Since(t.start)))
}

func dueAt(record, rate int) time.Duration {
	return time.Duration(record) * time.Second / time.Duration(rate)
}

func recordsIn(span time.Duration, rate int) int {
	return int(span * time.Duration(rate) / time.Second)
}

// pace runs an open loop: records fall due whether or not the client keeps up,
// so one that blocks its caller is charged for the wait.
func (r *run) pace() (job.Outcome, error) {
	length := r.WarmUp + r.Measured()
	total, primed := recordsIn(length, r.Rate), r.acked.Load()
	t := &timing{inSlot: make([]atomic.Int64, len(r.busy)), ackedAt: make([]atomic.Int64, total), start: time.Now()}
	r.timing.Store(t)
	go func() {
		var sleeper clock.Sleeper
		defer sleeper.Close()
		for record := range total {
			sleeper.Until(t.start.Add(dueAt(record, r.Rate)))
			slot := record % len(r.busy)
			if !r.claim(slot) {
				return
			}
			t.inSlot[slot].Store(int64(record))
			r.send(slot, record)
		}
	}()
	defer r.stopped.Store(true)

	time.Sleep(r.WarmUp)
	outcome, err := r.measure(func() error {
		time.Sleep(time.Until(t.start.Add(length)))
		return nil
	})
	outcome.Behind = !r.await(r.Patience(), func() bool { return r.acked.Load() == primed+int64(total) })

	now := time.Since(t.start)
	ackedAt := make([]time.Duration, total)
	for record := range ackedAt {
		if ackedAt[record] = time.Duration(t.ackedAt[record].Load()); ackedAt[record] == 0 {
			ackedAt[record] = now
		}
	}
	outcome.Phases = latencies(r.Load, ackedAt)
	return outcome, err
}

// latencies puts each record in the phase in which it fell due.
func latencies(load job.Load, ackedAt []time.Duration) []job.Latency {
	var phases []job.Latency
	from := load.WarmUp
	for _, phase := range load.Phases {
		var waits []time.Duration
		for record := recordsIn(from, load.Rate); record < recordsIn(from+phase, load.Rate); record++ {
			waits = append(waits, ackedAt[record]-dueAt(record, load.Rate))
		}
		slices.Sort(waits)
		phases = append(phases, job.Latency{P50: percentile(waits, 50), P99: percentile(waits, 99), Max: percentile(waits, 100)})
		from += phase
	}
	return phases
}

// percentile picks by nearest rank, and returns milliseconds.
func percentile(sorted []time.Duration, percent float64) float64 {
	rank := int(math.Ceil(percent * float64(len(sorted)) / 100))
	return float64(sorted[rank-1]) / float64(time.Millisecond)
}

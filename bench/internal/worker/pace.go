package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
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

// failedAt stands in ackedAt for a record that failed, and so has no latency.
const failedAt = -1

func (t *timing) failed(slot int) { t.ackedAt[t.inSlot[slot].Load()].Store(failedAt) }

// pace runs an open loop: records fall due whether or not the client keeps up,
// so one that blocks its caller is charged for the wait.
func (r *run) pace() (job.Outcome, error) {
	length := r.WarmUp + r.Measured()
	schedule := load.Schedule{Rate: r.Rate}
	total, primed := schedule.RecordsIn(length), r.acked.Load()
	t := &timing{inSlot: make([]atomic.Int64, len(r.busy)), ackedAt: make([]atomic.Int64, total), start: time.Now()}
	schedule.Start = t.start
	r.timing.Store(t)
	go func() {
		for record := range schedule.Pace(context.Background(), total) {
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
	outcome.Behind = !r.await(r.DrainTimeout(), func() bool { return r.resolved() == primed+int64(total) })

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
func latencies(sent job.Load, ackedAt []time.Duration) []job.Latency {
	var phases []job.Latency
	schedule, from := load.Schedule{Rate: sent.Rate}, sent.WarmUp
	for _, phase := range sent.Phases {
		var samples []time.Duration
		for record := schedule.RecordsIn(from); record < schedule.RecordsIn(from+phase); record++ {
			if ackedAt[record] != failedAt {
				samples = append(samples, ackedAt[record]-schedule.Offset(record))
			}
		}
		phases = append(phases, job.NewLatency(load.NewLatencies(samples)))
		from += phase
	}
	return phases
}

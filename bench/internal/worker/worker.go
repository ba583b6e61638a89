// Package worker drives one client through one job, in a process of its own.
// workers/java does the same in Java.
package worker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/sleep"
)

// stallTimeout is how long a client may go without a result before it has failed.
const stallTimeout = 20 * time.Second

// Client is a producer under test. Each record travels in a numbered slot that
// is reused once its result is in, so that a client can keep one message for
// each slot and the load allocates nothing.
type Client interface {
	// Send sends the slot's record. With Callers it waits for the result. The
	// partition counts only for noise. With Topics, it is topic + Topics * partition.
	Send(slot int, partition int32)
	// Requests returns how many requests had been sent by the time it returns.
	Requests() (int64, time.Time)
}

// Metered is a Client that counts more than its requests.
type Metered interface {
	// BytesWritten returns the size of all requests so far.
	BytesWritten() int64
	// Throttles returns how many responses have had a throttle time.
	Throttles() int64
}

// ErrUnknown is the result of a record that failed, but may be written.
var ErrUnknown = errors.New("outcome unknown")

// Done reports the result of the record in a slot.
type Done func(slot int, err error)

// Connect makes a client. There is a record for each slot.
type Connect func(j job.Job, records []load.Record, done Done) (Client, error)

// Main does the job on standard input. It leaves the client to end with the process.
func Main(connect Connect) {
	var j job.Job
	var outcome job.Outcome
	err := json.NewDecoder(os.Stdin).Decode(&j)
	if err == nil {
		outcome, err = perform(j, connect, func() { fmt.Println(job.Started) })
	}
	if err != nil {
		outcome = job.Outcome{Error: err.Error()}
	}
	if err := json.NewEncoder(os.Stdout).Encode(outcome); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type run struct {
	job.Job
	client  Client
	busy    []atomic.Bool
	sleeper sleep.Sleeper // for a Spread
	// timing is nil for a flood, and while the client is primed.
	timing  atomic.Pointer[timing]
	stopped atomic.Bool
	failure atomic.Pointer[error] // the first
	// counting is set once a failed record no longer ends the run.
	counting        atomic.Bool
	failed, unknown atomic.Int64

	_     [64]byte // the counters are written from different cores
	sent  atomic.Int64
	_     [64]byte
	acked atomic.Int64
}

func perform(j job.Job, connect Connect, started func()) (outcome job.Outcome, err error) {
	r := &run{Job: j, busy: make([]atomic.Bool, j.Backlog())}
	defer r.sleeper.Close()
	if j.Producers > 0 {
		connect = fleetOf(connect)
	}
	if r.client, err = connect(j, j.Records(), r.done); err != nil {
		return job.Outcome{}, err
	}
	prime := r.prime
	if j.Group > 0 {
		prime = r.sendGroup
	}
	if err := prime(); err != nil {
		return job.Outcome{}, err
	}
	r.counting.Store(j.CountsFailures())
	started()
	switch {
	case j.Group > 0:
		outcome, err = r.groups()
	case j.Queued > 0:
		outcome, err = r.drain()
	case j.Rate > 0:
		outcome, err = r.pace()
	default:
		outcome, err = r.flood()
	}
	outcome.Acked, outcome.Failed, outcome.Sent = r.acked.Load(), r.failed.Load(), r.sent.Load()
	if failure := r.failure.Load(); failure != nil {
		outcome.FirstFailure = (*failure).Error()
	}
	if metered, ok := r.client.(Metered); ok {
		outcome.Throttles = metered.Throttles()
	}
	return outcome, cmp.Or(r.err(), err)
}

// prime has each producer send a record for each partition, so that connecting
// leaves no backlog for the warm-up to clear.
func (r *run) prime() error {
	count := min(int(r.AllPartitions())*max(r.Producers, 1), len(r.busy))
	var senders sync.WaitGroup
	for slot := range count {
		senders.Go(func() { r.send(slot, slot) })
	}
	if !r.await(stallTimeout, func() bool { return r.acked.Load() == int64(count) }) {
		return cmp.Or(r.err(), errors.New("the first records got no result"))
	}
	senders.Wait()
	return nil
}

// claim waits until the slot is free, and reports whether the run goes on.
func (r *run) claim(slot int) bool {
	for r.busy[slot].Load() && !r.stopped.Load() {
		time.Sleep(time.Millisecond)
	}
	return !r.stopped.Load()
}

// send counts the record before it looks at stopped, so that a count read after
// stopping covers every record that can reach the log.
func (r *run) send(slot, record int) {
	r.sent.Add(1)
	if r.stopped.Load() {
		r.sent.Add(-1)
		return
	}
	r.busy[slot].Store(true)
	if r.Producers > 0 {
		record /= r.Producers // so that each of them takes every partition in turn
	}
	r.client.Send(slot, int32(record%int(r.AllPartitions())))
}

func (r *run) done(slot int, err error) {
	if err != nil {
		r.fail(slot, err)
		return
	}
	if timing := r.timing.Load(); timing != nil {
		timing.acknowledged(slot)
	}
	r.busy[slot].Store(false)
	r.acked.Add(1)
}

func (r *run) fail(slot int, err error) {
	r.failure.CompareAndSwap(nil, &err)
	if !r.counting.Load() {
		return
	}
	if timing := r.timing.Load(); timing != nil {
		timing.failed(slot)
	}
	if errors.Is(err, ErrUnknown) {
		r.unknown.Add(1)
	}
	r.busy[slot].Store(false)
	r.failed.Add(1)
}

// resolved returns how many records have a result.
func (r *run) resolved() int64 { return r.acked.Load() + r.failed.Load() }

func (r *run) err() error {
	if failure := r.failure.Load(); failure != nil && !r.counting.Load() {
		return fmt.Errorf("a record failed: %w", *failure)
	}
	return nil
}

// await reports whether the condition came true in time, with no failure ending the run.
func (r *run) await(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(time.Millisecond) {
		if r.err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

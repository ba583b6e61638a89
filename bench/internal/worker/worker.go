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
	"github.com/saramapipe/saramapipe/internal/load"
)

// stallTimeout is how long a client may go without a result before it has failed.
const stallTimeout = 20 * time.Second

// Client is a producer under test. Each record travels in a numbered slot that
// is reused once its result is in, so that a client can keep one message for
// each slot and the load allocates nothing.
type Client interface {
	// Send sends the slot's value. With Callers it waits for the result.
	Send(slot int, partition int32)
	// Requests returns how many requests had been sent by the time it returns.
	Requests() (int64, time.Time)
}

// Done reports the result of the record in a slot.
type Done func(slot int, err error)

// Connect makes a client. There is a value for each slot.
type Connect func(j job.Job, values [][]byte, done Done) (Client, error)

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
	client Client
	busy   []atomic.Bool
	// timing is nil for a flood, and while the client is primed.
	timing  atomic.Pointer[timing]
	stopped atomic.Bool
	failure atomic.Pointer[error]

	_     [64]byte // the counters are written from different cores
	sent  atomic.Int64
	_     [64]byte
	acked atomic.Int64
}

func perform(j job.Job, connect Connect, started func()) (outcome job.Outcome, err error) {
	r := &run{Job: j, busy: make([]atomic.Bool, j.Backlog())}
	if r.client, err = connect(j, values(j.Backlog(), j.Size), r.done); err != nil {
		return job.Outcome{}, err
	}
	if err := r.prime(); err != nil {
		return job.Outcome{}, err
	}
	started()
	if j.Rate > 0 {
		outcome, err = r.pace()
	} else {
		outcome, err = r.flood()
	}
	outcome.Acked, outcome.Sent = r.acked.Load(), r.sent.Load()
	return outcome, cmp.Or(r.err(), err)
}

func values(count, size int) [][]byte {
	pool, all := load.NewValues(size), make([][]byte, count)
	for i := range all {
		all[i] = pool.Next()
	}
	return all
}

// prime sends a record to each partition, so that connecting leaves no backlog
// for the warm-up to clear.
func (r *run) prime() error {
	count := min(int(r.Partitions), len(r.busy))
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
	r.client.Send(slot, int32(record%int(r.Partitions)))
}

func (r *run) done(slot int, err error) {
	if err != nil {
		failure := fmt.Errorf("a record failed: %w", err)
		r.failure.CompareAndSwap(nil, &failure)
		return
	}
	if timing := r.timing.Load(); timing != nil {
		timing.acknowledged(slot)
	}
	r.busy[slot].Store(false)
	r.acked.Add(1)
}

func (r *run) err() error {
	if failure := r.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// await reports whether the condition came true in time, with no record failing.
func (r *run) await(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(time.Millisecond) {
		if r.err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

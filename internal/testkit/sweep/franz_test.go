package sweep

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// The defaults of franz-go v1.22.
const (
	franzLinger   = 10 * ms
	franzInFlight = 5
)

// franz models franz-go's sink. A partition's first record starts the linger, whose end has a request built
// as soon as one may be in flight. That takes a batch from every partition with records.
type franz struct {
	*world
	socket *socket

	queues         [][]record
	waiting        []int // the partitions with records
	built          int   // counts the requests, so that a linger ends with the one that takes its records
	due            bool
	inFlight       int
	throttledUntil time.Duration
}

func newFranz(w *world) producer {
	return &franz{world: w, socket: w.dial(new(uplink)), queues: make([][]record, w.partitions)}
}

func (f *franz) send(partition int, r record) {
	f.queues[partition] = append(f.queues[partition], r)
	switch len(f.queues[partition]) {
	case maxBatchBytes / f.recordBytes:
		f.due = true
		f.pump()
	case 1:
		if f.waiting = append(f.waiting, partition); len(f.waiting) == 1 {
			built := f.built
			f.After(franzLinger, func() {
				f.due = f.due || f.built == built
				f.pump()
			})
		}
	}
}

func (f *franz) pump() {
	for f.due && f.inFlight < franzInFlight && f.Elapsed >= f.throttledUntil {
		var records []record
		var left []int
		wire := &request{batches: len(f.waiting)}
		for _, p := range f.waiting {
			n := min(len(f.queues[p]), maxBatchBytes/f.recordBytes)
			records, wire.bytes = append(records, f.queues[p][:n]...), wire.bytes+f.noteBatch(n)
			if f.queues[p] = f.queues[p][n:]; len(f.queues[p]) > 0 {
				left = append(left, p)
			}
		}
		f.waiting, f.due, f.built, f.inFlight = left, len(left) > 0, f.built+1, f.inFlight+1
		wire.answered = func(throttle time.Duration) { f.answered(records, throttle) }
		f.After(encodeTime, func() { f.socket.write(wire) })
	}
}

func (f *franz) answered(records []record, throttle time.Duration) {
	if f.inFlight--; throttle > 0 {
		f.throttledUntil = f.Elapsed + throttle
		f.After(throttle, f.pump)
	}
	for _, r := range records {
		f.succeed(r)
	}
	f.pump()
}

// The figures are those of franz-go v1.22.3 on Kafka 4.4.0, from the benchmark's latency rows.
func TestTheModelBehavesAsFranzGoDoes(t *testing.T) {
	for rtt, p99 := range map[time.Duration]time.Duration{20 * ms: 32 * ms, 70 * ms: 103 * ms, 150 * ms: 255 * ms} {
		m := benchmarkMix(func(m *mix) { m.rtt = rtt })
		assert.InEpsilon(t, p99, newWorld(m, newFranz).run().p99(), 0.1, rtt)
	}
}

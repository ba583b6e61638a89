package sweep

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// sarama models the broker producer of sarama v1.62. A partition has one batch under way at a time, and a request
// takes those of all partitions that are free. Real runs fall between the two ways below, by the chance of which
// responses arrive together.
type sarama struct {
	*world
	socket *socket
	places int // for requests in flight
	ahead  int // for requests that wait, with their contents fixed

	queues         [][]record
	muted          []bool
	free           []int // the partitions with records that are not muted
	built          []*saramaRequest
	inFlight       int
	writing        bool
	throttledUntil time.Duration
}

type saramaRequest struct {
	partitions []int
	batches    [][]record
}

// quickSarama builds each request when it can be written, which is sarama at its fastest. The sweep compares with this one.
func quickSarama(w *world) producer { return newSarama(w, w.openRequests, 0) }

// queueingSarama follows the source to the letter: one request waits in the bridge goroutine, and one as the flushing batch.
func queueingSarama(w *world) producer { return newSarama(w, w.openRequests, 2) }

func newSarama(w *world, places, ahead int) *sarama {
	return &sarama{
		world: w, socket: w.dial(new(uplink)), places: places, ahead: ahead,
		queues: make([][]record, w.partitions), muted: make([]bool, w.partitions),
	}
}

func (s *sarama) send(partition int, r record) {
	if s.queues[partition] = append(s.queues[partition], r); len(s.queues[partition]) == 1 && !s.muted[partition] {
		s.free = append(s.free, partition)
		s.pump()
	}
}

func (s *sarama) pump() {
	canWrite := !s.writing && s.inFlight < s.places && s.Elapsed >= s.throttledUntil
	if len(s.free) > 0 && (len(s.built) < s.ahead || canWrite && len(s.built) == 0) {
		r := &saramaRequest{partitions: s.free}
		for _, p := range s.free {
			n := min(len(s.queues[p]), maxBatchBytes/s.recordBytes)
			r.batches, s.queues[p], s.muted[p] = append(r.batches, s.queues[p][:n]), s.queues[p][n:], true
		}
		s.free, s.built = nil, append(s.built, r)
	}
	if canWrite && len(s.built) > 0 {
		r := s.built[0]
		s.built, s.writing, s.inFlight = s.built[1:], true, s.inFlight+1
		s.After(encodeTime, func() { s.write(r) })
		s.pump()
	}
}

func (s *sarama) write(r *saramaRequest) {
	bytes := 0
	for _, batch := range r.batches {
		bytes += s.noteBatch(len(batch))
	}
	s.socket.write(&request{bytes: bytes, batches: len(r.batches), answered: func(throttle time.Duration) { s.answered(r, throttle) }})
	s.writing = false
	s.pump()
}

func (s *sarama) answered(r *saramaRequest, throttle time.Duration) {
	if s.inFlight--; throttle > 0 {
		s.throttledUntil = s.Elapsed + throttle
		s.After(throttle, s.pump)
	}
	for i, p := range r.partitions {
		for _, record := range r.batches[i] {
			s.succeed(record)
		}
		if s.muted[p] = false; len(s.queues[p]) > 0 {
			s.free = append(s.free, p)
		}
	}
	s.pump()
}

// The figures are those of sarama v1.62.0 on Kafka 4.4.0, from the benchmark's latency, slow-broker and callers rows.
func TestTheModelBehavesAsSaramaDoes(t *testing.T) {
	for name, point := range map[string]struct {
		model             func(*world) producer
		adjust            func(*mix)
		p50, p99          time.Duration
		requestsPerSecond float64
	}{
		"one partition":   {quickSarama, func(m *mix) { m.partitions = 1 }, 108 * ms, 143 * ms, 14},
		"12 partitions":   {quickSarama, func(m *mix) { m.rtt = 150 * ms }, 229 * ms, 303 * ms, 32.5},
		"idempotent":      {queueingSarama, func(m *mix) { m.openRequests = 1 }, 319 * ms, 427 * ms, 14},
		"a slow broker":   {queueingSarama, func(m *mix) { m.rtt, m.replication = ms, 8*ms }, 86 * ms, 114 * ms, 123},
		"waiting callers": {queueingSarama, func(m *mix) { m.rtt, m.arrivals, m.burst = 20*ms, callers, 64 }, 41 * ms, 43 * ms, 227},
	} {
		t.Run(name, func(t *testing.T) {
			m := benchmarkMix(point.adjust)
			o := newWorld(m, point.model).run()
			assert.InEpsilon(t, point.p50, o.latencies.quantile(0.5), 0.1)
			assert.InEpsilon(t, point.p99, o.latencies.quantile(0.99), 0.1)
			assert.InEpsilon(t, point.requestsPerSecond, float64(o.requests)/m.length.Seconds(), 0.1)
		})
	}
}

package sweep

import (
	"cmp"
	"math"
	"time"
)

const (
	us = time.Microsecond
	ms = time.Millisecond

	requestOverhead = 100 // bytes: the request's header, and those of TCP and IP
	brokerCores     = 2
	encodeTime      = 20 * us // for which a request occupies its writer

	initialWindow  = 14_600 // bytes
	dialRoundTrips = 3      // TCP, ApiVersions and Metadata
)

// request is what the network and the broker see of a Produce request.
type request struct {
	bytes, batches int
	uploaded       int                          // bytes that went ahead
	answered       func(throttle time.Duration) // nil for those
}

// uplink is one producer's way to the broker, which its connections share.
type uplink struct{ freeAt time.Duration }

// socket is one connection. The broker serves its requests one at a time, unless it flushes them together.
type socket struct {
	*world
	uplink *uplink

	inbox                   []*request
	serving, closed         bool
	lastArrival, lastAnswer time.Duration
	lastServed              time.Duration
	unsent                  []*request // only while the bandwidth is limited
	lastSent                time.Duration
	sentSinceIdle           int
}

func (w *world) dial(u *uplink) *socket {
	w.dials++
	return &socket{world: w, uplink: u}
}

func (s *socket) write(r *request) {
	r.bytes += requestOverhead
	if s.measuring() && r.answered != nil {
		s.outcome.requests++
	}
	if s.unsent = append(s.unsent, r); len(s.unsent) == 1 {
		s.transmit(r.bytes)
	}
}

// transmit puts the oldest request on the link, in pieces so that connections take turns.
func (s *socket) transmit(left int) {
	piece, done := left, s.Elapsed
	if s.bandwidth > 0 {
		piece = min(left, 32<<10)
		done = max(done, s.uplink.freeAt) + seconds(float64(piece)/s.bandwidth)
		s.uplink.freeAt = done
	}
	window := s.tcpWindow
	if s.coldStarts { // The window grows by what is sent, and starts afresh after a retransmission timeout.
		if s.Elapsed-s.lastSent > s.rtt+200*ms {
			s.sentSinceIdle = 0
		}
		window = min(initialWindow+s.sentSinceIdle, cmp.Or(window, math.MaxInt))
		piece = min(piece, window)
	}
	if window > 0 {
		done = max(done, s.Elapsed+time.Duration(piece)*s.rtt/time.Duration(window))
	}
	s.lastSent, s.sentSinceIdle = done, s.sentSinceIdle+piece
	s.outcome.sentBytes += piece
	if done == s.Elapsed {
		s.transmitted(left - piece)
	} else {
		s.After(done-s.Elapsed, func() { s.transmitted(left - piece) })
	}
}

func (s *socket) transmitted(left int) {
	switch {
	case s.closed:
		return
	case left > 0:
		s.transmit(left)
		return
	}
	r := s.unsent[0]
	s.lastArrival = max(s.lastArrival, s.Elapsed+s.oneWay(up, r.bytes))
	s.After(s.lastArrival-s.Elapsed, func() {
		if r.bytes += r.uploaded; r.answered != nil {
			s.inbox = append(s.inbox, r)
			s.serve()
		}
	})
	if s.unsent = s.unsent[1:]; len(s.unsent) > 0 {
		s.transmit(s.unsent[0].bytes)
	}
}

func (s *socket) serve() {
	if s.serving || len(s.inbox) == 0 {
		return
	}
	r := s.inbox[0]
	s.inbox, s.serving = s.inbox[1:], true

	cpu := s.perRequest + time.Duration(r.batches)*s.perBatch + time.Duration(r.bytes)*time.Nanosecond
	cpu = time.Duration(float64(cpu) * (0.75 + s.network.Float64()/2))
	core := &s.cores[0]
	for i := range s.cores {
		if s.cores[i] < *core {
			core = &s.cores[i]
		}
	}
	*core = max(*core, s.Elapsed) + cpu
	if s.measuring() {
		s.outcome.cpu += cpu
		s.outcome.bytes += r.bytes
	}
	throttle := max(
		s.byteQuota.record(float64(r.bytes), s.Elapsed),
		min(s.cpuQuota.record(cpu.Seconds(), s.Elapsed), time.Second))
	replicated := *core + s.replication
	if s.unevenness > 0 { // with the same mean
		replicated = *core + scaled(s.replication, math.Exp(s.unevenness*(s.network.NormFloat64()-s.unevenness/2)))
	}
	s.lastServed = max(s.lastServed, s.flushed(replicated))
	s.After(s.lastServed-s.Elapsed, func() { s.respond(r, throttle) })
	// A throttle leaves the socket unread after the response.
	free := s.lastServed
	if s.together {
		free = *core
	}
	s.After(free+throttle-s.Elapsed, func() {
		s.serving = false
		s.serve()
	})
}

func (s *socket) respond(r *request, throttle time.Duration) {
	s.lastAnswer = max(s.lastAnswer, s.Elapsed+s.oneWay(down, 0))
	s.After(s.lastAnswer-s.Elapsed, func() {
		if !s.closed {
			r.answered(throttle)
		}
	})
}

// quota is Kafka's: the mean over eleven samples of a second, taken over at least ten seconds.
type quota struct {
	perSecond float64
	samples   [11]float64
	second    int
}

func (q *quota) record(amount float64, now time.Duration) (throttle time.Duration) {
	if q.perSecond == 0 {
		return 0
	}
	for ; q.second < int(now/time.Second); q.second++ {
		q.samples[(q.second+1)%len(q.samples)] = 0
	}
	q.samples[q.second%len(q.samples)] += amount
	used := 0.0
	for _, sample := range q.samples {
		used += sample
	}
	span := 10*time.Second + now%time.Second
	return max(seconds(used/q.perSecond)-span, 0).Truncate(ms)
}

// stored is a batch's size in the log. A codec leaves the share compressed of what it has seen
// before, and takes a few records to see it all. With 0.12 and records of 330 B this is close to
// JSON under zstd: 55 B a record in batches of 29, and 130 B in batches of 4.
func (m *mix) stored(records int) int {
	size := float64(m.recordBytes)
	learning := size * (0.7 + 0.15*math.Log(float64(records)))
	return 61 + int(m.compressed*size*float64(records)+(1-m.compressed)*learning)
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

package sweep

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/saramapipe/saramapipe/internal/testkit/timeline"
)

// producer is either side. It reports each record with [world.succeed] or [world.fail].
type producer interface {
	send(partition int, r record)
}

type record struct {
	due    time.Duration
	sender *sender
}

// world is one run of one side on a mix.
type world struct {
	timeline.Timeline
	mix
	network *rand.Rand // apart from the senders', so that both sides get the same records
	series  rand.PCG

	cores               [brokerCores]time.Duration // when each is free
	byteQuota, cpuQuota quota
	dials               int
	pending             int
	outcome             outcome
}

// outcome covers the time after the warm-up, but for start and the counts of failures and of sentBytes.
type outcome struct {
	latencies       histogram
	start           histogram // the latencies during the warm-up
	records, stored int
	requests, bytes int
	cpu             time.Duration
	sentBytes       int
	failed, unknown int
	connections     int
	mostUploads     int  // held at one time
	backlog         bool // at some time, a full request was waiting for each producer
}

func (o *outcome) storedPerRecord() float64 { return float64(o.stored) / float64(o.records) }

func (o *outcome) requestsPerRecord() float64 { return float64(o.requests) / float64(o.records) }

func (o *outcome) String() string {
	return fmt.Sprintf("p50 %v, p99 %v, %.1f B stored and %.4f requests a record, %d connections, %d failed",
		o.latencies.quantile(0.5), o.latencies.quantile(0.99), o.storedPerRecord(), o.requestsPerRecord(), o.connections, o.failed)
}

func newWorld(m mix, newProducer func(*world) producer) *world {
	w := &world{mix: m, network: rand.New(rand.NewPCG(m.seed, 1))}
	w.byteQuota.perSecond, w.cpuQuota.perSecond = m.bytesPerSecond, m.cpuPerSecond
	for i := range m.producers {
		s := &sender{world: w, producer: newProducer(w), dice: rand.New(rand.NewPCG(m.seed, uint64(2+i)))}
		s.start()
	}
	return w
}

// run goes on until every record has its result.
func (w *world) run() *outcome {
	for w.Elapsed < w.warmUp+w.length || w.pending > 0 {
		if !w.Step() {
			break
		}
	}
	w.outcome.failed += w.pending
	w.outcome.connections = w.dials
	return &w.outcome
}

func (w *world) measuring() bool { return w.Elapsed >= w.warmUp && w.Elapsed < w.warmUp+w.length }

// noteBatch returns a batch's encoded size.
func (w *world) noteBatch(records int) int {
	stored := w.stored(records)
	if w.measuring() {
		w.outcome.records += records
		w.outcome.stored += stored
	}
	return stored
}

func (w *world) succeed(r record) {
	if w.pending--; r.due >= w.warmUp {
		w.outcome.latencies.add(w.Elapsed - r.due)
	} else {
		w.outcome.start.add(w.Elapsed - r.due)
	}
	r.sender.onResult()
}

func (w *world) fail(r record, unknown bool) {
	w.pending--
	if w.outcome.failed++; unknown {
		w.outcome.unknown++
	}
	r.sender.onResult()
}

// sender is one producer's application.
type sender struct {
	*world
	producer producer
	dice     *rand.Rand
	sent     int
	next     func()
	freeAt   time.Duration // it hands over one record at a time
}

// handOver is the time from one record of a burst to the next.
const handOver = 2 * us

func (s *sender) start() {
	s.sent = s.dice.IntN(s.partitions)
	if s.arrivals == callers {
		s.next = s.send
		for range s.burst {
			s.onResult()
		}
		return
	}
	s.next = func() {
		every := float64(s.producers) / s.rate
		if s.send(); s.Elapsed >= s.warmUp+s.length {
			return
		}
		switch {
		case s.arrivals == steady:
			s.After(seconds(every), s.next)
		case s.dice.IntN(s.burst) > 0:
			s.After(handOver, s.next)
		default:
			s.After(seconds(s.dice.ExpFloat64()*every*float64(s.burst)), s.next)
		}
	}
	s.After(seconds(s.dice.Float64()*float64(s.producers)/s.rate), s.next)
}

func (s *sender) onResult() {
	if s.arrivals == callers && s.Elapsed < s.warmUp+s.length {
		s.freeAt = max(s.freeAt, s.Elapsed+10*handOver) + handOver
		s.After(s.freeAt-s.Elapsed, s.next)
	}
}

func (s *sender) send() {
	s.sent++
	partition := s.sent % s.partitions
	if s.keyed {
		partition = s.dice.IntN(s.partitions)
	}
	s.pending++
	s.outcome.backlog = s.outcome.backlog || s.pending*s.recordBytes > s.producers*maxBatchBytes
	s.producer.send(partition, record{s.Elapsed, s})
}

// histogram keeps latencies to within 1%, by the leading bits of their floating-point form.
type histogram struct {
	counts [40 << histogramBits]int32
	total  int
}

const histogramBits = 7

func (h *histogram) add(d time.Duration) {
	h.counts[min(int(math.Float64bits(float64(d+1))>>(52-histogramBits))-1023<<histogramBits, len(h.counts)-1)]++
	h.total++
}

func (h *histogram) quantile(q float64) time.Duration {
	i, left := 0, int(q*float64(h.total))
	for ; i < len(h.counts)-1 && left >= int(h.counts[i]); i++ {
		left -= int(h.counts[i])
	}
	return time.Duration(math.Float64frombits(uint64(i+1023<<histogramBits) << (52 - histogramBits))).Round(us)
}

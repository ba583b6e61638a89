package sweep

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/flow"
)

type arrivals uint8

const (
	steady  arrivals = iota // evenly spaced
	bursty                  // bursts of a random size at random times; with a burst of 1, Poisson
	callers                 // each sends its next record once it has its result
)

// mix is one combination of load, link and broker.
type mix struct {
	seed           uint64
	warmUp, length time.Duration

	producers   int
	rate        float64 // records a second, over all producers
	arrivals    arrivals
	burst       int // the mean size of a burst, or each producer's callers
	partitions  int
	keyed       bool // partitions at random, and not in turn
	recordBytes int
	compressed  float64 // the share of a large batch that the codec leaves; 1 without one

	prefer        flow.Prefer
	openRequests  int
	earlyUploads  bool
	adjustOptions func(*engine.Options)

	rtt, jitter time.Duration
	variation
	bandwidth       float64 // bytes a second for each producer; 0 for no limit
	tcpWindow       int     // bytes a round trip for each connection; likewise
	connectionLimit int     // for each producer; likewise
	coldStarts      bool    // a dial takes round trips, and so does TCP's slow start

	perRequest, perBatch         time.Duration // of the broker's CPU
	replication                  time.Duration // which holds the connection, but no CPU
	unevenness                   float64       // the sigma of its logarithm
	bytesPerSecond, cpuPerSecond float64       // quotas, which the producers share; 0 for none
	objectStore
}

// benchmarkMix starts from the benchmark's main row.
func benchmarkMix(adjust ...func(*mix)) mix {
	m := mix{
		warmUp: 2 * time.Second, length: 10 * time.Second,
		producers: 1, rate: 5000, burst: 1, partitions: 12, recordBytes: 209, compressed: 1, openRequests: 5,
		rtt: 70 * ms, jitter: 100 * us, perRequest: 100 * us, perBatch: 20 * us,
	}
	for _, f := range adjust {
		f(&m)
	}
	return m
}

type dice struct{ *rand.Rand }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

// between is uniform in the logarithm.
func between[T int | float64 | time.Duration](d dice, low, high T) T {
	return T(float64(low) * math.Pow(float64(high)/float64(low), d.Float64()))
}

// newMix returns a mix without bandwidth or quota, and a function that sets those from what sarama uses of them.
func newMix(seed uint64) (m mix, constrain func(*mix, *outcome)) {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	m = mix{
		seed: seed, prefer: flow.Prefer(seed % 3), producers: 1, burst: 1, compressed: 1, openRequests: 5,
		rtt: between(d, 200*us, 300*ms), arrivals: arrivals(d.IntN(3)), partitions: between(d, 1, 5001), keyed: d.percent(60),
		recordBytes: between(d, 50, 2000), perRequest: between(d, 20*us, 2*ms), perBatch: between(d, 2*us, 50*us),
	}
	m.jitter = time.Duration(between(d, 0.001, 0.1) * float64(m.rtt))
	if d.percent(30) {
		m.producers = between(d, 2, 101)
	}
	m.rate = between(d, float64(m.producers), 200_000)
	if d.percent(50) {
		m.compressed = between(d, 0.05, 0.9)
	}
	if d.percent(30) {
		m.replication = between(d, 500*us, 10*ms)
	}
	if d.percent(10) {
		m.openRequests = 1 // as Producer.Idempotent demands
	}
	trip := m.rtt + m.replication + m.perRequest + m.addRealWorld()
	switch {
	case m.arrivals == callers:
		m.burst = max(int(m.rate*trip.Seconds())/m.producers, 1)
		m.rate = float64(m.burst*m.producers) / trip.Seconds()
	case m.arrivals == bursty && d.percent(60):
		m.burst = between(d, 2, 500)
	}

	batches := max(min(m.producers*m.partitions, int(m.rate*trip.Seconds())), m.producers)
	trip += (time.Duration(m.producers)*m.perRequest + time.Duration(batches)*m.perBatch) / brokerCores
	// Long enough for a 99th percentile, unless that takes too many records.
	enough := seconds(float64(max(2000, 200*m.burst, 100*m.producers)) / m.rate)
	m.length = max(min(300*trip, seconds(150_000/m.rate)), 12*trip, enough)
	m.warmUp = max(m.length/2, 10*trip)

	headroom, narrow, quota := between(d, 1.15, 5), d.percent(25), d.IntN(12)
	if quota < 2 && m.rate < 10_000 {
		m.warmUp, m.length = max(m.warmUp, 15*time.Second), max(m.length, 10*time.Second)
	} else if quota = -1; !narrow {
		return m, nil
	}
	return m, func(m *mix, sarama *outcome) {
		bytes, cpu := float64(sarama.bytes)/m.length.Seconds(), sarama.cpu.Seconds()/m.length.Seconds()
		// A quota has to let the largest bursts through as well.
		spare := 1 + 3*math.Sqrt(2*float64(m.burst)/(10*m.rate))
		switch quota {
		case 0:
			m.bytesPerSecond = headroom * spare * bytes
		case 1:
			m.cpuPerSecond = headroom * spare * cpu
		default: // At least a modem's, so that a request fits into its timeout.
			m.bandwidth = max(headroom*bytes/float64(m.producers), 100e3)
		}
	}
}

// addRealWorld gives half of the mixes a link or a broker whose delay varies, and returns about what that adds.
func (m *mix) addRealWorld() time.Duration {
	d := dice{rand.New(rand.NewPCG(m.seed, 1<<32))}
	if d.percent(40) {
		m.variation = newVariation(d, m.rtt)
	}
	if d.percent(50) {
		m.unevenness = between(d, 0.2, 1.2)
	}
	if d.percent(12) {
		m.flushEvery = between(d, 10*ms, 500*ms)
		m.upload, m.together = scaled(m.flushEvery, between(d, 0.2, 2)), d.percent(60)
	}
	return 2*m.median + m.detour/2 + m.flushEvery/2 + m.upload
}

func (m *mix) String() string {
	return fmt.Sprintf("seed %d, %s: %d x %.0f/s %s(%d) of %d B x %.2f, %d partitions keyed=%t open=%d; rtt %v+%v+%v, %.0f B/s; "+
		"broker %v + %v a batch + %v^%.1f, flush %v+%v together=%t; quotas %.0f B/s, %.3f cpu",
		m.seed, [...]string{"Balanced", "LowLatency", "LowCost"}[m.prefer], m.producers, m.rate/float64(m.producers),
		[...]string{"steady", "bursty", "callers"}[m.arrivals], m.burst, m.recordBytes, m.compressed, m.partitions, m.keyed, m.openRequests,
		m.rtt.Round(us), m.jitter.Round(us), m.variation, m.bandwidth, m.perRequest.Round(us), m.perBatch.Round(us), m.replication.Round(us),
		m.unevenness, m.flushEvery.Round(ms), m.upload.Round(ms), m.together, m.bytesPerSecond, m.cpuPerSecond)
}

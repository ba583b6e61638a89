package sweep

import (
	"flag"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/flow"
)

var (
	mixCount = flag.Uint64("mixes", 10, "the number of mixes that TestSweep runs; make sweep runs 2,000")
	oneMix   = flag.Uint64("mix", 0, "run TestSweep on this mix alone, and print both outcomes")
)

// tolerance applies to every comparison with sarama in every mix. Runs of sarama's own differ by as much: two round
// trips or three, by chance. It is needed where a probe for a shorter gap meets a broker that is nearly saturated.
const tolerance = 1.5

// usualTolerance has to do for latency in 49 mixes of 50, against sarama at its fastest. In those, stored bytes get none.
const usualTolerance = 1.2

// storedBounds are the promised stored bytes, as multiples of sarama's.
var storedBounds = map[flow.Prefer]float64{flow.Balanced: 1.5, flow.LowLatency: math.Inf(1), flow.LowCost: 1.1}

func TestSweep(t *testing.T) {
	if *oneMix != 0 {
		c := compare(*oneMix)
		t.Log(c)
		assert.Empty(t, c.breaches())
		return
	}
	var taken, unusual atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := taken.Add(1); seed <= *mixCount; seed = taken.Add(1) {
				c := compare(seed)
				if breaches := c.breaches(); len(breaches) > 0 {
					t.Errorf("breaches %v in %v", breaches, c)
				}
				if max(c.slowdown(0.5, c.quick), c.slowdown(0.99, c.quick)) > usualTolerance || c.storesMoreThan(1) {
					unusual.Add(1)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d of %d mixes need more than the usual tolerance", unusual.Load(), *mixCount)
	assert.LessOrEqual(t, unusual.Load(), max(*mixCount/50, 1))
}

// comparison is both sides on one mix. Sarama's other two ways are run only where they are needed.
type comparison struct {
	mix
	ours, quick      *outcome
	queueing, merged func() *outcome
}

func compare(seed uint64) *comparison {
	m, constrain := newMix(seed)
	if constrain != nil {
		constrain(&m, newWorld(m, quickSarama).run())
	}
	return &comparison{
		mix: m, ours: newWorld(m, newOurs).run(), quick: newWorld(m, quickSarama).run(),
		queueing: sync.OnceValue(func() *outcome { return newWorld(m, queueingSarama).run() }),
		merged:   sync.OnceValue(func() *outcome { return newWorld(m, mergedSarama).run() }),
	}
}

func (c *comparison) String() string {
	return fmt.Sprintf("%v\nours:   %v\nsarama: %v\nor:     %v", &c.mix, c.ours, c.quick, c.queueing())
}

func (c *comparison) slowdown(quantile float64, sarama *outcome) float64 {
	return float64(c.ours.latencies.quantile(quantile)) / float64(sarama.latencies.quantile(quantile))
}

func (c *comparison) isSlowerAt(quantile float64) bool {
	return c.slowdown(quantile, c.quick) > tolerance && c.slowdown(quantile, c.queueing()) > tolerance
}

// storesMoreThan compares with a multiple of the bound. That is passed where sarama's own queue makes its batches larger.
func (c *comparison) storesMoreThan(multiple float64) bool {
	stored := c.ours.storedPerRecord() / (multiple * storedBounds[c.prefer])
	return stored > c.quick.storedPerRecord() && stored > c.merged().storedPerRecord()
}

func (c *comparison) breaches() (found []string) {
	check := func(name string, breached bool) {
		if breached {
			found = append(found, name)
		}
	}
	check("failed records", c.ours.failed > 0)
	check("connections", c.ours.connections > c.producers && !c.quick.backlog)
	check("p50", c.isSlowerAt(0.5))
	check("p99", c.isSlowerAt(0.99))
	check("stored bytes", c.storesMoreThan(tolerance))
	full := float64(c.recordBytes) / maxBatchBytes // Sarama's requests have no such limit.
	check("requests", c.ours.requestsPerRecord() > tolerance*(c.quick.requestsPerRecord()+full+c.pricedRequestsPerRecord()))
	return found
}

// pricedRequestsPerRecord is what a preference may send beside what sarama would.
func (c *comparison) pricedRequestsPerRecord() float64 {
	switch {
	case c.prefer == flow.LowCost:
		return 0
	case c.prefer == flow.LowLatency, c.arrivals == callers:
		return 1
	}
	// One for each priced gap, at the rate of a burst.
	rate := c.rate / float64(c.producers)
	inBursts := max(rate, float64(c.burst)/c.rtt.Seconds())
	return 1 / (pricedGap(inBursts, c.rtt).Seconds() * inBursts)
}

// pricedGap is the documented gap between requests, at so many records a second.
func pricedGap(rate float64, rtt time.Duration) time.Duration {
	return max(min(seconds(math.Sqrt(5*rtt.Seconds()/rate)), rtt/4), ms)
}

package sweep

import (
	"flag"
	"fmt"
	"math"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
)

var (
	mixCount = flag.Uint64("mixes", 10, "the number of mixes that TestSweep runs; make sweep runs 2,000")
	oneMix   = flag.Uint64("mix", 0, "run TestSweep on this mix alone, and print its outcomes")
)

// figure is one of ours, as a multiple of the same figure of [quickSarama].
type figure struct {
	name string
	of   func(*comparison) float64 // 0 in a mix to which it does not apply
}

var (
	latency = figure{"p50 and p99", func(c *comparison) float64 { return slowdown(&c.ours.latencies, &c.sarama.latencies) }}
	atStart = figure{"The same, in the first third of a run", func(c *comparison) float64 { return slowdown(&c.ours.start, &c.sarama.start) }}
	// Franz-go too pays in requests and stored bytes, which LowCost does not.
	besideFranz = figure{"p50 and p99 against franz-go's, except under `LowCost`", func(c *comparison) float64 {
		if c.franz == nil {
			return 0
		}
		return slowdown(&c.ours.latencies, &c.franz.latencies)
	}}
	// Sarama's requests have no limit on their size, so ours may add one for each full batch.
	requests = figure{"Requests, against sarama's plus the priced and the full ones", func(c *comparison) float64 {
		return c.ours.requestsPerRecord() / (c.sarama.requestsPerRecord() + float64(c.recordBytes)/maxBatchBytes + c.pricedRequestsPerRecord())
	}}
	storedIfBalanced = storedUnder("Balanced", flow.Balanced)
	storedIfLowCost  = storedUnder("LowCost", flow.LowCost)
)

func storedUnder(name string, prefer flow.Prefer) figure {
	return figure{"Stored bytes under `" + name + "`", func(c *comparison) float64 {
		if c.prefer != prefer {
			return 0
		}
		return c.ours.storedPerRecord() / c.sarama.storedPerRecord()
	}}
}

// bound is a row of the table in docs/contributing/performance.md.
type bound struct {
	figure
	limit float64
	oneIn int // of so many mixes may pass the limit; 0 if none may
}

var bounds = []bound{
	{latency, 1.2, 50}, {latency, 1.5, 200}, {latency, 2.5, 0},
	{atStart, 1.2, 20}, {atStart, 1.5, 50}, {atStart, 16, 0},
	{besideFranz, 1.1, 5}, {besideFranz, 1.5, 20},
	{storedIfBalanced, 1.5, 100}, {storedIfBalanced, 1.9, 0},
	{storedIfLowCost, 1.1, 100}, {storedIfLowCost, 1.5, 0},
	{requests, 1, 100}, {requests, 1.6, 0},
}

func (b bound) String() string {
	where := "every mix"
	if b.oneIn > 0 {
		where = fmt.Sprintf("%d of %d", b.oneIn-1, b.oneIn)
	}
	return fmt.Sprintf("| %s | %.1f | %s |", b.name, b.limit, where)
}

func TestTheBoundsAreTheDocumentedOnes(t *testing.T) {
	page, err := os.ReadFile("../../../docs/contributing/performance.md")
	require.NoError(t, err)
	table := "|---|---|---|\n"
	for _, b := range bounds {
		table += b.String() + "\n"
	}
	assert.Contains(t, string(page), table+"\n")
}

func TestSweep(t *testing.T) {
	mixes := compareAll()
	if *oneMix != 0 {
		t.Log(mixes[0])
	}
	for _, c := range mixes {
		assert.Zero(t, c.ours.failed, "failed records in %v", c)
		assert.True(t, c.ours.connections <= c.producers || c.sarama.backlog, "more connections at a light load in %v", c)
	}
	for _, b := range bounds {
		var judged, allowed int
		var worst float64
		var worstSeed uint64
		var beyond []uint64
		for _, c := range mixes {
			value := b.of(c)
			require.False(t, math.IsNaN(value), "%s in %v", b.name, c)
			if value > worst {
				worst, worstSeed = value, c.seed
			}
			if value > 0 {
				judged++
			}
			if value > b.limit {
				beyond = append(beyond, c.seed)
			}
		}
		if b.oneIn > 0 {
			allowed = judged / b.oneIn
		}
		t.Logf("%v %d of %d are beyond; the worst is %.2f, in mix %d", b, len(beyond), judged, worst, worstSeed)
		assert.LessOrEqual(t, len(beyond), allowed, "%v is passed by the mixes %v", b, beyond)
	}
}

// comparison is every side on one mix.
type comparison struct {
	mix
	ours, sarama, franz *outcome
}

func compareAll() []*comparison {
	if *oneMix != 0 {
		return []*comparison{compare(*oneMix)}
	}
	mixes := make([]*comparison, *mixCount)
	var taken atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := taken.Add(1); seed <= *mixCount; seed = taken.Add(1) {
				mixes[seed-1] = compare(seed)
			}
		})
	}
	workers.Wait()
	return mixes
}

// compare copies the outcomes, so that they do not keep their worlds in memory.
func compare(seed uint64) *comparison {
	m, constrain := newMix(seed)
	if constrain != nil {
		constrain(&m, newWorld(m, quickSarama).run())
	}
	ours, theirs := *runOurs(m), *newWorld(m, quickSarama).run()
	c := &comparison{mix: m, ours: &ours, sarama: &theirs}
	if m.prefer != flow.LowCost {
		franz := *newWorld(m, newFranz).run()
		c.franz = &franz
	}
	return c
}

func (c *comparison) String() string {
	return fmt.Sprintf("%v\nours:   %v\nsarama: %v\nfranz:  %v", &c.mix, c.ours, c.sarama, c.franz)
}

// slowdown is the worse of the ratios of p50 and p99.
func slowdown(ours, theirs *histogram) float64 {
	ratio := func(q float64) float64 { return float64(ours.quantile(q)) / float64(theirs.quantile(q)) }
	return max(ratio(0.5), ratio(0.99))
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

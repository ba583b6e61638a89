package engine_test

import (
	"flag"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	seedCount = flag.Uint64("seeds", 10_000, "the number of seeds that TestSimulation runs")
	oneSeed   = flag.Uint64("seed", 0, "run TestSimulation on this seed alone, and print its trace")
)

// traceTail is how many lines of a failing run are printed unasked.
const traceTail = 200

func TestSimulation(t *testing.T) {
	if *oneSeed != 0 {
		t.Log("\n" + traceOf(*oneSeed))
		require.Empty(t, simulate(*oneSeed, nil).violation)
		return
	}
	count := *seedCount
	if testing.Short() {
		count /= 10
	}
	if seed := firstFailingSeed(count); seed != 0 {
		lines := strings.Split(traceOf(seed), "\n")
		t.Fatalf("seed %d: %s\nreplay: go test ./internal/engine -run 'TestSimulation$' -seed %d\n%s",
			seed, simulate(seed, nil).violation, seed, strings.Join(lines[max(len(lines)-traceTail, 0):], "\n"))
	}
}

func TestSeedsReplayExactly(t *testing.T) {
	for seed := uint64(1); seed <= 100; seed++ {
		first, second := traceOf(seed), traceOf(seed)
		require.Equal(t, first, second, "seed %d", seed)

		plain, traced := simulate(seed, nil), simulate(seed, new(strings.Builder))
		require.Equal(t, plain.Uint64(), traced.Uint64(), "tracing altered seed %d", seed)
	}
}

// A path that no seed reaches, or an excuse that covers most records, would make a passing simulation mean little.
func TestSeedsReachEveryPathAndExcuseLittle(t *testing.T) {
	const seeds, often = 3000, 5
	var runs [pathKinds]int
	excuses := []struct {
		name     string
		applies  func(*world, *record) bool
		maxShare float64
		records  int
	}{
		{name: "to fail", maxShare: 0.10, applies: func(_ *world, r *record) bool { return r.failureExcused }},
		{name: "to be overtaken", maxShare: 0.05, applies: func(w *world, r *record) bool { return w.mayBeOvertaken(r, r) }},
		{name: "to follow a gap", maxShare: 0.02, applies: (*world).mayFollowGap},
		{name: "to be duplicated", maxShare: 0.02, applies: (*world).mayBeDuplicated},
	}
	successes := 0 // under acks=all and Strict
	for seed := uint64(1); seed <= seeds; seed++ {
		w := simulate(seed, nil)
		for _, s := range w.streams {
			for _, r := range s.records {
				if w.plan.acks != acksAll || w.plan.options.Relaxed || r.result == nil || r.result.err != nil {
					continue
				}
				successes++
				for i, excuse := range excuses {
					if excuse.applies(w, r) {
						excuses[i].records++
					}
				}
			}
		}
		for p, reached := range w.reached {
			if reached {
				runs[p]++
			}
		}
	}
	for p, name := range pathNames {
		t.Logf("%5d of %d runs: %s", runs[p], seeds, name)
		assert.GreaterOrEqual(t, runs[p], often, name)
	}
	for _, excuse := range excuses {
		share := float64(excuse.records) / float64(successes)
		t.Logf("%5.2f%% of %d successes had an excuse %s", 100*share, successes, excuse.name)
		assert.Less(t, share, excuse.maxShare, excuse.name)
	}
}

func traceOf(seed uint64) string {
	var trace strings.Builder
	simulate(seed, &trace)
	return trace.String()
}

// firstFailingSeed shares seeds 1 to count among the processors, and returns 0 if all of them pass.
func firstFailingSeed(count uint64) (first uint64) {
	var (
		taken   atomic.Uint64
		mu      sync.Mutex
		workers sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := taken.Add(1); seed <= count; seed = taken.Add(1) {
				if simulate(seed, nil).violation == "" {
					continue
				}
				taken.Add(count) // Lower seeds are all under way, and higher ones no longer matter.
				mu.Lock()
				if first == 0 || seed < first {
					first = seed
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	return first
}

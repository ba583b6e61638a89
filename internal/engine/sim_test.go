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

func TestSeedsReachEveryPath(t *testing.T) {
	const seeds, often = 1500, 5
	var runs [pathKinds]int
	for seed := uint64(1); seed <= seeds; seed++ {
		for p, reached := range simulate(seed, nil).reached {
			if reached {
				runs[p]++
			}
		}
	}
	for p, name := range pathNames {
		t.Logf("%5d of %d runs: %s", runs[p], seeds, name)
		assert.GreaterOrEqual(t, runs[p], often, name)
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

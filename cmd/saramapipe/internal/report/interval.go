package report

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
)

const (
	// MinRuns is the fewest runs from which to judge how much one run differs from another.
	MinRuns = 4
	// minBeyond is the fewest records that must lie above a percentile for it to be judged.
	minBeyond = 10
	resamples = 400
)

// Interval holds 95% of the values that a figure takes when its sample is drawn again.
// It is zero if the sample is too small for one.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

func (i Interval) known() bool { return i != Interval{} }

// resample has a fixed seed, so that one sample always gets one verdict.
func resample(figure func(*rand.Rand) float64) Interval {
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]float64, resamples)
	for i := range values {
		values[i] = figure(random)
	}
	slices.Sort(values)
	const tail = resamples * 25 / 1000
	return Interval{values[tail], values[resamples-1-tail]}
}

func recordsFor(percent float64) int { return int(math.Round(minBeyond * 100 / (100 - percent))) }

func rateInterval(runs []experiment.Outcome, records int) Interval {
	if len(runs) < MinRuns || records < recordsFor(50) {
		return Interval{}
	}
	return resample(func(random *rand.Rand) float64 {
		var records, seconds float64
		for range runs {
			run := runs[random.IntN(len(runs))]
			records += float64(len(run.Latencies))
			seconds += ratio(float64(len(run.Latencies)), run.Rate)
		}
		return ratio(records, seconds)
	})
}

// percentileInterval draws runs, and blocks of time within each. It never draws single
// records: one stall delays many, so they are not independent. all is the runs' latencies.
func percentileInterval(runs []experiment.Outcome, all load.Latencies, percent float64) Interval {
	if len(runs) < MinRuns || len(all) < recordsFor(percent) {
		return Interval{}
	}
	var drawn []load.Latencies
	return resample(func(random *rand.Rand) float64 {
		drawn = drawn[:0]
		var records int
		for range runs {
			blocks := runs[random.IntN(len(runs))].Blocks
			for range blocks {
				block := blocks[random.IntN(len(blocks))]
				drawn, records = append(drawn, block), records+len(block)
			}
		}
		// A search saves sorting each draw, which can hold millions of records.
		at := sort.Search(len(all)-1, func(i int) bool {
			var upTo int
			for _, block := range drawn {
				count, _ := slices.BinarySearch(block, all[i]+1)
				upTo += count
			}
			return float64(upTo)*100 >= percent*float64(records)
		})
		return Milliseconds(all[at])
	})
}

package report

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
)

// source makes latencies that are correlated as real ones are: each run and each block has
// a speed of its own, and a stall delays a tenth of a block.
type source struct {
	ms, unsteadiness float64
	stallMS          float64 // in one block of ten
	perBlock         int
}

func (s source) measure(setup Setup, random *rand.Rand) Measurement {
	vary := func(by float64) float64 { return math.Exp(random.NormFloat64() * by) }
	runs := make([]experiment.Outcome, MinRuns)
	for i := range runs {
		ofRun := s.ms * vary(s.unsteadiness)
		for range 5 {
			ofBlock, stalls := ofRun*vary(s.unsteadiness), random.IntN(10) == 0
			block := make([]time.Duration, s.perBlock)
			for at := range block {
				ms := ofBlock * vary(0.05)
				if stalls && at <= s.perBlock/10 {
					ms += s.stallMS
				}
				block[at] = time.Duration(ms * float64(time.Millisecond))
			}
			runs[i].Blocks = append(runs[i].Blocks, load.NewLatencies(block))
		}
		runs[i].Latencies, runs[i].Rate = slices.Concat(runs[i].Blocks...), float64(2*s.perBlock)
	}
	return NewMeasurement(setup, runs...)
}

func compared(seed uint64, a, b source) Report {
	random := rand.New(rand.NewPCG(seed, 0))
	r := Report{Settings: Settings{MaxStored: 1.5, DurationSeconds: 10}, Producers: []Measurement{a.measure(stock, random), b.measure(balanced, random)}}
	r.Conclude(false)
	return r
}

func TestOneLoadGetsOneVerdict(t *testing.T) {
	for name, c := range map[string]struct {
		stock, pipe source
		want        string
	}{
		"loopback":       {source{0.5, 0.2, 20, 50}, source{0.4, 0.2, 20, 50}, "no gain"},
		"a long link":    {source{105, 0.03, 100, 50}, source{75, 0.03, 100, 50}, "gain"},
		"the same":       {source{75, 0.02, 100, 50}, source{75, 0.02, 100, 50}, "no gain"},
		"slower":         {source{20, 0.05, 0, 50}, source{40, 0.05, 0, 50}, "loss"},
		"unsteady":       {source{75, 0.3, 0, 50}, source{75, 0.3, 0, 50}, cannotTell},
		"the p99 of 100": {source{75, 0.01, 500, 5}, source{75, 0.01, 0, 5}, "no gain"},
	} {
		t.Run(name, func(t *testing.T) {
			const tries = 20
			verdicts := map[string]int{}
			for seed := range uint64(tries) {
				r := compared(seed, c.stock, c.pipe)
				verdicts[r.Verdict]++
				assert.Equal(t, r.Verdict == "gain", r.Recommendation.Setup == balanced)
			}
			t.Log(verdicts)
			assert.GreaterOrEqual(t, verdicts[c.want], tries*9/10)
		})
	}
}

func TestCannotTellSaysHowLongToRun(t *testing.T) {
	explain := func(pipe Interval) string {
		r := Report{Settings: Settings{DurationSeconds: 10}, Producers: []Measurement{took(stock, 100, 200, 1, 1), took(balanced, 100, 200, 1, 1)}}
		r.Producers[0].Records, r.Producers[1].Records, r.Producers[1].P50Interval = 100, 100, pipe
		r.Conclude(false)
		assert.Equal(t, cannotTell, r.Verdict)
		assert.Equal(t, Recommendation{Setup: stock, Explanation: "Stay with sarama until a run can tell."}, r.Recommendation)
		return r.Explanation
	}
	assert.Contains(t, explain(Interval{80, 100}), "--duration 70s", "2.5 times too wide")
	assert.Contains(t, explain(Interval{20, 300}), "over 10 minutes")
	assert.Contains(t, explain(Interval{}), "--duration 20s")

	behind := Report{Rate: 200, Producers: []Measurement{took(stock, 100, 200, 1, 1)}}
	assert.Contains(t, behind.howToTell(took(balanced, 100, 200, 1, 1)), "a lower --rate")
}

func TestAnIntervalIsAsWideAsItsRunsDiffer(t *testing.T) {
	var runs []experiment.Outcome
	for _, ms := range []int{10, 10, 30, 30} {
		block := slices.Repeat(load.Latencies{time.Duration(ms) * time.Millisecond}, 1000)
		runs = append(runs, experiment.Outcome{Result: load.Result{Latencies: block, Rate: 100}, Blocks: []load.Latencies{block}})
	}
	m := NewMeasurement(stock, runs...)
	assert.Equal(t, []Interval{{10, 30}, {100, 100}}, []Interval{m.P50Interval, m.RateInterval})
	assert.Zero(t, NewMeasurement(stock, runs[1:]...).P50Interval, "too few runs")
}

func TestABacklogIsNotCalledAFailure(t *testing.T) {
	r := Report{Producers: []Measurement{{Setup: stock}, took(balanced, 100, 200, 1, 1)}}
	r.Conclude(false)
	assert.Equal(t, incomplete, r.Verdict)
	assert.Equal(t, "No verdict: sarama never got through the records of the warm-up; run again with a lower --rate.", r.Explanation)

	r.Settings.Callers = 1
	r.Conclude(false)
	assert.Contains(t, r.Explanation, "raise --callers")

	r.Conclude(true)
	assert.Contains(t, r.Explanation, "records failed")
}

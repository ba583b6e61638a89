package metrics

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	gometrics "github.com/rcrowley/go-metrics"
)

// The histograms' sample is sarama's: biased to the last five minutes.
const (
	reservoirSize  = 1028
	reservoirAlpha = 0.015
	// weightStep is how long values get the same weight, which rises by 1.5% meanwhile.
	weightStep = time.Second
)

// reservoir is a forward-decay sample, like go-metrics' ExpDecaySample. It keeps the
// values with the highest
//
//	priority = alpha * seconds - ln(u), with u uniform in (0, 1].
//
// ExpDecaySample pushes every value through its heap, which at several values for each
// batch is much of a wide producer's CPU. Here one that will not be kept costs only
// its random number.
type reservoir struct {
	mu        sync.Mutex
	count     int64
	kept      byPriority // a heap once it is full
	start     time.Time
	weighedAt time.Duration // since start
	chance    float64       // the u below which a value is kept
}

var _ gometrics.Sample = (*reservoir)(nil)

func newHistogram() gometrics.Histogram {
	return gometrics.NewHistogram(&reservoir{start: time.Now(), chance: 1})
}

// updateAll is h.Update for each of the values.
func updateAll(h gometrics.Histogram, now time.Time, values ...int64) {
	if r, ours := h.Sample().(*reservoir); ours {
		r.add(now.Sub(r.start), values...)
		return
	}
	for _, value := range values {
		h.Update(value)
	}
}

func (r *reservoir) Update(value int64) { r.add(time.Since(r.start), value) }

func (r *reservoir) add(age time.Duration, values ...int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if age-r.weighedAt >= weightStep {
		r.weighedAt = age
		r.updateChance()
	}
	r.count += int64(len(values))
	for _, value := range values {
		if u := 1 - rand.Float64(); u <= r.chance {
			r.keep(prioritized{r.logWeight() - math.Log(u), value})
		}
	}
}

func (r *reservoir) logWeight() float64 { return reservoirAlpha * r.weighedAt.Seconds() }

func (r *reservoir) keep(p prioritized) {
	if len(r.kept) == reservoirSize {
		r.kept[0] = p
		heap.Fix(&r.kept, 0)
	} else if r.kept = append(r.kept, p); len(r.kept) == reservoirSize {
		heap.Init(&r.kept)
	}
	r.updateChance()
}

func (r *reservoir) updateChance() {
	if r.chance = 1; len(r.kept) == reservoirSize {
		r.chance = math.Exp(r.logWeight() - r.kept[0].priority)
	}
}

func (r *reservoir) Clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count, r.kept, r.chance = 0, r.kept[:0], 1
}

func (r *reservoir) Count() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count
}

func (r *reservoir) Snapshot() gometrics.Sample {
	r.mu.Lock()
	defer r.mu.Unlock()
	values := make([]int64, len(r.kept))
	for i, p := range r.kept {
		values[i] = p.value
	}
	return gometrics.NewSampleSnapshot(r.count, values)
}

func (r *reservoir) Max() int64                         { return r.Snapshot().Max() }
func (r *reservoir) Mean() float64                      { return r.Snapshot().Mean() }
func (r *reservoir) Min() int64                         { return r.Snapshot().Min() }
func (r *reservoir) Percentile(p float64) float64       { return r.Snapshot().Percentile(p) }
func (r *reservoir) Percentiles(ps []float64) []float64 { return r.Snapshot().Percentiles(ps) }
func (r *reservoir) Size() int                          { return r.Snapshot().Size() }
func (r *reservoir) StdDev() float64                    { return r.Snapshot().StdDev() }
func (r *reservoir) Sum() int64                         { return r.Snapshot().Sum() }
func (r *reservoir) Values() []int64                    { return r.Snapshot().Values() }
func (r *reservoir) Variance() float64                  { return r.Snapshot().Variance() }

type prioritized struct {
	priority float64
	value    int64
}

// byPriority is a heap.Interface with the lowest priority first.
type byPriority []prioritized

func (h *byPriority) Len() int           { return len(*h) }
func (h *byPriority) Less(i, j int) bool { return (*h)[i].priority < (*h)[j].priority }
func (h *byPriority) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *byPriority) Push(p any)         { *h = append(*h, p.(prioritized)) }

func (h *byPriority) Pop() (last any) {
	*h, last = (*h)[:len(*h)-1], (*h)[len(*h)-1]
	return last
}

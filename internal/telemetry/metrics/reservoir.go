package metrics

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	gometrics "github.com/rcrowley/go-metrics"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// The histograms' sample is sarama's: biased to the last five minutes.
const (
	reservoirSize  = 1028
	reservoirAlpha = 0.015
	// decayStep is how long values keep their weight, which then falls by 1.5%.
	decayStep = time.Second
)

// reservoir is a sample in which a value weighs exp(-alpha * its age in seconds), like go-metrics'
// ExpDecaySample. That one pushes every value through a heap, which is much of a wide producer's
// CPU. Here a value takes the place of a random one, with the chance size / the weight of all.
type reservoir struct {
	mu        sync.Mutex
	count     int64
	weight    float64
	decayedAt mono.Time
	kept      []int64
	next      int // the place to fill while every value is kept
}

var _ gometrics.Sample = (*reservoir)(nil)

func newHistogram() gometrics.Histogram { return gometrics.NewHistogram(new(reservoir)) }

// histogram keeps its sample at hand if that is a reservoir. With a thousand topics, each
// pointer on the way to it is a cache miss.
type histogram struct {
	gometrics.Histogram
	reservoir *reservoir
}

func histogramOf(h gometrics.Histogram) histogram {
	r, _ := h.Sample().(*reservoir)
	return histogram{h, r}
}

// updateAll is Update for each of the values.
func (h *histogram) updateAll(now mono.Time, values ...int64) {
	if h.reservoir != nil {
		h.reservoir.add(now, values...)
		return
	}
	for _, value := range values {
		h.Update(value)
	}
}

func (r *reservoir) Update(value int64) { r.add(mono.Now(), value) }

func (r *reservoir) add(now mono.Time, values ...int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if age := now.Sub(r.decayedAt); age >= decayStep {
		r.weight, r.decayedAt = r.weight*math.Exp(-reservoirAlpha*age.Seconds()), now
	}
	r.count += int64(len(values))
	for _, value := range values {
		switch r.weight++; {
		case len(r.kept) < reservoirSize:
			r.kept = append(r.kept, value)
		case r.weight <= reservoirSize:
			r.kept[r.next], r.next = value, (r.next+1)%reservoirSize
		default:
			if place := rand.Float64() * r.weight; place < reservoirSize {
				r.kept[int(place)] = value
			}
		}
	}
}

func (r *reservoir) Clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count, r.weight, r.kept, r.next = 0, 0, r.kept[:0], 0
}

func (r *reservoir) Count() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count
}

func (r *reservoir) Snapshot() gometrics.Sample {
	r.mu.Lock()
	defer r.mu.Unlock()
	return gometrics.NewSampleSnapshot(r.count, slices.Clone(r.kept))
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

package metrics

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	gometrics "github.com/rcrowley/go-metrics"
)

// The histograms' sample is sarama's: biased to the last five minutes.
const (
	sampleSize  = 1028
	sampleAlpha = 0.015
)

// subsample counts every value, but passes each on to go-metrics' sample only with the
// chance that it would stay there. That sample pushes all values through a heap, which at
// several for each batch is much of a wide producer's CPU.
type subsample struct {
	gometrics.Sample

	mu        sync.Mutex // guards the fields below
	count     int64
	weight    float64 // the count, with each value decayed as in the sample
	decayedAt time.Time
}

func newHistogram() gometrics.Histogram {
	return gometrics.NewHistogram(&subsample{Sample: gometrics.NewExpDecaySample(sampleSize, sampleAlpha)})
}

// updateAll is h.Update for each of the values.
func updateAll(h gometrics.Histogram, now time.Time, values ...int64) {
	if s, ours := h.Sample().(*subsample); ours {
		s.add(now, values...)
		return
	}
	for _, value := range values {
		h.Update(value)
	}
}

func (s *subsample) Update(value int64) { s.add(time.Now(), value) }

func (s *subsample) add(now time.Time, values ...int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if age := now.Sub(s.decayedAt); age >= time.Second {
		s.weight, s.decayedAt = s.weight*math.Exp(-sampleAlpha*age.Seconds()), now
	}
	s.count += int64(len(values))
	for _, value := range values {
		if s.weight++; rand.Float64()*s.weight < sampleSize {
			s.Sample.Update(value)
		}
	}
}

func (s *subsample) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count, s.weight = 0, 0
	s.Sample.Clear()
}

func (s *subsample) Count() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count
}

func (s *subsample) Snapshot() gometrics.Sample {
	return gometrics.NewSampleSnapshot(s.Count(), s.Values())
}

package load

import (
	"math"
	"slices"
	"time"
)

// Latencies are samples in ascending order.
type Latencies []time.Duration

// NewLatencies sorts the samples in place, and keeps them.
func NewLatencies(samples []time.Duration) Latencies {
	slices.Sort(samples)
	return samples
}

// Percentile picks by nearest rank: sample number ceil(percent/100 * n), from
// one. It is zero if there are no samples.
func (l Latencies) Percentile(percent float64) time.Duration {
	if len(l) == 0 {
		return 0
	}
	const roundingError = 1e-6 // 99.9 is not exact in binary, and must not cost a rank
	rank := int(math.Ceil(percent*float64(len(l))/100 - roundingError))
	return l[min(max(rank, 1), len(l))-1]
}

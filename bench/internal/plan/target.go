package plan

import "github.com/saramapipe/saramapipe/bench/internal/job"

// Figure is a number that each run yields.
type Figure string

// The figures. Latencies are those of a row's first phase.
const (
	P50         Figure = "p50"
	P99         Figure = "p99"
	RecordRate  Figure = "rate"
	CPU         Figure = "CPU per record"
	Allocations Figure = "allocations per record"
)

// Of reads the figure from a run.
func (f Figure) Of(o job.Outcome) float64 {
	switch f {
	case P50:
		return o.Phases[0].P50
	case P99:
		return o.Phases[0].P99
	case RecordRate:
		return o.RecordRate
	case CPU:
		return o.CPU
	default:
		return o.Allocations
	}
}

// Target bounds the median of a figure of ours: from below for a rate, and
// otherwise from above.
type Target struct {
	Figure Figure
	// Limit is a multiple of the best rival's figure, or the figure itself if
	// the target has no rivals.
	Limit float64
	// Strict leaves the limit itself out.
	Strict bool
	// Rivals are the libraries to compare with.
	Rivals []job.Library
	// Text states the target.
	Text string
}

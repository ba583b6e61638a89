package plan

import "github.com/saramapipe/saramapipe/bench/internal/job"

// Figure is a number that each run yields.
type Figure string

// The figures. Latencies are those of a row's first phase.
const (
	P50         Figure = "p50"
	P99         Figure = "p99"
	RecordRate  Figure = "rate"
	RequestRate Figure = "requests"
	CPU         Figure = "CPU per record"
	Allocations Figure = "allocations per record"
	StoredBytes Figure = "stored bytes per record"
	BrokerCPU   Figure = "broker CPU per record"
	Throttles   Figure = "throttled responses"
	Failed      Figure = "failed records"
	Unknown     Figure = "share of unknown outcomes"
	LinkShare   Figure = "share of the link"
	SentRatio   Figure = "data sent"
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
	case RequestRate:
		return o.RequestRate
	case CPU:
		return o.CPU
	case Allocations:
		return o.Allocations
	case StoredBytes:
		return o.StoredBytes
	case BrokerCPU:
		return o.BrokerCPU
	case Throttles:
		return float64(o.Throttles)
	case Failed:
		return float64(o.Failed)
	case Unknown:
		return o.Unknown
	case LinkShare:
		return o.LinkShare
	case SentRatio:
		return o.SentRatio
	}
	panic("no such figure: " + f)
}

// MissingFrom reports whether the run could not measure the figure.
func (f Figure) MissingFrom(o job.Outcome) bool {
	return (f == StoredBytes || f == BrokerCPU || f == SentRatio) && f.Of(o) == 0
}

// MoreIsBetter reports whether a target bounds the figure from below.
func (f Figure) MoreIsBetter() bool { return f == RecordRate || f == LinkShare }

// Noise is how much worse than the baseline's a median may be, as a share of it.
const Noise = 0.05

// Target bounds the median of a figure.
type Target struct {
	// Client is the one that is judged; if unset, the row's first.
	Client Client
	Figure Figure
	// Limit is a multiple of the best rival's figure, or the figure itself if
	// the target has no rivals.
	Limit float64
	// Strict leaves the limit itself out.
	Strict bool
	// Rivals are the libraries to compare with.
	Rivals []job.Library
	// Against is another client of ours to compare with, in place of rivals.
	Against Client
	// OfLink compares a latency with the row's [Row.Least], in place of rivals.
	OfLink bool
	// WithinNoise compares with the row's baseline, in place of a limit and rivals.
	WithinNoise bool
	// Text states the target.
	Text string
}

package report

import (
	"fmt"
	"slices"
	"strings"
)

// measure is a figure by which one producer can be faster than another.
type measure struct {
	name, number, unit string // number is a format
	of                 func(Measurement) (float64, Interval)
	higherIsBetter     bool
	// A gap between two intervals counts if it is more than share of the lower end, and more than floor.
	share, floor float64
}

var (
	median = measure{
		name: "p50", number: "%.1f", unit: "ms", share: 0.1, floor: 1,
		of: func(m Measurement) (float64, Interval) { return m.P50, m.P50Interval },
	}
	tail = measure{
		name: "p99", number: "%.1f", unit: "ms", share: 0.5, floor: 5,
		of: func(m Measurement) (float64, Interval) { return m.P99, m.P99Interval },
	}
	throughput = measure{
		name: "rate", number: "%.0f", unit: "records/s", share: 0.1, higherIsBetter: true,
		of: func(m Measurement) (float64, Interval) { return m.Rate, m.RateInterval },
	}
	measures = []measure{median, tail, throughput}
)

func (e measure) interval(m Measurement) Interval {
	_, interval := e.of(m)
	return interval
}

func (e measure) margin(lower float64) float64 { return max(lower*e.share, e.floor) }

// ahead reports whether a is better than b by the margin, wherever in their intervals they lie.
func (e measure) ahead(a, b Measurement) bool {
	lower, higher := e.interval(a), e.interval(b)
	if e.higherIsBetter {
		lower, higher = higher, lower
	}
	return lower.known() && higher.known() && higher.Low-lower.High > e.margin(lower.High)
}

// settled reports whether one is ahead, or neither can be by twice the margin. The two
// overlap, so that narrower intervals settle any difference, even one of just the margin.
func (e measure) settled(a, b Measurement) bool {
	x, y := e.interval(a), e.interval(b)
	alike := x.known() && y.known() && y.High-x.Low <= 2*e.margin(x.Low) && x.High-y.Low <= 2*e.margin(y.Low)
	return alike || e.ahead(a, b) || e.ahead(b, a)
}

// growthToSettle is by how much to multiply the sample, given that an interval narrows with its square root.
func (e measure) growthToSettle(a, b Measurement) float64 {
	x, y := e.interval(a), e.interval(b)
	excess := ratio(x.High-x.Low+y.High-y.Low, e.margin(min(x.Low, y.Low)))
	return excess * excess
}

// aheadIn returns the measures by which m is faster. Each of two producers can have some.
func (m Measurement) aheadIn(other Measurement) []measure {
	return slices.DeleteFunc(slices.Clone(measures), func(e measure) bool { return !e.ahead(m, other) })
}

func (m Measurement) outruns(other Measurement) bool { return len(m.aheadIn(other)) > 0 }

// speedAgainst describes the step from stock to m, in the measures that tell them apart.
func (m Measurement) speedAgainst(stock Measurement) string {
	var steps []string
	for _, e := range slices.Concat(m.aheadIn(stock), stock.aheadIn(m)) {
		from, _ := e.of(stock)
		to, _ := e.of(m)
		steps = append(steps, fmt.Sprintf("%s goes from "+e.number+" to "+e.number+" %s", e.name, from, to, e.unit))
	}
	return strings.Join(steps, ", ") + "."
}

func (e measure) intervalCell(m Measurement) string {
	if i := e.interval(m); i.known() {
		return fmt.Sprintf(e.number+"-"+e.number, i.Low, i.High)
	}
	return "too few"
}

package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// The plot's area within the viewBox of report.html.
const (
	plotLeft, plotWidth    = 80, 560
	plotBottom, plotHeight = 295, 280
	labelHeight            = 17
)

// colors can be told apart with the common kinds of colour blindness.
var colors = []string{"#d55e00", "#0072b2", "#b5568c", "#008060", "#555555", "#a07000"}

type chart struct {
	Title, Caption  string
	Levels, Columns []mark
	Series          []series
}

// mark is a label at a distance along its axis.
type mark struct {
	At    int
	Label string
}

// series is one producer's line, which ends in a dot at X, Y. Its label is in the right margin.
type series struct {
	mark
	Points, Color string
	X, Y          int
	Recommended   bool
}

type point struct{ x, y float64 } // x from 0 to 1, y in milliseconds

func (r Report) charts() []chart {
	measured := slices.DeleteFunc(r.all(), func(m Measurement) bool { return m.Records == 0 })
	if len(measured) == 0 {
		return nil
	}
	return []chart{r.latencyAgainstBytes(measured), r.latencyByPercentile(measured)}
}

func (r Report) latencyAgainstBytes(measured []Measurement) chart {
	var most float64
	for _, m := range measured {
		most = max(most, m.StoredBytes)
	}
	bytes := newAxis(most)
	c := r.plot(measured, func(m Measurement) []point {
		x := m.StoredBytes / bytes.end()
		return []point{{x, m.P50}, {x, m.P99}}
	})
	c.Title, c.Caption = "Latency against stored bytes per record", "A dot is the p99, and its line runs down to the p50. Lower and further left is better."
	c.Columns = bytes.marks(plotLeft, plotWidth, "B")
	return c
}

// latencyByPercentile uses a scale of nines, so that the tail gets room.
func (r Report) latencyByPercentile(measured []Measurement) chart {
	const nines, steps = 3, 140
	c := r.plot(measured, func(m Measurement) (points []point) {
		for step := range steps + 1 {
			x := float64(step) / steps
			points = append(points, point{x, m.percentile(100 - 100*math.Pow(10, -nines*x))})
		}
		return points
	})
	c.Title, c.Caption = "Latency by percentile", "Lower is better."
	for _, percent := range []float64{0, 50, 90, 99, 99.9} {
		c.Columns = append(c.Columns, mark{plotLeft + int(math.Round(-math.Log10(1-percent/100)*plotWidth/nines)), fmt.Sprintf("p%g", percent)})
	}
	return c
}

// plot draws a line for each producer, which must end at its highest latency.
func (r Report) plot(measured []Measurement, line func(Measurement) []point) chart {
	lines, highest := make([][]point, len(measured)), 0.0
	for i, m := range measured {
		lines[i] = line(m)
		highest = max(highest, lines[i][len(lines[i])-1].y)
	}
	latency := newAxis(highest)
	c := chart{Levels: latency.marks(plotBottom, -plotHeight, "ms")}
	for i, m := range measured {
		s := series{mark: mark{Label: m.Label()}, Color: colors[i%len(colors)], Recommended: m.Setup == r.Recommendation.Setup}
		var points strings.Builder
		for _, p := range lines[i] {
			x, y := plotLeft+p.x*plotWidth, plotBottom-p.y/latency.end()*plotHeight
			_, _ = fmt.Fprintf(&points, "%.1f,%.1f ", x, y)
			s.X, s.Y = int(math.Round(x)), int(math.Round(y))
		}
		s.Points = points.String()
		c.Series = append(c.Series, s)
	}
	placeLabels(c.Series)
	return c
}

// placeLabels puts each label as near to its dot's height as the others and the plot's bottom allow.
func placeLabels(all []series) {
	slices.SortStableFunc(all, func(a, b series) int { return cmp.Compare(a.Y, b.Y) })
	free := 0
	for i := range all {
		all[i].At = min(max(all[i].Y, free), plotBottom-(len(all)-1-i)*labelHeight)
		free = all[i].At + labelHeight
	}
}

// axis runs from zero in round steps.
type axis struct{ step float64 }

const axisSteps = 4

func newAxis(highest float64) axis {
	least := max(highest, 0.1) / axisSteps
	unit := math.Pow(10, math.Floor(math.Log10(least)))
	return axis{math.Ceil(least/unit) * unit}
}

func (a axis) end() float64 { return a.step * axisSteps }

func (a axis) marks(from, length int, unit string) (marks []mark) {
	for i := range axisSteps + 1 {
		marks = append(marks, mark{from + i*length/axisSteps, fmt.Sprintf("%.7g %s", float64(i)*a.step, unit)})
	}
	return marks
}

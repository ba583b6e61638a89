package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

// The scatter plot's measures, in pixels.
const (
	axisRoom   = 44
	radius     = 5
	charWidth  = 7 // a little above the font's mean
	textHeight = 14
)

type box struct{ left, top, right, bottom int }

func (b box) overlaps(o box) bool {
	return b.left < o.right && o.left < b.right && b.top < o.bottom && o.top < b.bottom
}

func (b box) holds(o box) bool {
	return b.left <= o.left && o.right <= b.right && b.top <= o.top && o.bottom <= b.bottom
}

// axis runs from zero to end, in steps.
type axis struct{ step, end float64 }

// newAxis takes the least step of 1, 2 or 5 times a power of ten that passes the
// value within eight steps.
func newAxis(value float64) axis {
	power := math.Pow(10, math.Floor(math.Log10(value/8)))
	steps := []float64{power, 2 * power, 5 * power, 10 * power}
	step := steps[slices.IndexFunc(steps, func(step float64) bool { return 8*step >= value })]
	return axis{step, step * (math.Floor(value/step) + 1)}
}

// scatter draws each client's p99 against the bytes that it makes the broker store.
func scatter(svg *strings.Builder, area box, planned plan.Row, series []Series) {
	label(svg, area.left, area.top+16, `font-weight="bold"`, planned.Caption)
	plot := box{area.left + axisRoom, area.top + titleHeight + 20, area.right, area.bottom - axisRoom}
	var drawn []Series
	var absent []string
	var mostBytes float64
	longest := millis(planned.RoundTrip())
	for _, s := range series {
		if !s.has(plan.StoredBytes) {
			absent = append(absent, s.Client)
			continue
		}
		drawn = append(drawn, s)
		mostBytes, longest = max(mostBytes, s.spread(plan.StoredBytes.Of).median), max(longest, s.spread(plan.P99.Of).max)
	}
	if len(drawn) == 0 {
		label(svg, area.left, plot.top, `font-style="italic"`, "not measured")
		return
	}
	if len(absent) > 0 {
		label(svg, plot.right, plot.top-8, `text-anchor="end" font-style="italic"`, "no result: "+strings.Join(absent, ", "))
	}

	across, up := newAxis(mostBytes), newAxis(longest)
	x := func(bytes float64) int {
		return plot.left + int(math.Round(bytes/across.end*float64(plot.right-plot.left)))
	}
	y := func(millis float64) int {
		return plot.bottom - int(math.Round(millis/up.end*float64(plot.bottom-plot.top)))
	}
	for bytes := 0.0; bytes <= across.end; bytes += across.step {
		fmt.Fprintf(svg, `<path d="M%d %dV%d" stroke="#eaeef2"/>`+"\n", x(bytes), plot.top, plot.bottom)
		label(svg, x(bytes), plot.bottom+16, `text-anchor="middle"`, fmt.Sprint(bytes))
	}
	for millis := 0.0; millis <= up.end; millis += up.step {
		fmt.Fprintf(svg, `<path d="M%d %dH%d" stroke="#eaeef2"/>`+"\n", plot.left, y(millis), plot.right)
		label(svg, plot.left-8, y(millis)+4, `text-anchor="end"`, fmt.Sprint(millis))
	}
	label(svg, area.left, plot.top-12, "", "p99 latency, ms")
	label(svg, (plot.left+plot.right)/2, plot.bottom+34, `text-anchor="middle"`, "bytes stored for each record")
	floor := y(millis(planned.RoundTrip()))
	fmt.Fprintf(svg, `<path d="M%d %dH%d" stroke="%s" stroke-dasharray="3"/>`+"\n", plot.left, floor, plot.right, inkColour)
	label(svg, plot.left+4, floor+textHeight, `font-style="italic"`, "one round trip")

	taken := []box{{plot.left, floor, plot.right, floor + 1}, {plot.left, floor, plot.left + 14*charWidth, floor + textHeight + 4}}
	marks := make([]box, len(drawn))
	for i, s := range drawn {
		p99, cx := s.spread(plan.P99.Of), x(s.spread(plan.StoredBytes.Of).median)
		cy := y(p99.median)
		fmt.Fprintf(svg, `<path d="M%d %dV%d" stroke="%s"/>`+"\n", cx, y(p99.min), y(p99.max), inkColour)
		fmt.Fprintf(svg, `<circle cx="%d" cy="%d" r="%d" fill="%s" stroke="%s" fill-opacity="0.85"/>`+"\n", cx, cy, radius, colour(s), inkColour)
		marks[i] = box{cx - radius, cy - radius, cx + radius, cy + radius}
		taken = append(taken, box{cx - 1, y(p99.max), cx + 1, y(p99.min)})
	}
	taken = append(taken, marks...)
	for i, s := range drawn {
		place := placeLabel(marks[i], charWidth*len(s.Client), plot, taken)
		taken = append(taken, place)
		labelMark(svg, marks[i], place, s)
	}
}

// placeLabel returns the nearest free place beside a mark, or else the one to its right.
func placeLabel(mark box, width int, plot box, taken []box) box {
	const gap = 4
	at := func(left, shift int) box {
		top := (mark.top+mark.bottom-textHeight)/2 + shift
		return box{left, top, left + width, top + textHeight}
	}
	for distance := 0; distance <= 6*textHeight; distance += 2 {
		for _, place := range []box{
			at(mark.right+gap, -distance), at(mark.left-gap-width, -distance),
			at(mark.right+gap, distance), at(mark.left-gap-width, distance),
		} {
			if plot.holds(place) && !slices.ContainsFunc(taken, place.overlaps) {
				return place
			}
		}
	}
	return at(mark.right+gap, 0)
}

// labelMark joins a label to its mark by a line, if it is not level with it.
func labelMark(svg *strings.Builder, mark, place box, s Series) {
	edge, attributes := place.left, ""
	if place.left < mark.left {
		edge, attributes = place.right, `text-anchor="end"`
	}
	if colour(s) == ourColour {
		attributes += ` fill="` + ourColour + `"`
	}
	if middle := (place.top + place.bottom) / 2; middle < mark.top || middle > mark.bottom {
		fmt.Fprintf(svg, `<path d="M%d %dL%d %d" stroke="%s"/>`+"\n", (mark.left+mark.right)/2, (mark.top+mark.bottom)/2, edge, middle, colour(s))
	}
	label(svg, edge, place.bottom-3, attributes, s.Client)
}

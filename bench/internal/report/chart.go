package report

import (
	"fmt"
	"html"
	"math"
	"strings"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

// The chart's measures, in pixels.
const (
	margin      = 16
	columnWidth = 470
	labelWidth  = 145
	barSpan     = 245
	lineHeight  = 19
	headHeight  = 40
	titleHeight = 28
	panelHeight = titleHeight + 8*lineHeight + 12
)

const ourColour, peerColour = "#0969da", "#afb8c1"

// Chart draws the rows that have a caption as SVG: latency on the left, bulk rate on the
// right. A bar is a median, and its whisker the range.
func Chart(rows []plan.Row, results Results) string {
	var body strings.Builder
	panels := 0
	for side, part := range []struct {
		figure  plan.Figure
		heading string
	}{
		{plan.P99, "p99 latency at 5,000 records/s (less is better)"},
		{plan.RecordRate, "Bulk rate at a 70 ms round trip (more is better)"},
	} {
		x, drawn := margin+side*columnWidth, 0
		label(&body, x, margin+12, `font-size="15" font-weight="bold"`, part.heading)
		for _, planned := range rows {
			row := results[planned.Name]
			if planned.Caption != "" && len(row.Series) > 0 && (planned.Load.Rate > 0) == (part.figure == plan.P99) {
				panel(&body, x, headHeight+drawn*panelHeight, part.figure, planned, row)
				drawn++
			}
		}
		panels = max(panels, drawn)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, 2*(margin+columnWidth), headHeight+panels*panelHeight+margin, body.String())
}

func panel(svg *strings.Builder, x, y int, figure plan.Figure, planned plan.Row, row Row) {
	label(svg, x, y+16, `font-weight="bold"`, planned.Caption)
	top, left := y+titleHeight, float64(x+labelWidth)
	longest := fullScale(figure, row)
	at := func(value float64) float64 { return left + min(value/longest, 1)*barSpan }

	for i, s := range row.Series {
		y := top + i*lineHeight
		label(svg, x+labelWidth-8, y+11, `text-anchor="end"`, s.Client)
		if !s.usable() {
			label(svg, x+labelWidth+4, y+11, `font-style="italic"`, "failed")
			continue
		}
		colour := peerColour
		if strings.HasPrefix(s.Client, string(job.Saramapipe)) {
			colour = ourColour
		}
		v := s.spread(figure.Of)
		fmt.Fprintf(svg, `<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>`+"\n", left, y, at(v.median)-left, colour)
		fmt.Fprintf(svg, `<path d="M%.1f %dH%.1f" stroke="#1f2328"/>`+"\n", at(v.min), y+7, at(v.max))
		if v.median > longest {
			fmt.Fprintf(svg, `<path d="M%.1f %dl6-16" stroke="#fff" stroke-width="4"/>`+"\n", left+barSpan-24, y+15)
		}
		label(svg, int(at(v.max))+6, y+11, "", quantity(figure, v.median, planned))
	}
	if figure == plan.P99 && longest > 0 {
		fmt.Fprintf(svg, `<path d="M%.1f %dv%d" stroke="#1f2328" stroke-dasharray="3"/>`+"\n",
			at(millis(planned.RoundTrip())), top-4, len(row.Series)*lineHeight+3)
	}
}

// fullScale returns the value of a bar of full length. Latencies far beyond the
// best are drawn broken off, or one client that fell behind would flatten the rest.
func fullScale(figure plan.Figure, row Row) float64 {
	longest, best := 0.0, math.Inf(1)
	for _, s := range row.Series {
		if s.usable() {
			v := s.spread(figure.Of)
			longest, best = max(longest, v.max), min(best, v.median)
		}
	}
	if figure == plan.P99 {
		return min(longest, 4*best)
	}
	return longest
}

func label(svg *strings.Builder, x, y int, attributes, text string) {
	fmt.Fprintf(svg, `<text x="%d" y="%d" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}

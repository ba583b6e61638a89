package report

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

// The chart's measures, in pixels.
const (
	margin      = 16
	columnWidth = 490
	labelWidth  = 165
	barSpan     = 245
	lineHeight  = 19
	headHeight  = 40
	titleHeight = 28
	panelGap    = 12
	leastHeight = 400
)

const ourColour, peerColour, inkColour = "#0969da", "#afb8c1", "#1f2328"

// Chart draws the rows that have a caption as SVG: latency against stored bytes on
// the left, bulk rate on the right. A mark is a median, and its whisker the range.
func Chart(rows []plan.Row, results Results) string {
	const heading = `font-size="15" font-weight="bold"`
	var body strings.Builder
	label(&body, margin, margin+12, heading, "Latency and its price at 70 ms (less is better)")
	label(&body, margin+columnWidth, margin+12, heading, "Bulk rate at 70 ms (more is better)")
	bottom := headHeight
	for _, planned := range rows {
		if series := charted(planned, results); planned.Load.Rate == 0 && len(series) > 0 {
			bottom = bars(&body, margin+columnWidth, bottom, planned, series)
		}
	}
	bottom = max(bottom, leastHeight)
	if i := slices.IndexFunc(rows, func(r plan.Row) bool { return r.Caption != "" && r.Load.Rate > 0 }); i >= 0 {
		scatter(&body, box{margin, headHeight, margin + columnWidth - 40, bottom}, rows[i], charted(rows[i], results))
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="%s">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, 2*(margin+columnWidth), bottom+margin, inkColour, body.String())
}

// charted returns a row's series without the baseline's.
func charted(planned plan.Row, results Results) []Series {
	if planned.Caption == "" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(results[planned.Name].Series), Series.isBaseline)
}

// bars draws the rates of one row from y down, and returns where they end.
func bars(svg *strings.Builder, x, y int, planned plan.Row, series []Series) int {
	label(svg, x, y+16, `font-weight="bold"`, planned.Caption)
	longest := 0.0
	for _, s := range series {
		if s.usable() {
			longest = max(longest, s.spread(plan.RecordRate.Of).max)
		}
	}
	top, left := y+titleHeight, float64(x+labelWidth)
	at := func(value float64) float64 { return left + value/longest*barSpan }

	for i, s := range series {
		y := top + i*lineHeight
		label(svg, x+labelWidth-8, y+11, `text-anchor="end"`, s.Client)
		if !s.usable() {
			label(svg, x+labelWidth+4, y+11, `font-style="italic"`, "failed")
			continue
		}
		v := s.spread(plan.RecordRate.Of)
		fmt.Fprintf(svg, `<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>`+"\n", left, y, at(v.median)-left, colour(s))
		fmt.Fprintf(svg, `<path d="M%.1f %dH%.1f" stroke="%s"/>`+"\n", at(v.min), y+7, at(v.max), inkColour)
		label(svg, int(at(v.max))+6, y+11, "", quantity(plan.RecordRate, v.median, planned))
	}
	return top + len(series)*lineHeight + panelGap
}

func colour(s Series) string {
	if strings.HasPrefix(s.Client, string(job.Saramapipe)) {
		return ourColour
	}
	return peerColour
}

func label(svg *strings.Builder, x, y int, attributes, text string) {
	fmt.Fprintf(svg, `<text x="%d" y="%d" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}

package main

import (
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"
)

var page = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en"><meta charset="utf-8"><title>sarama and saramapipe</title>
<style>body{font:16px/1.5 sans-serif;max-width:720px;margin:2em auto}td{padding:0 1em;text-align:right}td:first-child{text-align:left}tr:first-child{font-weight:bold}</style>
<h1>sarama and saramapipe</h1>
<p><strong>{{.Explanation}}</strong></p>
{{range .Limits}}<p>{{.}}</p>{{end}}
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 360" font-family="sans-serif" font-size="13" role="img" aria-label="Latency by percentile">
<rect width="720" height="360" fill="white"/>
<text x="80" y="20" font-weight="bold">Latency by percentile (lower is better)</text>
{{range .Levels}}<path d="M80 {{.At}}H680" stroke="#ddd"/><text x="72" y="{{.At}}" dy="4" text-anchor="end">{{.Label}}</text>
{{end}}{{range .Percentiles}}<path d="M{{.At}} 40V320" stroke="#ddd"/><text x="{{.At}}" y="340" text-anchor="middle">{{.Label}}</text>
{{end}}{{range .Curves}}<polyline points="{{.Points}}" fill="none" stroke="{{.Color}}" stroke-width="2.5"/><text x="{{.At}}" y="20" fill="{{.Color}}" font-weight="bold">{{.Label}}</text>
{{end}}</svg>
<table>{{range .Table}}<tr>{{range .}}<td>{{.}}</td>{{end}}</tr>
{{end}}</table>
<p>{{range .Setting}}{{.}}<br>{{end}}</p>
</html>
`))

type mark struct {
	At    int
	Label string
}

type curve struct {
	mark
	Points, Color string
}

// writeHTML draws the percentiles on a scale of nines, so that the tail gets room.
func (r report) writeHTML(out io.Writer) error {
	const left, width, bottom, height, nines, levels = 80, 600, 320, 280, 3, 4
	highest := 0.1
	for _, m := range r.Producers {
		highest = max(highest, m.P999)
	}
	unit := math.Pow(10, math.Floor(math.Log10(highest/levels)))
	step := math.Ceil(highest/levels/unit) * unit

	view := struct {
		Explanation         string
		Limits, Setting     []string
		Table               [][]string
		Levels, Percentiles []mark
		Curves              []curve
	}{Explanation: r.Explanation, Limits: r.Limits, Setting: r.setting(), Table: r.table()}
	for i := range levels + 1 {
		view.Levels = append(view.Levels, mark{bottom - i*height/levels, fmt.Sprintf("%.6g ms", float64(i)*step)})
	}
	for _, percent := range []float64{0, 50, 90, 99, 99.9} {
		view.Percentiles = append(view.Percentiles, mark{left + int(math.Round(-math.Log10(1-percent/100)*width/nines)), fmt.Sprintf("p%g", percent)})
	}
	for i, m := range r.Producers {
		if m.Records == 0 {
			continue
		}
		var points strings.Builder
		for x := 0; x <= width; x += 4 {
			latency := m.percentile(100 - 100*math.Pow(10, -nines*float64(x)/width))
			_, _ = fmt.Fprintf(&points, "%d,%.1f ", left+x, bottom-latency/(step*levels)*height)
		}
		view.Curves = append(view.Curves, curve{mark{510 + 80*i, m.Name}, points.String(), []string{"#d55e00", "#0072b2"}[i]})
	}
	return page.Execute(out, view)
}

package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

const introduction = "# Benchmark results\n\n`go run . report` writes this page from `results.json`.\n" +
	"[Performance](../docs/contributing/performance.md) has the chart and the method, and explains the misses.\n" +
	"Rows are measured again one by one, so each names the revision of saramapipe that it shows.\n"

// Page returns the page of all results.
func Page(rows []plan.Row, results Results) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n## Targets\n\n%s\n%s\n## Every row\n\n", introduction, Targets(rows, results), provenance(rows, results))
	text.WriteString("Each figure is the median of the runs, with their range in brackets if there are several.\n" +
		"Stored bytes and broker CPU are for each record.\n")
	for _, planned := range rows {
		if row, ok := results[planned.Name]; ok {
			text.WriteString("\n" + Section(planned, row))
		}
	}
	return text.String()
}

// provenance names the rows only if they come from different settings.
func provenance(rows []plan.Row, results Results) string {
	var settings []string
	names := map[string][]string{}
	for _, planned := range rows {
		if row, ok := results[planned.Name]; ok && row.Skipped == "" {
			setting := fmt.Sprintf("Measured on %s, on %s, with %s", row.Date, row.Machine, row.Versions)
			if names[setting] == nil {
				settings = append(settings, setting)
			}
			names[setting] = append(names[setting], "`"+planned.Name+"`")
		}
	}
	if len(settings) > 1 {
		for i, setting := range settings {
			settings[i] += ": " + strings.Join(names[setting], ", ")
		}
	}
	return strings.Join(settings, ".\n\n") + ".\n"
}

// Targets returns a table of every target of the rows, with its verdict.
func Targets(rows []plan.Row, results Results) string {
	lines := [][]string{{"Workload", "Revision", "Target", "Measured", "Verdict"}}
	for _, planned := range rows {
		row, ok := results[planned.Name]
		if !ok && planned.Optional {
			continue
		}
		title, revision := planned.Title, row.Revision
		for _, target := range planned.Targets {
			v := judge(target, planned, row)
			lines = append(lines, []string{title, revision, target.Text, v.evidence, string(v.status)})
			title, revision = "", ""
		}
	}
	return table(lines, false)
}

// Verdicts returns a line for each of a row's targets.
func Verdicts(planned plan.Row, row Row) string {
	var text strings.Builder
	for _, target := range planned.Targets {
		v := judge(target, planned, row)
		fmt.Fprintf(&text, "%s: %s: %s\n", v.status, target.Text, v.evidence)
	}
	return text.String()
}

type column struct {
	title string
	cell  func(Series) string
}

// Section returns a row's heading and table.
func Section(planned plan.Row, row Row) string {
	heading := fmt.Sprintf("### %s\n\nRow `%s`", planned.Title, planned.Name)
	if row.Skipped != "" {
		return fmt.Sprintf("%s was skipped: %s.\n", heading, row.Skipped)
	}
	all := columns(planned)
	lines := [][]string{{"Client"}}
	for _, c := range all {
		lines[0] = append(lines[0], c.title)
	}
	runs, notes := 0, ""
	for _, s := range row.Series {
		line := append([]string{s.Client}, make([]string, len(all))...)
		if s.usable() {
			for i, c := range all {
				line[1+i] = c.cell(s)
			}
		} else {
			line[1] = string(failed)
			notes += fmt.Sprintf("\n%s failed: %s\n", s.Client, oneLine(s.Failure))
		}
		if s.usable() && s.behind() {
			notes += fmt.Sprintf("\n%s fell behind the load, so its latencies are lower bounds.\n", s.Client)
		}
		if i := slices.IndexFunc(s.Runs, func(o job.Outcome) bool { return o.FirstFailure != "" }); i >= 0 {
			notes += fmt.Sprintf("\nThe first record of %s to fail had the error: %s\n", s.Client, oneLine(s.Runs[i].FirstFailure))
		}
		lines, runs = append(lines, line), max(runs, len(s.Runs))
	}
	if least := row.Least; least != nil {
		notes += fmt.Sprintf("\nThe link alone, over the same time: p50 %s ms, p99 %s ms, max %s ms.\n", number(least.P50), number(least.P99), number(least.Max))
	}
	return fmt.Sprintf("%s; revision: %s; runs: %d; bare round trip: %.2f ms.\n\n%s%s",
		heading, row.Revision, runs, row.BareRoundTrip, table(lines, true), notes)
}

// ranged gives the median, and the range of several runs.
func ranged(s Series, of func(job.Outcome) float64, text func(float64) string) string {
	v := s.spread(of)
	if len(s.Runs) == 1 {
		return text(v.median)
	}
	return fmt.Sprintf("%s (%s–%s)", text(v.median), text(v.min), text(v.max))
}

func figureColumn(title string, figure plan.Figure, planned plan.Row) column {
	scale, _ := unit(figure, planned)
	return column{title, func(s Series) string {
		if !s.has(figure) {
			return "not measured"
		}
		return ranged(s, figure.Of, func(value float64) string { return digits(figure, value*scale) })
	}}
}

// columns returns what the row is about, and then what it costs.
func columns(planned plan.Row) []column {
	all := resultColumns(planned)
	if planned.Quota.Key != "" {
		all = append(all, figureColumn("throttled responses", plan.Throttles, planned))
	}
	all = append(all, column{"requests/s", func(s Series) string { return number(s.spread(plan.RequestRate.Of).median) }})
	if planned.Broker == plan.Sink || planned.Load.Transactional { // whose markers would count as records
		return all
	}
	return append(all, figureColumn("stored, B", plan.StoredBytes, planned), figureColumn("broker CPU, µs", plan.BrokerCPU, planned))
}

func resultColumns(planned plan.Row) []column {
	of := func(title string, figure plan.Figure) column { return figureColumn(title, figure, planned) }
	_, rateTitle := rateUnit(planned)
	rate, failures, share := of(rateTitle, plan.RecordRate), of("failed records", plan.Failed), of("successes, % of the link", plan.LinkShare)

	switch {
	case planned.Backlog:
		return []column{failures, of("sent, times the data", plan.SentRatio), share}
	case planned.Load.DeliveryTimeout > 0:
		return []column{share, of("unknown, % of results", plan.Unknown), failures}
	case len(planned.Phases) > 1:
		var all []column
		for i, phase := range planned.Phases {
			all = append(all, column{phase.Name + ": p50; p99, ms", func(s Series) string {
				p50 := s.spread(func(o job.Outcome) float64 { return o.Phases[i].P50 })
				return number(p50.median) + "; " + ranged(s, func(o job.Outcome) float64 { return o.Phases[i].P99 }, number)
			}})
		}
		return all
	case planned.Load.Rate > 0:
		worst := column{"max, ms", func(s Series) string {
			return ranged(s, func(o job.Outcome) float64 { return o.Phases[0].Max }, number)
		}}
		return []column{of("p50, ms", plan.P50), of("p99, ms", plan.P99), worst}
	case planned.Broker == plan.Sink:
		allocations := column{"allocations/record", func(s Series) string {
			if !slices.ContainsFunc(planned.Clients, func(c plan.Client) bool { return c.Name == s.Client && c.Library.InGo() }) {
				return "not counted"
			}
			return fmt.Sprintf("%.3f", s.spread(plan.Allocations.Of).median)
		}}
		return []column{rate, of("CPU, ns/record", plan.CPU), allocations}
	}
	return []column{rate}
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// table takes its first line for the heading. Padded, it reads well in a terminal too.
func table(lines [][]string, padded bool) string {
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			line[i] = strings.ReplaceAll(oneLine(cell), "|", `\|`)
			if padded {
				widths[i] = max(widths[i], utf8.RuneCountInString(line[i]))
			}
		}
	}
	var text strings.Builder
	for n, line := range lines {
		for i, cell := range line {
			fmt.Fprintf(&text, "| %-*s ", widths[i], cell)
		}
		text.WriteString("|\n")
		if n == 0 {
			for _, width := range widths {
				text.WriteString("|" + strings.Repeat("-", max(width+2, 3)))
			}
			text.WriteString("|\n")
		}
	}
	return text.String()
}

package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// report is the outcome of a comparison, and the shape of its JSON.
type report struct {
	Topic       string        `json:"topic"`
	Rate        int           `json:"offered_records_per_second"`
	Size        int           `json:"record_bytes"`
	Leaders     []leader      `json:"leaders"`
	Producers   []measurement `json:"producers"`
	Interrupted bool          `json:"interrupted"`
	Verdict     string        `json:"verdict"`
	Explanation string        `json:"explanation"`
	Limits      []string      `json:"limits"`
}

func (r report) setting() []string {
	lines := []string{fmt.Sprintf("Topic %s, %d records/s of %d bytes.", r.Topic, r.Rate, r.Size)}
	for _, l := range r.Leaders {
		lines = append(lines, fmt.Sprintf("Broker %d: round trip %.1f ms, partitions led: %d.", l.ID, l.RoundTripMS, l.Partitions))
	}
	return lines
}

func (r report) table() [][]string {
	rows := [][]string{{""}, {"p50 latency"}, {"p90 latency"}, {"p99 latency"}, {"p99.9 latency"}, {"max latency"},
		{"records/s"}, {"MB/s"}, {"records measured"}, {"records failed"}, {"audit of the log"}}
	for _, m := range r.Producers {
		latency := func(ms float64) string {
			if m.Records == 0 {
				return "-"
			}
			return fmt.Sprintf("%.1f ms", ms)
		}
		for i, cell := range []string{m.Name, latency(m.P50), latency(m.P90), latency(m.P99), latency(m.P999), latency(m.Max),
			fmt.Sprintf("%.0f", m.Rate), fmt.Sprintf("%.2f", m.Rate*float64(r.Size)/1e6),
			fmt.Sprint(m.Records), fmt.Sprint(m.Failed), cmp.Or(m.Audit, "not run")} {
			rows[i] = append(rows[i], cell)
		}
	}
	return rows
}

func (r report) writeText(out io.Writer) error {
	_, _ = fmt.Fprintf(out, "\n%s\n\n", strings.Join(r.setting(), "\n"))
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	for _, row := range r.table() {
		_, _ = fmt.Fprintf(table, "%-18s\t%s\t\n", row[0], strings.Join(row[1:], "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "\n%s\n", strings.Join(append([]string{r.Explanation}, r.Limits...), "\n"))
	return err
}

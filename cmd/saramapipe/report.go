package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/load"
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

// measurement is how one producer did after the warm-up.
type measurement struct {
	Name    string  `json:"name"`
	Records int     `json:"records"`
	Failed  int     `json:"failed"`
	Rate    float64 `json:"records_per_second"`
	P50     float64 `json:"p50_ms"`
	P90     float64 `json:"p90_ms"`
	P99     float64 `json:"p99_ms"`
	P999    float64 `json:"p999_ms"`
	Max     float64 `json:"max_ms"`
	Audit   string  `json:"audit,omitempty"`

	latencies load.Latencies
	limits    map[int32]saramapipe.Limit // by broker, where one held for most of the run
}

// newMeasurement takes the rate up to the last success, which also suits a run that was cut short.
func newMeasurement(name string, result load.Result, limits map[int32]saramapipe.Limit) measurement {
	m := measurement{Name: name, Records: len(result.Latencies), Failed: result.Failed, latencies: result.Latencies, limits: limits}
	m.Rate = float64(m.Records) / max(result.Elapsed, time.Millisecond).Seconds()
	m.P50, m.P90, m.P99, m.P999, m.Max = m.percentile(50), m.percentile(90), m.percentile(99), m.percentile(99.9), m.percentile(100)
	return m
}

// percentile returns milliseconds.
func (m measurement) percentile(percent float64) float64 {
	return milliseconds(m.latencies.Percentile(percent))
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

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

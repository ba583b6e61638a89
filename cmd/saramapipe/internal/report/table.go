package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// Table has a column for each measurement. A row starts with its label.
type Table struct {
	columns []Measurement
	Rows    [][]string
}

// NewTable returns a table with its heading.
func NewTable(columns []Measurement) *Table {
	t := &Table{columns: columns}
	t.Add("", func(m Measurement) string { return m.Name })
	return t
}

// Add appends a row.
func (t *Table) Add(label string, cell func(Measurement) string) {
	row := []string{label}
	for _, m := range t.columns {
		row = append(row, cell(m))
	}
	t.Rows = append(t.Rows, row)
}

// AddFigure appends a row of a figure that needs a measured record.
func (t *Table) AddFigure(label, format string, figure func(Measurement) float64) {
	t.Add(label, func(m Measurement) string {
		if m.Records == 0 {
			return "-"
		}
		return fmt.Sprintf(format, figure(m))
	})
}

// AddCost appends the rows of what the producers cost.
func (t *Table) AddCost() {
	t.AddFigure("Produce requests/s", "%.0f", func(m Measurement) float64 { return m.RequestRate })
	t.AddFigure("sent per record", "%.0f B", func(m Measurement) float64 { return m.SentBytes })
	t.AddFigure("stored per record", "%.0f B", func(m Measurement) float64 { return m.StoredBytes })
	t.AddFigure("records per batch", "%.1f", func(m Measurement) float64 { return m.RecordsPerBatch })
	t.Add("connections", func(m Measurement) string { return fmt.Sprint(m.Connections) })
	t.Add("throttles", func(m Measurement) string { return fmt.Sprint(m.Throttles) })
	t.AddFigure("first result after", "%.1f ms", func(m Measurement) float64 { return m.FirstResult })
}

// Write writes the table as aligned text.
func (t *Table) Write(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	for _, row := range t.Rows {
		_, _ = fmt.Fprintf(table, "%-18s\t%s\t\n", row[0], strings.Join(row[1:], "\t"))
	}
	return table.Flush()
}

func (r Report) table() *Table {
	t := NewTable(r.all())
	t.Add("Prefer", func(m Measurement) string { return cmp.Or(m.Prefer, "-") })
	if slices.ContainsFunc(t.columns, func(m Measurement) bool { return m.Sticky }) {
		t.Add("partitioner", func(m Measurement) string { return map[bool]string{false: "default", true: "sticky"}[m.Sticky] })
	}
	if slices.ContainsFunc(t.columns, func(m Measurement) bool { return m.NoLinger }) {
		t.Add("linger", func(m Measurement) string {
			return map[bool]string{false: fmt.Sprintf("%g ms", r.Settings.LingerMS), true: "none"}[m.NoLinger]
		})
	}
	const interval = "  95% interval"
	t.AddFigure("p50 latency", "%.1f ms", func(m Measurement) float64 { return m.P50 })
	t.Add(interval, median.intervalCell)
	t.AddFigure("p90 latency", "%.1f ms", func(m Measurement) float64 { return m.P90 })
	t.AddFigure("p99 latency", "%.1f ms", func(m Measurement) float64 { return m.P99 })
	t.Add(interval, tail.intervalCell)
	t.AddFigure("p99.9 latency", "%.1f ms", func(m Measurement) float64 { return m.P999 })
	t.AddFigure("max latency", "%.1f ms", func(m Measurement) float64 { return m.Max })
	t.AddFigure("records/s", "%.0f", func(m Measurement) float64 { return m.Rate })
	t.Add(interval, throughput.intervalCell)
	t.AddFigure("MB/s", "%.2f", func(m Measurement) float64 { return m.Rate * float64(r.Size) / 1e6 })
	t.AddCost()
	t.Add("records measured", func(m Measurement) string { return fmt.Sprint(m.Records) })
	t.Add("records failed", func(m Measurement) string { return fmt.Sprint(m.Failed) })
	t.Add("audit of the log", func(m Measurement) string { return cmp.Or(m.Audit, "not run") })
	return t
}

package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

// The lines of the README between which its figures stand.
const (
	headlineStart = "<!-- headline -->"
	headlineEnd   = "<!-- /headline -->"
)

const headlineIntroduction = "On Apache Kafka, with acks=all and 12 partitions. Latencies are the median and the 99th percentile.\n" +
	"READ is the permission to read the topic.\n"

// headlines are the README's lines. Each comes from one row, since clients are never compared across rows.
var headlines = []struct {
	row   string
	ours  plan.Client
	label string
}{
	{"latency-70ms-12p", plan.Ours, "70 ms link, 5,000 records/s"},
	{"no-read-70ms-12p", plan.OursNotReading, "The same without READ"},
	{"mobile-12p", plan.Ours, "Simulated mobile link, 2,000 records/s"},
	{"mobile-12p", plan.OursNotReading, "The same without READ"},
	{"packets-12p", plan.Ours, "70 ms link, in bulk"},
}

// WithHeadline returns the README with the headline figures between its markers.
func WithHeadline(readme string, rows []plan.Row, results Results) (string, error) {
	before, rest, _ := strings.Cut(readme, headlineStart)
	_, after, found := strings.Cut(rest, headlineEnd)
	if !found {
		return "", fmt.Errorf("found no %s followed by %s", headlineStart, headlineEnd)
	}
	lines := [][]string{{"Workload", plan.Ours.Name, plan.Sarama.Name, string(job.FranzGo)}}
	for _, headline := range headlines {
		i := slices.IndexFunc(rows, func(r plan.Row) bool { return r.Name == headline.row })
		if i < 0 {
			return "", fmt.Errorf("the headline's row %s is not in the plan", headline.row)
		}
		line := []string{headline.label}
		for _, client := range append([]string{headline.ours.Name}, lines[0][2:]...) {
			line = append(line, headlineCell(rows[i], results[headline.row].series(client)))
		}
		lines = append(lines, line)
	}
	return fmt.Sprintf("%s%s\n%s\n%s\n%s%s", before, headlineStart, headlineIntroduction, table(lines, false), headlineEnd, after), nil
}

func headlineCell(planned plan.Row, s Series) string {
	switch {
	case s.Failure != "":
		return "failed"
	case !s.usable():
		return "not measured"
	case s.behind():
		return "fell behind"
	case planned.Load.Rate == 0:
		return quantity(plan.RecordRate, s.spread(plan.RecordRate.Of).median, planned)
	}
	return fmt.Sprintf("%.0f / %.0f ms", s.spread(plan.P50.Of).median, s.spread(plan.P99.Of).median)
}

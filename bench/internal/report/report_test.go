package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

func planned(t *testing.T, name string) plan.Row {
	t.Helper()
	rows := plan.Selection{Rows: regexp.MustCompile("^" + name + "$")}.Apply(plan.Rows())
	require.Len(t, rows, 1)
	return rows[0]
}

// series has a run for each value, which stands for every figure.
func series(client string, values ...float64) Series {
	s := Series{Client: client}
	for _, v := range values {
		phase := job.Latency{P50: v, P99: v, Max: v}
		s.Runs = append(s.Runs, job.Outcome{Phases: []job.Latency{phase, phase, phase, phase, phase}, RecordRate: v, CPU: v, Allocations: v})
	}
	return s
}

// measured gives the value to each client that has no series of its own.
func measured(p plan.Row, value float64, own ...Series) Row {
	var row Row
	for _, client := range p.Clients {
		s := Row{Series: own}.series(client.Name)
		if s.Failure == "" && s.Runs == nil {
			s = series(client.Name, value)
		}
		row.Series = append(row.Series, s)
	}
	return row
}

func TestSpread(t *testing.T) {
	assert.Equal(t, spread{median: 2, min: 1, max: 9}, series("", 9, 1, 2).spread(plan.P99.Of))
	assert.Equal(t, spread{median: 3, min: 1, max: 9}, series("", 9, 1, 2, 4).spread(plan.P99.Of))
	assert.Equal(t, spread{median: 5, min: 5, max: 5}, series("", 5).spread(plan.P99.Of))
}

func TestVerdicts(t *testing.T) {
	behind := series("saramapipe", 50)
	behind.Runs[0].Behind = true
	broken := Series{Client: "java", Failure: "no JVM"}

	for name, c := range map[string]struct {
		row    string
		target int
		others float64
		own    []Series
		want   verdict
	}{
		"within a limit": {"latency-70ms-12p", 0, 100, []Series{series("saramapipe", 200, 77, 70)},
			verdict{met, "77.0 ms, 1.10 round trips; the limit is 81.0 ms"}},
		"beyond a limit": {"latency-70ms-12p", 0, 100, []Series{series("saramapipe", 84)},
			verdict{missed, "84.0 ms, 1.20 round trips; the limit is 81.0 ms"}},
		"against the best peer": {"latency-70ms-12p", 1, 100, []Series{series("saramapipe", 90), series("java", 75)},
			verdict{missed, "90.0 ms, 1.20 × java (75.0 ms)"}},
		"a tie is not below": {"latency-70ms-12p", 1, 100, []Series{series("saramapipe", 75), series("java", 75)},
			verdict{missed, "75.0 ms, 1.00 × java (75.0 ms)"}},
		"only the named rivals count": {"loopback-12p", 0, 1, []Series{series("saramapipe", 11), series("sarama", 10), series("sarama-idempotent", 20)},
			verdict{met, "11.0 ms, 1.10 × sarama (10.0 ms)"}},
		"the highest rate is the best": {"packets-12p", 0, 1000, []Series{series("saramapipe", 12000), series("franz-go", 2000)},
			verdict{met, "12.0 MB/s, 6.00 × franz-go (2.00 MB/s)"}},
		"a peer that may reorder counts": {"bulk-1p", 0, 1000, []Series{series("saramapipe", 8000), series("librdkafka", 4000), series("java", 2000)},
			verdict{missed, "8.00 MB/s, 2.00 × librdkafka (4.00 MB/s); of the peers that keep order, 4.00 × java (2.00 MB/s)"}},
		"no win without every peer": {"latency-70ms-12p", 1, 100, []Series{series("saramapipe", 40), series("sarama", 80), broken},
			verdict{incomplete, "40.0 ms, 0.50 × sarama (80.0 ms); without java"}},
		"a loss needs only one": {"latency-70ms-12p", 1, 100, []Series{series("saramapipe", 160), series("sarama", 80), broken},
			verdict{missed, "160.0 ms, 2.00 × sarama (80.0 ms); without java"}},
		"a lower bound meets nothing": {"latency-70ms-12p", 0, 100, []Series{behind},
			verdict{missed, "50.0 ms, 0.71 round trips; the limit is 81.0 ms"}},
		"our failure": {"packets-1p-relaxed", 0, 1, []Series{{Client: "saramapipe-relaxed", Failure: "refused"}},
			verdict{failed, "refused"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := planned(t, c.row)
			assert.Equal(t, c.want, judge(p.Targets[c.target], p, measured(p, c.others, c.own...)))
		})
	}
}

func TestSectionShowsFailures(t *testing.T) {
	row := Row{BareRoundTrip: 20.25, Series: []Series{series("saramapipe", 3100, 2900, 3000), {Client: "sarama", Failure: "it\nbroke"}}}
	assert.Equal(t, "### 64 goroutines in `SendMessage`, 200 B, 20 ms, 12 partitions\n\n"+
		"Row `sync-64`; runs: 3; bare round trip: 20.25 ms.\n"+`
| Client     | records/s        | requests/s |
|------------|------------------|------------|
| saramapipe | 3000 (2900–3100) | 0.00       |
| sarama     | **failed**       |            |

sarama failed: it broke
`, Section(planned(t, "sync-64"), row))
}

func everyRow() Results {
	results := Results{}
	for _, p := range plan.Rows() {
		results[p.Name] = measured(p, 100)
	}
	return results
}

func TestPageHasEveryRowAndTarget(t *testing.T) {
	results := everyRow()
	results["packets-12p"] = Row{Skipped: "no TUN device"}
	delete(results, "sync-64")
	page := Page(plan.Rows(), results)
	assert.Contains(t, page, "| no TUN device | not run |")
	assert.Contains(t, page, "| 1.8 times sarama's rate |  | not run |")
	for name := range results {
		assert.Contains(t, page, "Row `"+name+"`")
	}
}

func TestChartIsDrawnToScale(t *testing.T) {
	p := planned(t, "latency-70ms-12p")
	chart := Chart(plan.Rows(), Results{p.Name: measured(p, 140, series("saramapipe", 70), Series{Client: "java", Failure: "<"})})
	var svg struct {
		Rects []struct {
			Width string `xml:"width,attr"`
			Fill  string `xml:"fill,attr"`
		} `xml:"rect"`
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.NewDecoder(strings.NewReader(chart)).Decode(&svg))
	bars := svg.Rects[1:] // after the background
	require.Len(t, bars, len(p.Clients)-1)
	assert.Equal(t, []string{"122.5", ourColour, "245.0", peerColour}, []string{bars[0].Width, bars[0].Fill, bars[1].Width, bars[1].Fill})
	assert.Subset(t, svg.Texts, []string{"70.0 ms", "failed"})
}

func TestOnlyLatenciesAreBrokenOff(t *testing.T) {
	row := Row{Series: []Series{series("a", 10), series("b", 1000)}}
	assert.InDelta(t, 40, fullScale(plan.P99, row), 0)
	assert.InDelta(t, 1000, fullScale(plan.RecordRate, row), 0)
}

func TestSaveUpdatesOneRow(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results.json")
	first, second := Row{Series: []Series{series("a", 1), series("b", 1)}}, Row{Series: []Series{series("a", 2)}}
	require.NoError(t, Save(file, "kept", first))
	require.NoError(t, Save(file, "updated", first))
	require.NoError(t, Save(file, "updated", second))
	require.NoError(t, Save(file, "kept", Row{Skipped: "not here"}))
	results, err := Load(file)
	require.NoError(t, err)
	assert.Equal(t, Results{"kept": first, "updated": second}, results)

	require.NoError(t, os.WriteFile(file, []byte("{"), 0o644))
	assert.ErrorContains(t, Save(file, "kept", first), file)
}

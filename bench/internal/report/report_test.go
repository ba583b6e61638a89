package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
		s.Runs = append(s.Runs, job.Outcome{
			Phases: []job.Latency{phase, phase, phase, phase, phase}, RecordRate: v, CPU: v, Allocations: v,
			Cost: job.Cost{StoredBytes: v, BrokerCPU: v, LinkShare: v, SentRatio: v},
		})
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
	costless := func(s Series) Series {
		s.Runs[0].Cost = job.Cost{}
		return s
	}
	lossy := series("saramapipe", 1)
	lossy.Runs[0].Failed = 3
	const old = "saramapipe@" + plan.Release

	for name, c := range map[string]struct {
		row    string
		target int
		others float64
		own    []Series
		want   verdict
	}{
		"within a limit": {"latency-70ms-12p", 0, 100, []Series{series("saramapipe", 200, 77, 70)},
			verdict{met, "77.0 ms, 1.10 round trips; the limit is 83.0 ms"}},
		"beyond a limit": {"latency-70ms-12p", 0, 100, []Series{series("saramapipe", 84)},
			verdict{missed, "84.0 ms, 1.20 round trips; the limit is 83.0 ms"}},
		"against the best peer": {"latency-70ms-12p", 1, 100, []Series{series("saramapipe", 90), series("java", 75)},
			verdict{missed, "90.0 ms, 1.20 × java (75.0 ms)"}},
		"a tie is not below": {"latency-70ms-12p", 1, 100, []Series{series("saramapipe", 75), series("java", 75)},
			verdict{missed, "75.0 ms, 1.00 × java (75.0 ms)"}},
		"only the named rivals count": {"loopback-12p", 0, 1, []Series{series("saramapipe", 11), series("sarama", 10)},
			verdict{met, "11.0 ms, 1.10 × sarama (10.0 ms)"}},
		"the highest rate is the best": {"packets-12p", 0, 1000, []Series{series("saramapipe", 16000), series("franz-go", 2000)},
			verdict{met, "16.0 MB/s, 8.00 × franz-go (2.00 MB/s)"}},
		"a peer that may reorder counts": {"bulk-1p", 0, 1000, []Series{series("saramapipe", 8000), series("librdkafka", 4000), series("java", 2000)},
			verdict{missed, "8.00 MB/s, 2.00 × librdkafka (4.00 MB/s); of the peers that keep order, 4.00 × java (2.00 MB/s)"}},
		"no win without every peer": {"latency-70ms-12p", 1, 100, []Series{series("saramapipe", 40), series("sarama", 80), broken},
			verdict{incomplete, "40.0 ms, 0.50 × sarama (80.0 ms); without java"}},
		"a loss needs only one": {"latency-70ms-12p", 1, 100, []Series{series("saramapipe", 160), series("sarama", 80), broken},
			verdict{missed, "160.0 ms, 2.00 × sarama (80.0 ms); without java"}},
		"a lower bound meets nothing": {"latency-70ms-12p", 0, 100, []Series{behind},
			verdict{missed, "50.0 ms, 0.71 round trips; the limit is 83.0 ms"}},
		"another client than the first": {"latency-70ms-12p", 4, 100, []Series{series("saramapipe-low-latency", 77)},
			verdict{met, "77.0 ms, 1.10 round trips; the limit is 81.0 ms"}},
		"a cost": {"latency-70ms-12p", 3, 40_000, []Series{series("saramapipe", 60_000)},
			verdict{missed, "60.0 µs, 1.50 × franz-go (40.0 µs)"}},
		"a cost that was not measured": {"latency-70ms-12p", 3, 40_000, []Series{costless(series("saramapipe", 1))},
			verdict{notRun, ""}},
		"a rival's cost that was not measured": {"latency-70ms-12p", 3, 40_000, []Series{costless(series("franz-go", 1))},
			verdict{incomplete, "40.0 µs; no peer has a result"}},
		"no failure":             {"narrow-backlog", 0, 1, nil, verdict{met, "0 failed records; the limit is 0 failed records"}},
		"failures":               {"narrow-backlog", 0, 1, []Series{lossy}, verdict{missed, "3 failed records; the limit is 0 failed records"}},
		"too little of the link": {"narrow-overload", 0, 0.8, nil, verdict{missed, "80.0 %; the limit is 85.0 %"}},
		"noise: close medians": {"sync-64", 1, 1000, []Series{series("saramapipe", 960)},
			verdict{met, "960 records/s, 0.96 × " + old + " (1000 records/s)"}},
		"noise: ranges that overlap": {"sync-64", 1, 1, []Series{series("saramapipe", 700, 800, 910), series(old, 900, 1000, 1100)},
			verdict{missed, "800 records/s, 0.80 × " + old + " (1000 records/s)"}},
		"noise: wholly behind": {"sync-64", 1, 1, []Series{series("saramapipe", 700, 800, 890), series(old, 900, 1000, 1100)},
			verdict{missed, "800 records/s, 0.80 × " + old + " (1000 records/s)"}},
		"noise: a longer wait": {"loopback-12p", 1, 2, []Series{series("saramapipe", 3)},
			verdict{missed, "3.00 ms, 1.50 × " + old + " (2.00 ms)"}},
		"noise: a longer wait with one good run": {"loopback-12p", 1, 2, []Series{series("saramapipe", 1, 2.2, 2.2)},
			verdict{missed, "2.20 ms, 1.10 × " + old + " (2.00 ms)"}},
		"noise: uploads against the release's default": {"packets-1p", 2, 12_000, []Series{series("saramapipe", 1700)},
			verdict{met, "12.0 MB/s, 1.00 × " + old + " (12.0 MB/s)"}},
		"noise: a shorter wait": {"loopback-12p", 1, 2, []Series{series("saramapipe", 1)},
			verdict{met, "1.00 ms, 0.50 × " + old + " (2.00 ms)"}},
		"noise: no baseline": {"loopback-12p", 1, 2, []Series{{Client: old, Failure: "no git"}},
			verdict{incomplete, "2.00 ms; the baseline has no result"}},
		"our failure": {"packets-1p-relaxed", 0, 1, []Series{{Client: "saramapipe-relaxed", Failure: "refused"}},
			verdict{failed, "refused"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := planned(t, c.row)
			assert.Equal(t, c.want, judge(p.Targets[c.target], p, measured(p, c.others, c.own...)))
		})
	}
}

func TestARowIsJudgedAgainstTheBaselineThatRanBesideIt(t *testing.T) {
	p := planned(t, "loopback-12p")
	row := Row{Series: []Series{series("saramapipe", 3), series("saramapipe@older", 2)}}
	assert.Equal(t, verdict{missed, "3.00 ms, 1.50 × saramapipe@older (2.00 ms)"}, judge(p.Targets[1], p, row))
}

func TestALinkThatVariesIsAYardstick(t *testing.T) {
	p := planned(t, "mobile-12p")
	p50, p99 := p.Targets[2], p.Targets[3]
	row := measured(p, 1, series("saramapipe", 107))
	assert.Equal(t, incomplete, judge(p99, p, row).status)
	row.Least = &job.Latency{P50: 50, P99: 100, Max: 200}
	assert.Equal(t, verdict{missed, "107.0 ms, 2.14 × the link alone (50.0 ms)"}, judge(p50, p, row))
	assert.Equal(t, verdict{met, "107.0 ms, 1.07 × the link alone (100.0 ms)"}, judge(p99, p, row))
	assert.Contains(t, Section(p, row), "p50 50.0 ms, p99 100.0 ms, max 200.0 ms")
}

func TestSectionShowsFailures(t *testing.T) {
	row := Row{Revision: "abc", BareRoundTrip: 20.25, Series: []Series{series("saramapipe", 3100, 2900, 3000), {Client: "sarama", Failure: "it\nbroke"}}}
	assert.Equal(t, "### 64 goroutines in `SendMessage`, 200 B, 20 ms, 12 partitions\n\n"+
		"Row `sync-64`; revision: abc; runs: 3; bare round trip: 20.25 ms.\n"+`
| Client     | records/s        | requests/s | stored, B        | broker CPU, µs   |
|------------|------------------|------------|------------------|------------------|
| saramapipe | 3000 (2900–3100) | 0.00       | 3000 (2900–3100) | 3.00 (2.90–3.10) |
| sarama     | **failed**       |            |                  |                  |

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
	assert.Contains(t, page, "| 90% of 64 records per round trip |  | not run |")
	for name := range results {
		assert.Contains(t, page, "Row `"+name+"`")
	}
}

func TestTheSavedResultsMakeAPageAndAChart(t *testing.T) {
	results, err := Load(filepath.Join("..", "..", "results.json"))
	require.NoError(t, err)
	require.NotEmpty(t, results)
	assert.NotRegexp(t, "NaN|Inf", Page(plan.Rows(), results)+Chart(plan.Rows(), results))
}

type drawing struct {
	Rects []struct {
		Width string `xml:"width,attr"`
		Fill  string `xml:"fill,attr"`
	} `xml:"rect"`
	Circles []struct {
		X    int    `xml:"cx,attr"`
		Y    int    `xml:"cy,attr"`
		Fill string `xml:"fill,attr"`
	} `xml:"circle"`
	Texts []string `xml:"text"`
}

func draw(t *testing.T, results Results) (svg drawing) {
	t.Helper()
	require.NoError(t, xml.NewDecoder(strings.NewReader(Chart(plan.Rows(), results))).Decode(&svg))
	return svg
}

func TestBarsAreDrawnToScale(t *testing.T) {
	svg := draw(t, Results{"bulk-1p": {Series: []Series{
		series("saramapipe", 70_000), series("saramapipe@older", 1), series("sarama", 140_000), {Client: "java", Failure: "<"},
	}}})
	bars := svg.Rects[1:] // after the background
	require.Len(t, bars, 2)
	assert.Equal(t, []string{"122.5", ourColour, "245.0", peerColour}, []string{bars[0].Width, bars[0].Fill, bars[1].Width, bars[1].Fill})
	assert.Subset(t, svg.Texts, []string{"70.0 MB/s", "failed", "not measured"})
}

func TestLatencyIsDrawnAgainstStoredBytes(t *testing.T) {
	point := func(client string, stored, p99 float64) Series {
		s := series(client, p99)
		s.Runs[0].StoredBytes = stored
		return s
	}
	svg := draw(t, Results{"json-zstd": {Series: []Series{
		point("sarama", 50, 140), point("saramapipe", 100, 120), point("franz-go", 250, 60), {Client: "java", Failure: "<"},
	}}})
	require.Len(t, svg.Circles, 3)
	a, b, c := svg.Circles[0], svg.Circles[1], svg.Circles[2]
	assert.Equal(t, []string{peerColour, ourColour}, []string{a.Fill, b.Fill})
	assert.True(t, a.X < b.X && a.Y < b.Y, "more bytes lie further right, and less latency lower")
	assert.InDelta(t, 4*(b.X-a.X), c.X-a.X, 4)
	assert.InDelta(t, 4*(b.Y-a.Y), c.Y-a.Y, 4)
	assert.Subset(t, svg.Texts, []string{"sarama", "saramapipe", "franz-go", "no result: java"})
}

func TestLabelsOfOnePlaceDoNotOverlap(t *testing.T) {
	plot, mark := box{0, 0, 400, 300}, box{380, 100, 390, 110}
	taken := []box{mark}
	for range 4 {
		place := placeLabel(mark, 100, plot, taken)
		assert.True(t, plot.holds(place), place)
		assert.False(t, slices.ContainsFunc(taken, place.overlaps), place)
		taken = append(taken, place)
	}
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

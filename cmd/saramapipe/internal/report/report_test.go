package report

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
	"github.com/saramapipe/saramapipe/internal/testkit/load/wiretap"
)

var (
	stock       = Setup{Name: Sarama}
	stockSticky = Setup{Name: Sarama, Sticky: true}
	balanced    = Setup{Name: Saramapipe, Prefer: "Balanced"}
	lowLatency  = Setup{Name: Saramapipe, Prefer: "LowLatency"}
	lowCost     = Setup{Name: Saramapipe, Prefer: "LowCost"}
	sticky      = Setup{Name: Saramapipe, Prefer: "Balanced", Sticky: true}
	noLinger    = Setup{Name: Saramapipe, Prefer: "Balanced", NoLinger: true}
)

func took(setup Setup, p50, p99, requests, stored float64) Measurement {
	return Measurement{
		Setup: setup, Records: 1, Rate: 100, P50: p50, P99: p99, RequestRate: requests, StoredBytes: stored,
		P50Interval: Interval{p50 - 0.1, p50 + 0.1}, P99Interval: Interval{p99 - 0.1, p99 + 0.1}, RateInterval: Interval{100, 100},
	}
}

func concluded(all ...Measurement) Report {
	r := Report{Settings: Settings{MaxStored: 1.5}, Leaders: []Leader{{Partitions: 1, RoundTripMS: 70}}, Producers: all[:2], Alternatives: all[2:]}
	r.Conclude(false)
	return r
}

func TestFiguresOfCost(t *testing.T) {
	m := NewMeasurement(stock, experiment.Outcome{FirstResult: 1500 * time.Microsecond, Wire: wiretap.Counts{
		Requests: 10, RequestBytes: 6000, Batches: 20, BatchBytes: 5000, Records: 100, Span: 2 * time.Second, Throttles: 3, Connections: 4,
	}})
	assert.Equal(t, Measurement{
		Setup: stock, FirstResult: 1.5, RequestRate: 5, SentBytes: 60, StoredBytes: 50, RecordsPerBatch: 5, Connections: 4, Throttles: 3,
	}, m)
	assert.Equal(t, Measurement{}, NewMeasurement(Setup{}, experiment.Outcome{}), "no NaN")
}

func TestVerdicts(t *testing.T) {
	took := func(p50, p99 float64) Measurement { return took(stock, p50, p99, 1, 1) }
	for _, c := range []struct {
		roundTrip    float64
		stock, pipe  Measurement
		verdict, why string
	}{
		{70, took(105, 140), took(72, 80), "gain", "from 105.0 to 72.0 ms"},
		{0.2, took(0.9, 2), took(0.5, 2), "no gain", "only 0.2 ms"},
		{70, took(72, 80), took(71, 80), "no gain", "already takes about one round trip"},
		{10, took(200, 300), took(199, 300), "no gain", "points to the brokers"},
		{10, took(20, 30), took(40, 60), "loss", "was slower"},
		{10, took(20, 30), took(11, 90), "mixed", "p50 goes from 20.0 to 11.0 ms, p99 goes from 30.0 to 90.0 ms."},
		{10, took(20, 30), Measurement{}, "incomplete", "No verdict"},
	} {
		r := Report{Leaders: []Leader{{RoundTripMS: c.roundTrip}}, Producers: []Measurement{c.stock, c.pipe}}
		r.Conclude(false)
		assert.Equal(t, c.verdict, r.Verdict)
		assert.Contains(t, r.Explanation, c.why)
		assert.Equal(t, c.verdict == "incomplete", r.Recommendation == Recommendation{})
	}
}

func TestRecommendations(t *testing.T) {
	throttled := took(balanced, 75, 80, 200, 100)
	throttled.Throttles = 1
	for name, c := range map[string]struct {
		others []Measurement // beside sarama, which takes 110 and 145 ms for 70 requests and 100 bytes
		want   Setup
		says   string
	}{
		"a small further gain is not worth its requests": {
			[]Measurement{took(balanced, 75, 80, 210, 105), took(lowLatency, 72, 76, 450, 120), took(lowCost, 108, 144, 40, 100)},
			balanced, "Turn saramapipe on, with Prefer: Balanced. Then p50 goes from 110.0 to 75.0 ms, p99 goes from 145.0 to 80.0 ms. " +
				"It takes 3.0 times sarama's requests and 1.05 times its stored bytes.",
		},
		"a clear one is": {
			[]Measurement{took(balanced, 90, 103, 210, 105), took(lowLatency, 72, 76, 450, 120)}, lowLatency, "Prefer: LowLatency",
		},
		"but not if the topic triples": {
			[]Measurement{took(balanced, 90, 103, 210, 140), took(lowLatency, 72, 76, 450, 300)},
			balanced, "Not saramapipe LowLatency: stores 3.00 times sarama's bytes, where --max-stored allows 1.5.",
		},
		"as fast and smaller": {
			[]Measurement{took(balanced, 75, 80, 210, 140), took(sticky, 74, 80, 210, 100)}, sticky, "and the sticky partitioner",
		},
		"faster and smaller, with more requests": {
			[]Measurement{took(balanced, 94, 130, 100, 144), took(sticky, 88, 130, 120, 83)}, sticky, "and the sticky partitioner",
		},
		"a little better in both": {
			[]Measurement{took(balanced, 75, 80, 100, 105), took(lowLatency, 73, 80, 400, 101)}, balanced, "Not saramapipe LowLatency: tied",
		},
		"a little faster, and larger": {
			[]Measurement{took(balanced, 73, 80, 100, 140), took(lowCost, 75, 80, 100, 100)}, lowCost, "Prefer: LowCost",
		},
		"faster without the linger": {
			[]Measurement{took(balanced, 108, 144, 70, 100), took(noLinger, 75, 80, 100, 100)}, noLinger, "Prefer: Balanced and no linger",
		},
		"the partitioner alone does it": {
			[]Measurement{took(balanced, 75, 80, 210, 105), took(stockSticky, 76, 82, 70, 100), took(sticky, 74, 80, 210, 100)},
			stockSticky, "Stay with sarama, with the sticky partitioner",
		},
		"only cheaper": {[]Measurement{took(lowCost, 108, 144, 40, 80)}, stock, "Not saramapipe LowCost: not shown to be faster"},
		"no gain":      {[]Measurement{took(balanced, 108, 144, 70, 100)}, stock, "Stay with sarama:"},
		"a worse tail": {[]Measurement{took(balanced, 75, 300, 30, 100)}, stock, "Not saramapipe Balanced: worse in p99 than sarama."},
		"throttled":    {[]Measurement{throttled}, stock, "Not saramapipe Balanced: throttled"},
	} {
		got := concluded(append([]Measurement{took(stock, 110, 145, 70, 100)}, c.others...)...).Recommendation
		assert.Equal(t, c.want, got.Setup, name)
		assert.Contains(t, got.Explanation, c.says, name)
		assert.Equal(t, c.want == stock, got.Go == "", name)
	}
}

func TestTheGoLinesCompile(t *testing.T) {
	r := Report{Settings: Settings{Tuning: Tuning{MaxInFlight: 1, Connections: 2, MaxBufferedBytes: 3, MaxRequestRate: 4, EarlyUploads: true}}}
	assert.Contains(t, r.goLines(lowCost), "{Enable: true, Prefer: saramapipe.LowCost, MaxInFlight: 1, Connections: 2, MaxBufferedBytes: 3, MaxRequestRate: 4, EarlyUploads: true}")
	assert.Equal(t, "cfg.Producer.Partitioner = saramapipe.NewStickyPartitioner", r.goLines(stockSticky))

	program := `package pasted; import ("github.com/IBM/sarama"; "github.com/saramapipe/saramapipe")`
	for _, setup := range []Setup{sticky, lowLatency, lowCost, noLinger} {
		program += "\nfunc _(brokers []string, cfg *sarama.Config) (sarama.AsyncProducer, error) {\n" + r.goLines(setup) + "\nreturn producer, err }"
	}
	r.Settings.Callers = 1
	program += "\nfunc _(brokers []string, cfg *sarama.Config) (sarama.SyncProducer, error) {\n" + r.goLines(balanced) + "\nreturn producer, err }"
	path := filepath.Join(t.TempDir(), "pasted.go")
	require.NoError(t, os.WriteFile(path, []byte(program), 0o600))
	out, err := exec.CommandContext(t.Context(), "go", "build", path).CombinedOutput()
	assert.NoError(t, err, string(out))
}

func TestLimitsAreNamed(t *testing.T) {
	r := Report{Rate: 10_000, Size: 1000, Producers: []Measurement{{Setup: balanced, Limits: map[int32]saramapipe.Limit{3: saramapipe.LimitThrottle}}},
		Leaders: []Leader{{1, 1, 70, 102400}, {2, 1, 70, 0}, {3, 1, 70, -1}, {4, 1, 1, 102400}}}
	assert.Regexp(t, `^Broker 1 .*=102400, .* 175000 bytes.*\nBroker 2 does not show.*\nBroker 3 limited saramapipe Balanced .*quota.*$`, strings.Join(r.limits(), "\n"))

	r.Producers = []Measurement{{SentBytes: 100, RecordsPerBatch: 50}} // compressed, it fits the buffers
	r.Settings = Settings{Compression: "zstd", SampleRecords: 199}
	assert.Regexp(t, `^The 199 records repeat within a batch.* at least 200\.$`, strings.Join(r.limits(), "\n"))
	r.Settings.SampleRecords++
	assert.Empty(t, r.limits())
}

func html(t *testing.T, r Report) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, r.WriteHTML(&out))
	return out.String()
}

func TestThePlotPutsEachProducerWhereItsFiguresSay(t *testing.T) {
	r := concluded(took(stock, 100, 200, 1, 100), took(balanced, 50, 100, 1, 400), took(lowCost, 50, 100, 1, 400))
	dots := regexp.MustCompile(`cx="(\d+)" cy="(\d+)".*\n<text x="\d+" y="(\d+)"[^>]*>([^<]+)`).FindAllStringSubmatch(html(t, r), 3)
	require.Len(t, dots, 3)
	at := func(x, y, labelY int, label string) []string {
		return []string{strconv.Itoa(x), strconv.Itoa(y), strconv.Itoa(labelY), label}
	}
	const top, middle = plotBottom - plotHeight, plotBottom - plotHeight/2
	assert.Equal(t, at(plotLeft+plotWidth/4, top, top, "sarama"), dots[0][1:])
	assert.Equal(t, at(plotLeft+plotWidth, middle, middle, "saramapipe Balanced"), dots[1][1:])
	assert.Equal(t, at(plotLeft+plotWidth, middle, middle+labelHeight, "saramapipe LowCost"), dots[2][1:])
}

func TestThePageRecordsTheRunAndKeepsTextAsText(t *testing.T) {
	const markup = `</title><script>alert("x")</script>`
	m := NewMeasurement(stock, experiment.Outcome{Result: load.Result{Latencies: load.Latencies{time.Millisecond}}})
	page := html(t, Report{
		Date: time.Date(2026, 3, 4, 5, 6, 0, 0, time.UTC), Topic: markup, Producers: []Measurement{m},
		Versions: Versions{Saramapipe: "v1.2.3", Sarama: "v1.62.0", Go: "go1.26", Kafka: markup},
		Settings: Settings{Records: markup, Acks: "all", Compression: "zstd", LingerMS: 5, Tuning: Tuning{MaxInFlight: 7}},
	})
	for _, want := range []string{"2026-03-04 05:06 UTC", "saramapipe v1.2.3, sarama v1.62.0, go1.26", "acks=all, compression.type=zstd, linger.ms=5", "MaxInFlight: 7"} {
		assert.Contains(t, page, want)
	}
	assert.NotContains(t, page, "<script")
	assert.Equal(t, 4, strings.Count(page, "&lt;script&gt;"))
	assert.NotContains(t, page, "NaN")
	assert.NotContains(t, html(t, Report{}), "<svg")
}

func TestAnInterruptedWarmUpPrintsNoTable(t *testing.T) {
	r := Report{Interrupted: true}
	r.Conclude(false)
	var out strings.Builder
	require.NoError(t, r.WriteText(&out))
	assert.Contains(t, out.String(), "the run was interrupted")
	assert.NotContains(t, out.String(), "p50")
}

// Package report judges what the command has measured, and writes it as text or
// HTML. It does no other I/O.
package report

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
)

// Report is the outcome of a comparison, and the shape of its JSON.
type Report struct {
	Date       time.Time  `json:"date"`
	Versions   Versions   `json:"versions"`
	Topic      string     `json:"topic"`
	Rate       int        `json:"offered_records_per_second"`
	Size       int        `json:"record_bytes"`
	Settings   Settings   `json:"settings"`
	Leaders    []Leader   `json:"leaders"`
	ReadAccess ReadAccess `json:"read_access"`
	// Producers are sarama and saramapipe, which the verdict is about.
	Producers []Measurement `json:"producers"`
	// Alternatives are the other preferences, the sticky partitioner, and no linger.
	Alternatives []Measurement `json:"alternatives"`
	Interrupted  bool          `json:"interrupted"`

	// [Report.Conclude] fills in the rest.
	Verdict        string         `json:"verdict"`
	Explanation    string         `json:"explanation"`
	Recommendation Recommendation `json:"recommendation,omitzero"`
	Limits         []string       `json:"limits"`
}

// Versions are those of the software that was measured.
type Versions struct {
	Saramapipe string `json:"saramapipe"`
	Sarama     string `json:"sarama"`
	Go         string `json:"go"`
	// Kafka is a guess from the requests that a broker takes.
	Kafka string `json:"kafka"`
}

// Settings are those that all producers share. They hold nothing secret.
type Settings struct {
	Records string `json:"records"`
	// SampleRecords is the number of records after which they repeat, or 0.
	SampleRecords   int     `json:"sample_records"`
	WarmUpSeconds   float64 `json:"warm_up_seconds"`
	DurationSeconds float64 `json:"duration_seconds"`
	KafkaVersion    string  `json:"kafka_version"`
	Acks            string  `json:"acks"`
	Compression     string  `json:"compression"`
	LingerMS        float64 `json:"linger_ms"`
	Idempotent      bool    `json:"idempotent"`
	Security        string  `json:"security"`
	MaxStored       float64 `json:"max_stored"`
	// Unused are the keys of the --config file that had no effect.
	Unused []string `json:"unused_keys,omitempty"`
	Sending
	Tuning
}

// Tuning holds the fields of saramapipe.Config that have a flag. Zero is the default.
type Tuning struct {
	MaxInFlight      int  `json:"max_in_flight,omitempty"`
	Connections      int  `json:"connections,omitempty"`
	MaxBufferedBytes int  `json:"max_buffered_bytes,omitempty"`
	MaxRequestRate   int  `json:"max_request_rate,omitempty"`
	EarlyUploads     bool `json:"early_uploads,omitempty"`
}

// Leader is a broker that leads some of the topic's partitions.
type Leader struct {
	ID          int32   `json:"id"`
	Partitions  int     `json:"partitions"`
	RoundTripMS float64 `json:"round_trip_ms"`
	// ReceiveBuffer is 0 if it may not be read, and -1 if left to the OS.
	ReceiveBuffer int `json:"socket_receive_buffer_bytes,omitempty"`
}

// The names of the producers.
const (
	Sarama     = "sarama"
	Saramapipe = "saramapipe"
)

// Setup tells the producers of a comparison apart.
type Setup struct {
	Name string `json:"name"`
	// Prefer is the name of a saramapipe.Preference in Go, and empty for sarama.
	Prefer string `json:"prefer,omitempty"`
	Sticky bool   `json:"sticky_partitioner"`
	// NoLinger leaves out the linger of the settings.
	NoLinger bool `json:"no_linger,omitempty"`
}

// Label returns a name such as "saramapipe Balanced, sticky".
func (s Setup) Label() string {
	label := s.Name
	if s.Prefer != "" {
		label += " " + s.Prefer
	}
	if s.Sticky {
		label += ", sticky"
	}
	if s.NoLinger {
		label += ", no linger"
	}
	return label
}

// Measurement is how one producer did after the warm-up.
type Measurement struct {
	Setup
	Records int     `json:"records"`
	Failed  int     `json:"failed"`
	Rate    float64 `json:"records_per_second"`
	P50     float64 `json:"p50_ms"`
	P90     float64 `json:"p90_ms"`
	P99     float64 `json:"p99_ms"`
	P999    float64 `json:"p999_ms"`
	Max     float64 `json:"max_ms"`
	Audit   string  `json:"audit,omitempty"`

	FirstResult     float64 `json:"first_result_ms"`
	RequestRate     float64 `json:"requests_per_second"`
	SentBytes       float64 `json:"sent_bytes_per_record"`
	StoredBytes     float64 `json:"stored_bytes_per_record"`
	RecordsPerBatch float64 `json:"records_per_batch"`
	Connections     int     `json:"connections"`
	Throttles       int     `json:"throttles"`

	P50Interval  Interval `json:"p50_ms_interval,omitzero"`
	P99Interval  Interval `json:"p99_ms_interval,omitzero"`
	RateInterval Interval `json:"records_per_second_interval,omitzero"`

	// Limits has, by broker, the limit that held for most of the time.
	Limits map[int32]saramapipe.Limit `json:"-"`

	latencies load.Latencies
}

// NewMeasurement works out the figures of a producer's runs.
func NewMeasurement(setup Setup, runs ...experiment.Outcome) Measurement {
	m := figures(setup, experiment.Join(runs...))
	m.P50Interval, m.P99Interval = percentileInterval(runs, m.latencies, 50), percentileInterval(runs, m.latencies, 99)
	m.RateInterval = rateInterval(runs, m.Records)
	return m
}

func figures(setup Setup, o experiment.Outcome) Measurement {
	m := Measurement{
		Setup: setup, Records: len(o.Latencies), Failed: o.Failed, Rate: o.Rate, latencies: o.Latencies,
		FirstResult:     Milliseconds(o.FirstResult),
		RequestRate:     ratio(float64(o.Wire.Requests), o.Wire.Span.Seconds()),
		SentBytes:       ratio(o.Wire.RequestBytes, o.Wire.Records),
		StoredBytes:     ratio(o.Wire.BatchBytes, o.Wire.Records),
		RecordsPerBatch: ratio(o.Wire.Records, o.Wire.Batches),
		Connections:     o.Wire.Connections,
		Throttles:       o.Wire.Throttles,
	}
	m.P50, m.P90, m.P99, m.P999, m.Max = m.percentile(50), m.percentile(90), m.percentile(99), m.percentile(99.9), m.percentile(100)
	return m
}

// Audited notes how the check of the log ended.
func (m *Measurement) Audited(violations error) {
	m.Audit = "passed"
	if violations != nil {
		m.Audit = "FAILED"
	}
}

// percentile returns milliseconds.
func (m Measurement) percentile(percent float64) float64 {
	return Milliseconds(m.latencies.Percentile(percent))
}

// Milliseconds returns a duration in the unit of reports.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// ratio is 0 where nothing was measured, since JSON has no NaN.
func ratio[T int | float64](a, b T) float64 {
	if b == 0 {
		return 0
	}
	return float64(a) / float64(b)
}

// Conclude draws the verdict, the recommendation and the limits from the
// measurements. faulty says that a run or an audit failed.
func (r *Report) Conclude(faulty bool) {
	r.Verdict, r.Explanation = r.judge(faulty)
	if r.Verdict != incomplete {
		r.Recommendation = r.recommend()
	}
	r.Limits = r.limits()
}

func (r Report) all() []Measurement {
	return slices.Concat(r.Producers, r.Alternatives)
}

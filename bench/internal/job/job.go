// Package job is what the benchmark and its worker processes say to each other.
//
// A worker reads a Job as one line of JSON. It connects, prints the line
// Started as its load begins, and then prints an Outcome as one line of JSON.
package job

import (
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

// Started is the line with which a worker marks the start of its warm-up.
const Started = "started"

// BatchBytes is every client's batch limit. All use acks=all.
const BatchBytes = 1_000_000

// Library names a Kafka client.
type Library string

// The libraries under test.
const (
	Saramapipe Library = "saramapipe"
	Sarama     Library = "sarama"
	OldSarama  Library = "sarama-1.46" // from before sarama kept to one batch in flight for each partition
	FranzGo    Library = "franz-go"
	Librdkafka Library = "librdkafka"
	Java       Library = "java"
)

// InGo reports whether the library is written in Go.
func (l Library) InGo() bool { return l != Librdkafka && l != Java }

// Mode names a value of saramapipe's Config.Prefer. The empty one is Balanced.
type Mode string

// The modes beside the default.
const (
	LowLatency Mode = "low-latency"
	LowCost    Mode = "low-cost"
)

// Content is what records hold, which also decides who partitions them.
type Content string

// The contents. Noise goes to the partitions in turn, and JSON where the
// client's partitioner puts it.
const (
	Noise       Content = ""
	KeyedJSON   Content = "keyed JSON"
	KeylessJSON Content = "JSON without keys"
)

// Codec is a compression codec, by its name in Kafka. The empty one is none.
type Codec string

// The codecs.
const (
	Zstd Codec = "zstd"
	LZ4  Codec = "lz4"
)

// Settings are where a client departs from its library's defaults.
type Settings struct {
	Library      Library
	Linger       *time.Duration
	Idempotent   bool
	OpenRequests int
	Relaxed      bool
	Gapless      bool
	Core         bool // saramapipe's Producer, in place of its AsyncProducer
	Prefer       Mode
	Sticky       bool // partition with saramapipe.NewStickyPartitioner
	// These two are the fields of saramapipe.Config.
	EarlyUploads, DisableReadBack bool
	// Baseline gives the job to the worker of another version of saramapipe.
	Baseline bool `json:"-"`
	// OneTopic puts the partitions of all the row's topics into one.
	OneTopic bool `json:"-"`
}

// Load is what a worker sends.
type Load struct {
	Partitions int32 // of each topic
	// Topics, if set, is the number of topics, which take the records in turn. It is only for sarama and saramapipe.
	Topics  int32
	Size    int // bytes in each value; for JSON, about that many
	Content Content
	Codec   Codec
	// NewMessages has the Go clients allocate a message for each record, around the slot's bytes.
	NewMessages bool
	// BufferBytes, if set, is saramapipe's MaxBufferedBytes.
	BufferBytes int
	// Producers, if set, is the number of clients that share the Rate.
	Producers int
	// Queued, if set, is how many records are kept without a result until the
	// last phase begins. The load ends when they all have one.
	Queued int
	// Outstanding, if set, is the most records that a flood leaves without a result. Java's worker ignores it.
	Outstanding int
	// Rate is the records that fall due each second. At zero they are sent as
	// fast as the client takes them.
	Rate int
	// Callers is the number of goroutines that each wait for one record's result
	// before they send the next. At zero the client's asynchronous API is used.
	Callers int
	// Group, if set, is how many records one caller sends together, before it waits for
	// their results: in a transaction if Transactional, and otherwise by SendMessages or a flush.
	Group         int
	Transactional bool
	// Spread is the time over which a Group's records fall due.
	Spread time.Duration
	// Offset adds a consumer's offset to each transaction, after its records. It is not for librdkafka.
	Offset bool
	// TxnProtocol is the one that the broker offers. An Offset needs it.
	TxnProtocol int16
	// RequestBytes, if set, caps the requests of the clients that would
	// otherwise put a full batch of every partition into one.
	RequestBytes int
	// These three are only for sarama and saramapipe, and the last only for saramapipe.
	ClientID        string
	SocketTimeout   time.Duration // for reads and writes
	DeliveryTimeout time.Duration

	WarmUp time.Duration
	Phases []time.Duration // measured one after another
}

// AllPartitions counts those of all topics.
func (l Load) AllPartitions() int32 { return l.Partitions * max(l.Topics, 1) }

// Markers returns how many offsets the end of each Group takes in the log.
func (l Load) Markers() int {
	if !l.Transactional {
		return 0
	}
	return min(l.Group, int(l.AllPartitions()))
}

// Measured is the length of all phases.
func (l Load) Measured() time.Duration {
	var sum time.Duration
	for _, phase := range l.Phases {
		sum += phase
	}
	return sum
}

// Window returns when the measurement of rates and costs begins, and how long it
// is planned to last: all phases, but only the last for Queued records.
func (l Load) Window() (from, length time.Duration) {
	if length = l.Measured(); l.Queued > 0 {
		length = l.Phases[len(l.Phases)-1]
	}
	return l.WarmUp + l.Measured() - length, length
}

// Floods reports whether records are sent as fast as the client takes them.
func (l Load) Floods() bool { return l.Rate == 0 && l.Callers == 0 && l.Queued == 0 && l.Group == 0 }

// CountsFailures reports whether a failed record is a figure of the run, and not its end.
func (l Load) CountsFailures() bool { return l.Queued > 0 || l.DeliveryTimeout > 0 }

// Records returns one record for each place in the backlog.
func (l Load) Records() []load.Record {
	records := make([]load.Record, l.Backlog())
	noise, events := load.NewValues(l.Size), load.NewEvents()
	for i := range records {
		switch l.Content {
		case Noise:
			records[i].Value = noise.Next()
		case KeyedJSON:
			records[i] = events.Next()
		case KeylessJSON:
			records[i].Value = events.Next().Value
		}
	}
	return records
}

// Backlog is the most records that may be without a result.
func (l Load) Backlog() int {
	switch {
	case l.Callers > 0:
		return l.Callers
	case l.Group > 0:
		return l.Group
	case l.Queued > 0:
		return l.Queued
	case l.Rate > 0:
		return 1<<14 + load.Schedule{Rate: l.Rate}.RecordsIn(l.DeliveryTimeout)
	}
	return 1 << 16
}

// DrainTimeout is how long a worker waits for results once its load has ended. A
// flood's backlog can take a minute to drain, and is not part of the measurement.
func (l Load) DrainTimeout() time.Duration {
	switch {
	case l.Queued > 0: // enough to send everything twice
		return l.Measured() + 10*time.Second
	case l.Rate > 0:
		return 2*time.Second + l.DeliveryTimeout
	}
	return 300 * time.Millisecond
}

// Job is one run of one client.
type Job struct {
	Settings
	Load
	Brokers []string
	Topic   string
	Profile string // a file for a CPU profile of the measured time
	// Given is the load's Records, for a worker that cannot make them.
	Given []load.Record `json:",omitempty"`
}

// TopicNames returns the job's topics.
func (j Job) TopicNames() []string {
	if j.Topics == 0 {
		return []string{j.Topic}
	}
	return NumberedTopics(j.Topic, j.Topics)
}

// NumberedTopics returns the names of a load's Topics.
func NumberedTopics(prefix string, count int32) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint(prefix, "-", i)
	}
	return names
}

// Latency describes the records that fell due in one phase, in milliseconds
// from when each was due.
type Latency struct{ P50, P99, Max float64 }

// NewLatency sums samples up.
func NewLatency(samples load.Latencies) Latency {
	millis := func(percent float64) float64 { return float64(samples.Percentile(percent)) / float64(time.Millisecond) }
	return Latency{P50: millis(50), P99: millis(99), Max: millis(100)}
}

// Outcome is what one run measured.
type Outcome struct {
	Error string `json:",omitempty"`
	// Sent and Acked count the whole run. The log must hold a number between them.
	Sent, Acked int64
	Phases      []Latency `json:",omitempty"`
	// Behind says that some records had no result when DrainTimeout ran out. They
	// count with their age at that time, so the latencies are lower bounds.
	Behind      bool    `json:",omitempty"`
	RecordRate  float64 // acknowledged records a second
	RequestRate float64 // by the client's own count
	CPU         float64 // nanoseconds of the whole process for each record
	Allocations float64 // on Go's heap, for each record
	// Throttles counts the responses of the whole run that had a throttle time.
	// Only sarama and saramapipe report it.
	Throttles int64 `json:",omitempty"`

	// These are for a load that counts failures.
	Failed       int64   `json:",omitempty"` // over the whole run
	FirstFailure string  `json:",omitempty"`
	Unknown      float64 `json:",omitempty"` // the share of results that left open whether the record is written
	// WrittenBefore is the bytes that the client had sent when its last Queued records began to drain.
	WrittenBefore int64 `json:",omitempty"`

	Cost
}

// Cost is the part of an Outcome that is measured outside the worker. A figure
// is zero where it was not measured.
type Cost struct {
	StoredBytes float64 `json:",omitempty"` // of one replica's log, for each record
	BrokerCPU   float64 `json:",omitempty"` // nanoseconds of all brokers for each record
	// LinkShare is the part of a limited link's bandwidth that acknowledged values took.
	LinkShare float64 `json:",omitempty"`
	// SentRatio is the bytes of Produce requests after WrittenBefore, over those of the Queued values.
	SentRatio float64 `json:",omitempty"`
}

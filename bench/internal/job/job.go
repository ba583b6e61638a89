// Package job is what the benchmark and its worker processes say to each other.
//
// A worker reads a Job as one line of JSON. It connects, prints the line
// Started as its load begins, and then prints an Outcome as one line of JSON.
package job

import "time"

// Started is the line with which a worker marks the start of its warm-up.
const Started = "started"

// BatchBytes is every client's batch limit. All use acks=all and no compression.
const BatchBytes = 1_000_000

// Library names a Kafka client.
type Library string

// The libraries under test.
const (
	Saramapipe Library = "saramapipe"
	Sarama     Library = "sarama"
	FranzGo    Library = "franz-go"
	Librdkafka Library = "librdkafka"
	Java       Library = "java"
)

// InGo reports whether the library is written in Go.
func (l Library) InGo() bool { return l != Librdkafka && l != Java }

// Settings are where a client departs from its library's defaults.
type Settings struct {
	Library      Library
	Linger       *time.Duration
	Idempotent   bool
	OpenRequests int
	Relaxed      bool
	Core         bool // saramapipe's Producer, in place of its AsyncProducer
	// Baseline gives the job to the worker of another version of saramapipe.
	Baseline bool `json:"-"`
}

// Load is what a worker sends. Records go to the partitions in turn.
type Load struct {
	Partitions int32
	Size       int // bytes in each value
	// Rate is the records that fall due each second. At zero they are sent as
	// fast as the client takes them.
	Rate int
	// Callers is the number of goroutines that each wait for one record's result
	// before they send the next. At zero the client's asynchronous API is used.
	Callers int
	// RequestBytes, if set, caps the requests of the clients that would
	// otherwise put a full batch of every partition into one.
	RequestBytes int
	WarmUp       time.Duration
	Phases       []time.Duration // measured one after another
}

// Measured is the length of all phases.
func (l Load) Measured() time.Duration {
	var sum time.Duration
	for _, phase := range l.Phases {
		sum += phase
	}
	return sum
}

// Backlog is the most records that may be without a result.
func (l Load) Backlog() int {
	switch {
	case l.Callers > 0:
		return l.Callers
	case l.Rate > 0:
		return 1 << 14
	}
	return 1 << 16
}

// DrainTimeout is how long a worker waits for results once its load has ended. A
// flood's backlog can take a minute to drain, and is not part of the measurement.
func (l Load) DrainTimeout() time.Duration {
	if l.Rate > 0 {
		return 2 * time.Second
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
}

// Latency describes the records that fell due in one phase, in milliseconds
// from when each was due.
type Latency struct{ P50, P99, Max float64 }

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
}

// Package plan says what the benchmark measures, and what it hopes to find.
package plan

import (
	"regexp"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/faultnet"
)

// Broker is what a row's records go to.
type Broker int

// The brokers. All but the sink are Apache Kafka.
const (
	OneNode      Broker = iota
	TunedBuffers        // one node, whose socket buffers are left to the OS
	ThreeNodes
	Sink
)

// Path is what lies between a client and the broker.
type Path int

// The paths.
const (
	Proxied Path = iota
	Direct
	Packets
)

// Client is a library with its settings.
type Client struct {
	Name string
	job.Settings
}

// KeepsOrder reports whether a retry leaves the client's partitions in order.
func (c Client) KeepsOrder() bool {
	return !c.Relaxed && (c.Library != job.Librdkafka || c.Idempotent)
}

// Phase is a stretch of a run. The warm-up has the first one's conditions.
type Phase struct {
	Name   string
	Length time.Duration
	faultnet.Conditions
}

// Row is one workload, on which clients are compared.
type Row struct {
	Name, Title string
	Broker      Broker
	Path        Path
	Load        job.Load // without its phases
	Phases      []Phase
	// ScaleUpTime is added to our warm-up, where it opens connections one by one.
	ScaleUpTime time.Duration
	Clients     []Client
	Runs        int
	Targets     []Target
	Optional    bool   // run only when asked for
	Caption     string // in the chart, which leaves out rows without one
}

// RoundTrip is that of the first phase.
func (r Row) RoundTrip() time.Duration { return r.Phases[0].RoundTrip }

// LoadFor returns what the client is to send.
func (r Row) LoadFor(c Client) job.Load {
	load := r.Load
	for _, phase := range r.Phases {
		load.Phases = append(load.Phases, phase.Length)
	}
	if c.Library == job.Saramapipe {
		load.WarmUp += r.ScaleUpTime
		load.RequestBytes = 0
	}
	return load
}

// Turns returns the order of all runs, as indexes of Clients. Each round starts
// further along, so that drift favours none.
func (r Row) Turns() []int {
	var turns []int
	for round := range r.Runs {
		for turn := range r.Clients {
			turns = append(turns, (turn+round*len(r.Clients)/r.Runs)%len(r.Clients))
		}
	}
	return turns
}

// Estimate is about how long the row takes, once its broker runs.
func (r Row) Estimate() time.Duration {
	overhead := 100*time.Millisecond + 8*r.RoundTrip() // connecting, priming and the last results
	if r.Load.Rate == 0 && r.Load.Callers == 0 && r.Broker != Sink {
		overhead += r.Load.DrainTimeout() + 400*time.Millisecond // a new topic
	}
	if r.Load.RequestBytes > 0 {
		overhead += 700 * time.Millisecond // the waits for a burst
	}
	var sum time.Duration
	for _, client := range r.Clients {
		load := r.LoadFor(client)
		sum += time.Duration(r.Runs) * (overhead + load.WarmUp + load.Measured())
	}
	return sum + 8*r.RoundTrip()
}

// Selection narrows and shortens the plan. Its zero value is the full run.
type Selection struct {
	Rows, Clients  *regexp.Regexp
	Runs           int
	Length, WarmUp time.Duration // Length is that of each phase
	// Baseline, if set, names another version, which runs beside each client of ours.
	Baseline string
}

// Apply returns the chosen rows.
func (s Selection) Apply(all []Row) []Row {
	var chosen []Row
	for _, row := range all {
		if s.Rows == nil && row.Optional || s.Rows != nil && !s.Rows.MatchString(row.Name) {
			continue
		}
		row.Clients = slices.DeleteFunc(slices.Clone(row.Clients), func(c Client) bool {
			return s.Clients != nil && !s.Clients.MatchString(c.Name)
		})
		if s.Baseline != "" {
			row.Clients = withBaseline(row.Clients, s.Baseline)
		}
		if s.Runs > 0 {
			row.Runs = s.Runs
		}
		if s.WarmUp > 0 {
			row.Load.WarmUp, row.ScaleUpTime = s.WarmUp, 0
		}
		if s.Length > 0 {
			row.Phases = slices.Clone(row.Phases)
			for i := range row.Phases {
				row.Phases[i].Length = s.Length
			}
		}
		if len(row.Clients) > 0 {
			chosen = append(chosen, row)
		}
	}
	return chosen
}

func withBaseline(clients []Client, name string) []Client {
	var all []Client
	for _, client := range clients {
		all = append(all, client)
		if client.Library == job.Saramapipe {
			client.Name, client.Baseline = client.Name+"@"+name, true
			all = append(all, client)
		}
	}
	return all
}

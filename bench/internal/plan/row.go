// Package plan says what the benchmark measures, and what it hopes to find.
package plan

import (
	"regexp"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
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
	return !c.Relaxed && c.Library != job.OldSarama && (c.Library != job.Librdkafka || c.Idempotent)
}

// VersionMark is in the name of a baseline, before its version.
const VersionMark = "@"

// at returns the client as it is in another version.
func (c Client) at(version string) Client {
	c.Name, c.Baseline = c.Name+VersionMark+version, true
	return c
}

// in returns the client in another mode.
func (c Client) in(mode job.Mode) Client {
	c.Name, c.Prefer = c.Name+"-"+string(mode), mode
	return c
}

// Phase is a stretch of a run. The warm-up has the first one's conditions.
type Phase struct {
	Name   string
	Length time.Duration
	faultnet.Conditions
}

// Quota is a limit that the broker sets on each client, by its name in Kafka.
type Quota struct {
	Key   string
	Value float64
}

// Row is one workload, on which clients are compared.
type Row struct {
	Name, Title string
	Broker      Broker
	SinkNodes   int // the Sink's brokers, if more than one
	// TxnProtocol, if set, is the protocol of transactions that the broker offers: 1 or 2.
	TxnProtocol int16
	Path        Path
	Loss        float64  // the share of packets that the packet link drops, in each direction
	Load        job.Load // without its phases
	Phases      []Phase
	// Backlog queues as many records as the link carries in the last phase.
	Backlog bool
	Quota   Quota
	Clients []Client
	Runs    int
	// Once are the clients that run only once, since no verdict is close to their figures.
	Once []Client
	// AtOnce, if set, is how many runs share a turn, and has all clients that run once share another.
	// It is for rows in which the clients mostly wait, and so leave the machine idle.
	AtOnce   int
	Targets  []Target
	Optional bool   // run only when asked for
	Caption  string // in the chart, which leaves out rows without one
}

// RoundTrip is that of the first phase.
func (r Row) RoundTrip() time.Duration { return r.Phases[0].RoundTrip }

// Least returns what the link's own delays make of the records of the first phase.
// It is nil unless they are paced, and the link varies.
func (r Row) Least() *job.Latency {
	phase := r.Phases[0]
	if r.Load.Rate == 0 || !phase.Varies() {
		return nil
	}
	stream := load.Stream{Rate: r.Load.Rate, WarmUp: r.Load.WarmUp, Duration: phase.Length}
	return new(job.NewLatency(stream.Through(phase.Least)))
}

// LastPhase returns the phase in which a run ends.
func (r Row) LastPhase() Phase { return r.Phases[len(r.Phases)-1] }

// Baseline returns the client that is another version of ours, if the row has one.
func (r Row) Baseline() (Client, bool) {
	if i := slices.IndexFunc(r.Clients, func(c Client) bool { return c.Baseline }); i >= 0 {
		return r.Clients[i], true
	}
	return Client{}, false
}

// RunsOf returns how often the client runs.
func (r Row) RunsOf(c Client) int {
	if slices.Contains(r.Once, c) {
		return 1
	}
	return r.Runs
}

// LoadFor returns what the client is to send.
func (r Row) LoadFor(c Client) job.Load {
	load := r.Load
	for _, phase := range r.Phases {
		load.Phases = append(load.Phases, phase.Length)
	}
	if last := r.LastPhase(); r.Backlog {
		load.Queued = max(int(last.Length.Seconds()*float64(last.Bandwidth))/load.Size, 1)
	}
	if c.OneTopic {
		load.Partitions, load.Topics = load.AllPartitions(), 0
	}
	if c.Library == job.Saramapipe {
		load.RequestBytes = 0
	}
	return load
}

// Turns returns the order of all runs, as indexes of Clients. The runs of one turn are simultaneous.
// Each round starts further along, so that drift favours none. A single run is in the middle round.
func (r Row) Turns() [][]int {
	var order, single []int
	for round := range r.Runs {
		for turn := range r.Clients {
			next := (turn + round*len(r.Clients)/r.Runs) % len(r.Clients)
			switch once := r.RunsOf(r.Clients[next]) == 1; {
			case once && round != r.Runs/2:
			case once && r.AtOnce > 0:
				single = append(single, next)
			default:
				order = append(order, next)
			}
		}
	}
	turns := slices.Collect(slices.Chunk(order, max(r.AtOnce, 1)))
	if len(single) > 0 {
		turns = slices.Insert(turns, len(turns)/2, single)
	}
	return turns
}

func (r Row) floodsKafka() bool { return r.Broker != Sink && !r.Backlog && r.Load.Floods() }

// Unmeasured returns the clients that run once before the turns. Kafka takes several runs to reach its
// pace under a flood, which would count against whoever goes first. Rows that share turns do not load it.
func (r Row) Unmeasured() []Client {
	if !r.floodsKafka() || r.AtOnce > 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Clients), func(c Client) bool { return slices.Contains(r.Once, c) })
}

// Estimate is about how long the row takes, once its broker runs.
func (r Row) Estimate() time.Duration {
	overhead := 100*time.Millisecond + 8*r.RoundTrip() + r.Load.DeliveryTimeout // connecting, priming and the last results
	if r.floodsKafka() {
		overhead += r.Load.DrainTimeout() + 400*time.Millisecond // a new topic
	}
	if r.Load.Transactional {
		overhead += 15*r.RoundTrip() + 400*time.Millisecond // the first transaction, the last of each stretch, and a new topic
	}
	if r.Load.RequestBytes > 0 {
		overhead += 700 * time.Millisecond // the waits for a wave of results
	}
	load := r.LoadFor(r.Clients[0])
	return time.Duration(len(r.Unmeasured())+len(r.Turns()))*(overhead+load.WarmUp+load.Measured()) + 8*r.RoundTrip()
}

// Selection narrows and shortens the plan. Its zero value is the full run.
type Selection struct {
	Rows, Clients  *regexp.Regexp
	Runs           int
	Length, WarmUp time.Duration // Length is that of each phase
	// Baseline, if set, names another version, which runs in every row, in place of the Release.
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
			row.Runs, row.Once, row.AtOnce = s.Runs, nil, 0
		}
		if s.WarmUp > 0 {
			row.Load.WarmUp = s.WarmUp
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

// withBaseline puts the other version after the first client of ours.
func withBaseline(clients []Client, version string) []Client {
	clients = slices.DeleteFunc(clients, func(c Client) bool { return c.Baseline })
	if i := slices.IndexFunc(clients, func(c Client) bool { return c.Library == job.Saramapipe }); i >= 0 {
		return slices.Insert(clients, i+1, clients[i].at(version))
	}
	return clients
}

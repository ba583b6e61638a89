package plan

import (
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/faultnet"
)

const ms = time.Millisecond

// The clients that need no tuning to a link.
var (
	Ours       = Client{"saramapipe", job.Settings{Library: job.Saramapipe}}
	Sarama     = Client{"sarama", job.Settings{Library: job.Sarama}}
	FranzEager = Client{"franz-go-no-linger", job.Settings{Library: job.FranzGo, Linger: new(time.Duration)}}
	Java       = Client{"java", job.Settings{Library: job.Java}}

	oursCore             = Client{"saramapipe-core", job.Settings{Library: job.Saramapipe, Core: true}}
	oursRelaxed          = Client{"saramapipe-relaxed", job.Settings{Library: job.Saramapipe, Relaxed: true}}
	saramaIdempotent     = Client{"sarama-idempotent", job.Settings{Library: job.Sarama, Idempotent: true, OpenRequests: 1}}
	franz                = Client{"franz-go", job.Settings{Library: job.FranzGo}}
	librdkafka           = Client{"librdkafka", job.Settings{Library: job.Librdkafka}}
	librdkafkaIdempotent = Client{"librdkafka-idempotent", job.Settings{Library: job.Librdkafka, Idempotent: true}}
)

var (
	anyPeer    = []job.Library{job.Sarama, job.FranzGo, job.Librdkafka, job.Java}
	onlySarama = []job.Library{job.Sarama}
)

// franzTuned spreads its five requests over the round trip.
func franzTuned(roundTrip time.Duration) Client {
	return Client{"franz-go-linger-rtt/5", job.Settings{Library: job.FranzGo, Linger: new(roundTrip / 5)}}
}

func everyClient(roundTrip time.Duration) []Client {
	clients := []Client{Ours, Sarama, saramaIdempotent, franz, FranzEager}
	if roundTrip > 0 {
		clients = append(clients, franzTuned(roundTrip))
	}
	return append(clients, librdkafka, Java)
}

// Rows returns every row, with those of one broker together.
func Rows() []Row {
	var rows []Row
	for _, roundTrip := range []time.Duration{20 * ms, 70 * ms, 150 * ms} {
		rows = append(rows, latency(roundTrip, 1), latency(roundTrip, 12))
	}
	return append(rows,
		tunedSarama(),
		optional(slowBroker(1)), slowBroker(12), optional(loopback(1)), loopback(12),
		jump(), jitter(), narrow(), callers(), bulkProxied(),
		bulkPackets("packets-12p", "12 partitions, default broker buffers", OneNode, 12, Ours, 6),
		bulkPackets("packets-1p-relaxed", "1 partition, Relaxed, default broker buffers", OneNode, 1, oursRelaxed, 8),
		bulkPackets("packets-12p-tuned", "12 partitions, broker buffers at -1", TunedBuffers, 12, Ours, 3.5),
		replicated(20*ms), replicated(70*ms),
		cpuCore(12), cpuCore(1000), cpuAsync(12), cpuAsync(1000),
	)
}

func optional(row Row) Row {
	row.Optional = true
	return row
}

func partitionsText(partitions int32) string {
	if partitions == 1 {
		return "1 partition"
	}
	return fmt.Sprint(partitions, " partitions")
}

func steady(length, roundTrip time.Duration) []Phase {
	return []Phase{{Length: length, Conditions: faultnet.Conditions{RoundTrip: roundTrip}}}
}

// paced is the load of every latency row.
func paced(name, setting string, roundTrip time.Duration, partitions int32, targets ...Target) Row {
	return Row{
		Name:    name,
		Title:   fmt.Sprintf("5,000 records/s of 200 B, %s, %s", setting, partitionsText(partitions)),
		Load:    job.Load{Partitions: partitions, Size: 200, Rate: 5000, WarmUp: 500*ms + 5*roundTrip},
		Phases:  steady(2*time.Second, roundTrip),
		Clients: everyClient(roundTrip),
		Runs:    3,
		Targets: targets,
	}
}

func latency(roundTrip time.Duration, partitions int32) Row {
	millis := roundTrip.Milliseconds()
	row := paced(fmt.Sprintf("latency-%dms-%dp", millis, partitions), fmt.Sprint(millis, " ms"), roundTrip, partitions,
		Target{Figure: P99, Limit: 1.1*float64(millis) + 4, Text: "p99 at most 1.1 round trips + 4 ms"},
		Target{Figure: P99, Limit: 1, Strict: true, Rivals: anyPeer, Text: "p99 below every peer's"})
	if partitions == 12 {
		row.Caption = fmt.Sprintf("%d ms round trip (dashed), 12 partitions", millis)
	}
	return row
}

// tunedSarama tries what could shorten sarama's wait: more open requests, and a
// flush interval that spreads them over the round trip.
func tunedSarama() Row {
	row := paced("sarama-settings", "70 ms, against sarama's settings", 70*ms, 12,
		Target{Figure: P99, Limit: 1.25 * 70, Text: "p99 at most 1.25 round trips"},
		Target{Figure: P99, Limit: 0.65, Rivals: onlySarama, Text: "p99 at most 0.65 of sarama's best"})
	row.Clients = []Client{Ours, Sarama, saramaIdempotent}
	for _, s := range []struct {
		open  int
		flush time.Duration
	}{{5, ms}, {5, 5 * ms}, {5, 14 * ms}, {32, 0}, {32, ms}, {32, 5 * ms}} {
		row.Clients = append(row.Clients, Client{
			fmt.Sprintf("sarama-%d-open-flush-%v", s.open, s.flush),
			job.Settings{Library: job.Sarama, OpenRequests: s.open, Linger: &s.flush},
		})
	}
	return optional(row)
}

func slowBroker(partitions int32) Row {
	row := paced(fmt.Sprintf("slow-broker-%dp", partitions), "1 ms, broker taking 8 ms per request", ms, partitions,
		Target{Figure: P99, Limit: 0.6, Rivals: anyPeer, Text: "p99 at most 0.6 of the best peer's"})
	row.Phases[0].Service = 8 * ms
	row.ScaleUpTime = 4 * time.Second
	row.Clients = append(row.Clients, librdkafkaIdempotent) // by default it queues requests without limit
	return row
}

func loopback(partitions int32) Row {
	row := paced(fmt.Sprintf("loopback-%dp", partitions), "plain loopback", 0, partitions,
		Target{Figure: P99, Limit: 1.1, Rivals: onlySarama, Text: "p99 at most 1.1 of sarama's"})
	row.Path = Direct
	return row
}

func replicated(roundTrip time.Duration) Row {
	millis := roundTrip.Milliseconds()
	row := paced(fmt.Sprintf("replicated-%dms", millis), fmt.Sprint(millis, " ms, three nodes, replication 3"), roundTrip, 12,
		Target{Figure: P50, Limit: 1, Strict: true, Rivals: anyPeer, Text: "p50 below every peer's"},
		Target{Figure: P99, Limit: 1.1, Rivals: anyPeer, Text: "p99 at most 1.1 of the best peer's"})
	row.Broker, row.Runs = ThreeNodes, 5
	return row
}

// adapting shows what a client that is tuned to the first phase makes of the rest.
func adapting(name, setting string, phases ...Phase) Row {
	row := paced(name, setting, phases[0].RoundTrip, 12)
	row.Phases = phases
	row.Clients = []Client{Ours, Sarama, franzTuned(phases[0].RoundTrip)}
	return row
}

func jump() Row {
	near, far := faultnet.Conditions{RoundTrip: 10 * ms}, faultnet.Conditions{RoundTrip: 100 * ms}
	return adapting("adapt-jump", "a round trip that jumps",
		Phase{"10 ms", 500 * ms, near},
		Phase{"just after the jump to 100 ms", time.Second, far}, Phase{"later at 100 ms", 1500 * ms, far},
		Phase{"just after the return to 10 ms", time.Second, near}, Phase{"later at 10 ms", time.Second, near})
}

func jitter() Row {
	return adapting("adapt-jitter", "a round trip that jitters",
		Phase{"50 ms", 500 * ms, faultnet.Conditions{RoundTrip: 50 * ms}},
		Phase{"50 ± 15 ms", 2 * time.Second, faultnet.Conditions{RoundTrip: 50 * ms, Jitter: 15 * ms}})
}

// narrow leaves room for the records, but not for the overhead of many small requests.
func narrow() Row {
	limited := faultnet.Conditions{RoundTrip: 20 * ms, Bandwidth: 10_000_000 / 8}
	return adapting("adapt-bandwidth", "20 ms, a bandwidth limit",
		Phase{"no limit", 500 * ms, faultnet.Conditions{RoundTrip: 20 * ms}},
		Phase{"just after the drop to 10 Mbit/s", time.Second, limited}, Phase{"later at 10 Mbit/s", 1500 * ms, limited})
}

func callers() Row {
	return Row{
		Name:    "sync-64",
		Title:   "64 goroutines in `SendMessage`, 200 B, 20 ms, 12 partitions",
		Load:    job.Load{Partitions: 12, Size: 200, Callers: 64, WarmUp: 600 * ms},
		Phases:  steady(2*time.Second, 20*ms),
		Clients: []Client{Ours, Sarama, saramaIdempotent, FranzEager},
		Runs:    3,
		Targets: []Target{
			{Figure: RecordRate, Limit: 1.8, Rivals: onlySarama, Text: "1.8 times sarama's rate"},
			{Figure: RecordRate, Limit: 0.9 * 64 / 0.020, Text: "90% of 64 records per round trip"},
		},
	}
}

// bulk leaves out the settings of linger, which full batches do not wait for.
func bulk(name, setting string, partitions int32, ours Client, timesBest float64) Row {
	return Row{
		Name:    name,
		Title:   "Bulk, 1 KB, 70 ms " + setting,
		Load:    job.Load{Partitions: partitions, Size: 1000, WarmUp: 1500 * ms},
		Phases:  steady(2*time.Second, 70*ms),
		Clients: []Client{ours, Sarama, franz, librdkafka, Java},
		Runs:    3,
		Targets: []Target{{Figure: RecordRate, Limit: timesBest, Rivals: anyPeer, Text: fmt.Sprint(timesBest, " times the best peer's rate")}},
	}
}

func bulkProxied() Row {
	row := bulk("bulk-1p", "through the proxy, 1 partition, Strict", 1, Ours, 3)
	row.Caption = "Proxy, 1 partition"
	row.Clients = append(row.Clients, saramaIdempotent, librdkafkaIdempotent)
	row.Targets = append(row.Targets, Target{Figure: RecordRate, Limit: 12, Rivals: onlySarama, Text: "12 times sarama's rate"})
	return row
}

func bulkPackets(name, setting string, broker Broker, partitions int32, ours Client, timesBest float64) Row {
	row := bulk(name, "packet link, "+setting, partitions, ours, timesBest)
	row.Broker, row.Path, row.ScaleUpTime = broker, Packets, 5*time.Second
	if ours.KeepsOrder() {
		row.Caption = "Packet link, " + setting
	}
	if broker == OneNode {
		// At 1.5 MB/s, one request with a full batch of each partition would outlast the run.
		row.Load.RequestBytes = 1 << 20
		row.Phases[0].Length = 3 * time.Second
	}
	return row
}

func cpu(name, api string, partitions int32, clients []Client, targets ...Target) Row {
	return Row{
		Name:   fmt.Sprintf("%s-%dp", name, partitions),
		Title:  fmt.Sprintf("100 B, no delay, a broker that discards, %s, %s", partitionsText(partitions), api),
		Broker: Sink, Path: Direct,
		Load:    job.Load{Partitions: partitions, Size: 100, WarmUp: 500 * ms},
		Phases:  steady(1500*ms, 0),
		Clients: clients,
		Runs:    3,
		Targets: targets,
	}
}

func cpuCore(partitions int32) Row {
	clients := []Client{oursCore, franz, FranzEager}
	if partitions == 12 { // Java would reserve a full batch for each of a thousand
		clients = append(clients, librdkafka, Java)
	}
	return cpu("cpu-core", "core `Producer`", partitions, clients,
		Target{Figure: CPU, Limit: 0.8, Rivals: []job.Library{job.FranzGo}, Text: "CPU per record at most 0.8 of franz-go's"},
		Target{Figure: Allocations, Limit: 0.05, Text: "no allocation per record (at most 0.05, for batches and requests)"})
}

func cpuAsync(partitions int32) Row {
	return cpu("cpu-async", "`AsyncProducer`", partitions, []Client{Ours, Sarama},
		Target{Figure: RecordRate, Limit: 3, Rivals: onlySarama, Text: "3 times sarama's rate"})
}

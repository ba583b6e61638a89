package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

const ms = time.Millisecond

// Release is the revision that we must not fall behind.
const Release = "8051b93"

// The clients that need no tuning to a link.
var (
	Ours           = Client{"saramapipe", job.Settings{Library: job.Saramapipe}}
	OursNotReading = Client{"saramapipe-no-read", job.Settings{Library: job.Saramapipe, DisableReadBack: true}}
	Sarama         = Client{"sarama", job.Settings{Library: job.Sarama}}
	FranzEager     = Client{"franz-go-no-linger", job.Settings{Library: job.FranzGo, Linger: new(time.Duration)}}
	Java           = Client{"java", job.Settings{Library: job.Java}}

	oursCore             = Client{"saramapipe-core", job.Settings{Library: job.Saramapipe, Core: true}}
	oursSticky           = Client{"saramapipe-sticky", job.Settings{Library: job.Saramapipe, Sticky: true}}
	oursLowLatency       = Ours.in(job.LowLatency)
	oursLowCost          = Ours.in(job.LowCost)
	oursRelaxed          = Client{"saramapipe-relaxed", job.Settings{Library: job.Saramapipe, Relaxed: true}}
	oursUploading        = Client{"saramapipe-uploads", job.Settings{Library: job.Saramapipe, EarlyUploads: true}}
	saramaIdempotent     = Client{"sarama-idempotent", job.Settings{Library: job.Sarama, Idempotent: true, OpenRequests: 1}}
	franz                = Client{"franz-go", job.Settings{Library: job.FranzGo}}
	librdkafka           = Client{"librdkafka", job.Settings{Library: job.Librdkafka}}
	librdkafkaIdempotent = Client{"librdkafka-idempotent", job.Settings{Library: job.Librdkafka, Idempotent: true}}
)

var (
	anyPeer      = []job.Library{job.Sarama, job.FranzGo, job.Librdkafka, job.Java}
	orderedPeers = []job.Library{job.Sarama, job.FranzGo, job.Java} // by default
	onlySarama   = []job.Library{job.Sarama}
	onlyFranz    = []job.Library{job.FranzGo}
)

// franzTuned spreads its five requests over the round trip.
func franzTuned(roundTrip time.Duration) Client {
	return Client{"franz-go-linger-rtt/5", job.Settings{Library: job.FranzGo, Linger: new(roundTrip / 5)}}
}

// Rows returns every row, with those of one broker together.
func Rows() []Row {
	var rows []Row
	for _, roundTrip := range []time.Duration{20 * ms, 70 * ms, 150 * ms} {
		rows = append(rows, latency(roundTrip, 1), latency(roundTrip, 12))
	}
	rows = append(rows, linkRows()...)
	return withOldSarama(append(rows,
		noReadLatency(1), noReadLatency(12),
		keyedJSON(job.Zstd), keyedJSON(job.LZ4), stickyJSON(job.Zstd), stickyJSON(job.LZ4),
		fleet(), requestQuota(), byteQuota(), narrowBacklog(), narrowDrop(), narrowOverload(),
		tunedSarama(), optional(slowBroker(1)), slowBroker(12), optional(jump()), optional(narrow()),
		optional(loopback(1)), loopback(12), callers(), transactions(1), exactlyOnce(1), transactions(2), exactlyOnce(2),
		outboxInTransaction(0), outboxInTransaction(20*ms), outbox(0), outbox(20*ms), gaplessLatency(),
		bulkProxied(), noReadBulk(),
		bulkPackets("packets-12p", "12 partitions, default broker buffers", OneNode, 12, Ours, 8),
		pastTheWindow(),
		bulkPackets("packets-1p-relaxed", "1 partition, Relaxed, default broker buffers", OneNode, 1, oursRelaxed, 8),
		bulkPackets("packets-12p-tuned", "12 partitions, broker buffers at -1", TunedBuffers, 12, Ours, 3.5),
		replicated(20*ms), replicated(70*ms),
		cpuCore(12), cpuCore(1000), cpuAsync(12, 4), cpuAsync(1000, 3),
		newMessagesCore(), newMessagesAsync(), sendMessages(), blockedSenders(), optional(gaplessCPU()),
		width(1000, 1, 3), width(200, 6, 3), width(50, 100, 100),
	))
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

func steady(roundTrip time.Duration) []Phase {
	return []Phase{{Length: 1500 * ms, Conditions: faultnet.Conditions{RoundTrip: roundTrip}}}
}

// paced is the load of every latency row.
func paced(name, setting string, roundTrip time.Duration, partitions int32, targets ...Target) Row {
	return Row{
		Name:    name,
		Title:   fmt.Sprintf("5,000 records/s of 200 B, %s, %s", setting, partitionsText(partitions)),
		Load:    job.Load{Partitions: partitions, Size: 200, Rate: 5000, WarmUp: 500*ms + 5*roundTrip},
		Phases:  steady(roundTrip),
		Clients: []Client{Ours, Sarama, franz, Java},
		Runs:    3,
		Targets: targets,
	}
}

// nearRoundTrip bounds the p99 by 1.1 round trips and a few milliseconds.
func nearRoundTrip(roundTrip time.Duration, extraMillis float64) Target {
	return Target{
		Figure: P99, Limit: 1.1*float64(roundTrip.Milliseconds()) + extraMillis,
		Text: fmt.Sprintf("p99 at most 1.1 round trips + %v ms", extraMillis),
	}
}

// ofSarama bounds a figure by a multiple of sarama's.
func ofSarama(figure Figure, limit float64) Target {
	return Target{Figure: figure, Limit: limit, Rivals: onlySarama, Text: fmt.Sprintf("%s at most %v times sarama's", figure, limit)}
}

// of makes the target one for another client than the row's first.
func (t Target) of(client Client) Target {
	t.Client, t.Text = client, client.Name+": "+t.Text
	return t
}

func withinNoise(figure Figure) Target {
	return Target{Figure: figure, WithinNoise: true, Text: fmt.Sprintf("%s at most %v%% worse than the baseline's", figure, 100*Noise)}
}

// noWorse holds the row's first client to the Release, also in the given modes.
func noWorse(row Row, figure Figure, modes ...job.Mode) Row {
	target, ours := withinNoise(figure), row.Clients[0]
	added := []Client{ours.at(Release)}
	row.Targets = append(row.Targets, target)
	for _, mode := range modes {
		added = append(added, ours.in(mode))
		row.Targets = append(row.Targets, target.of(ours.in(mode)))
	}
	row.Clients = slices.Insert(row.Clients, 1, added...)
	return row
}

func latency(roundTrip time.Duration, partitions int32) Row {
	millis := roundTrip.Milliseconds()
	row := paced(fmt.Sprintf("latency-%dms-%dp", millis, partitions), fmt.Sprint(millis, " ms"), roundTrip, partitions,
		nearRoundTrip(roundTrip, 6),
		Target{Figure: P99, Limit: 1, Strict: true, Rivals: orderedPeers, Text: "p99 below that of every peer that keeps order"},
		Target{Figure: RequestRate, Limit: 250, Text: "at most 250 requests/s"})
	switch {
	case roundTrip == 70*ms && partitions == 12:
		row.Clients, row.Once = []Client{Ours, oursLowLatency, Sarama, franz, Java}, []Client{Java} // The README shows sarama.
		row.Runs = 9                                                                                // It is the headline, and a busy spell of the machine can last for three.
		row.Targets = append(row.Targets,
			Target{Figure: BrokerCPU, Limit: 1.25, Rivals: onlyFranz, Text: "broker CPU per record at most 1.25 times that under franz-go"},
			nearRoundTrip(roundTrip, 4).of(oursLowLatency))
	case roundTrip > 20*ms:
		row.Once = []Client{Sarama, franz, Java}
	default: // Java's linger of 5 ms comes close
		row.Once = []Client{Sarama, franz}
	}
	return noWorse(row, P99)
}

// noReadLatency is a producer that may not read, and so keeps to five batches a partition.
func noReadLatency(partitions int32) Row {
	row := paced(fmt.Sprintf("no-read-70ms-%dp", partitions), "70 ms, `DisableReadBack`", 70*ms, partitions,
		ofSarama(P99, 0.65),
		Target{Figure: P99, Limit: 0.9, Rivals: onlyFranz, Text: "p99 at most 0.9 times franz-go's"})
	row.Clients = []Client{OursNotReading, Sarama, franz}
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
	row := paced(fmt.Sprintf("slow-broker-%dp", partitions), "1 ms, broker taking 8 ms per request", ms, partitions)
	row.Phases[0].Service = 8 * ms
	row.Load.WarmUp = 4 * time.Second                       // more connections are tried in steps
	row.Clients = append(row.Clients, librdkafkaIdempotent) // by default it queues requests without limit
	row.Once = slices.Clone(row.Clients[1:])
	return noWorse(row, P99)
}

func loopback(partitions int32) Row {
	row := paced(fmt.Sprintf("loopback-%dp", partitions), "plain loopback", 0, partitions, ofSarama(P99, 1.1))
	row.Path, row.Clients = Direct, []Client{Ours, Sarama}
	return noWorse(row, P99)
}

func replicated(roundTrip time.Duration) Row {
	millis := roundTrip.Milliseconds()
	row := paced(fmt.Sprintf("replicated-%dms", millis), fmt.Sprint(millis, " ms, three nodes, replication 3"), roundTrip, 12,
		Target{Figure: P50, Limit: 1.05, Rivals: anyPeer, Text: "p50 at most 1.05 times the best peer's"},
		Target{Figure: P99, Limit: 1.05, Rivals: anyPeer, Text: "p99 at most 1.05 times the best peer's"})
	row.Broker, row.Runs = ThreeNodes, 5
	row.Clients, row.Once = append(row.Clients, librdkafka), []Client{Sarama, librdkafka}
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

// narrow leaves room for the records, but not for the overhead of many small requests.
func narrow() Row {
	limited := faultnet.Conditions{RoundTrip: 20 * ms, Bandwidth: 10_000_000 / 8}
	return adapting("adapt-bandwidth", "20 ms, a bandwidth limit",
		Phase{"no limit", 500 * ms, faultnet.Conditions{RoundTrip: 20 * ms}},
		Phase{"just after the drop to 10 Mbit/s", time.Second, limited}, Phase{"later at 10 Mbit/s", 1500 * ms, limited})
}

func callers() Row {
	return noWorse(Row{
		Name:    "sync-64",
		Title:   "64 goroutines in `SendMessage`, 200 B, 20 ms, 12 partitions",
		Load:    job.Load{Partitions: 12, Size: 200, Callers: 64, WarmUp: 600 * ms},
		Phases:  steady(20 * ms),
		Clients: []Client{Ours, Sarama},
		Runs:    3,
		Once:    []Client{Sarama},
		Targets: []Target{{Figure: RecordRate, Limit: 0.9 * 64 / 0.020, Text: "90% of 64 records per round trip"}},
	}, RecordRate)
}

// bulk runs each peer once, since its window sets its rate. It leaves out the
// settings of linger, which full batches do not wait for.
func bulk(name, setting string, partitions int32, ours Client, timesBest float64) Row {
	peers := []Client{Sarama, franz, librdkafka, Java}
	return noWorse(Row{
		Name:    name,
		Title:   "Bulk, 1 KB, 70 ms " + setting,
		Load:    job.Load{Partitions: partitions, Size: 1000, WarmUp: 1500 * ms},
		Phases:  steady(70 * ms),
		Clients: append([]Client{ours}, peers...),
		Runs:    3,
		Once:    peers,
		Targets: []Target{{Figure: RecordRate, Limit: timesBest, Rivals: anyPeer, Text: fmt.Sprint(timesBest, " times the best peer's rate")}},
	}, RecordRate, job.LowLatency, job.LowCost)
}

func bulkProxied() Row {
	row := bulk("bulk-1p", "through the proxy, 1 partition, Strict", 1, Ours, 3)
	row.Caption = "Proxy, 1 partition"
	row.Targets = slices.Insert(row.Targets, 1, Target{Figure: RecordRate, Limit: 12, Rivals: onlySarama, Text: "12 times sarama's rate"})
	return row
}

// noReadBulk runs franz-go as often as us, since both move five batches a round trip.
func noReadBulk() Row {
	row := bulk("no-read-bulk-1p", "through the proxy, 1 partition, `DisableReadBack`", 1, OursNotReading, 1)
	row.Clients, row.Once = []Client{OursNotReading, franz}, nil
	row.Targets = []Target{{Figure: RecordRate, Limit: 1, Rivals: onlyFranz, Text: "no slower than franz-go"}}
	return row
}

// pastTheWindow has one ordered partition, by default and with early uploads. The Release has no
// setting for those, and always makes them. The window or the round trip sets each rate.
func pastTheWindow() Row {
	row := bulkPackets("packets-1p", "1 partition, Strict, default broker buffers", OneNode, 1, oursUploading, 6)
	row.Targets[0], row.Targets[1] = row.Targets[0].of(oursUploading), row.Targets[1].of(oursUploading)
	row.Targets = slices.Insert(row.Targets, 0, Target{Figure: RecordRate, Limit: 1, Rivals: onlySarama, Text: "no slower than sarama"})
	row.Clients[1] = Ours.at(Release)
	row.Clients = slices.Insert(row.Clients, 0, Ours)
	row.Once = append(row.Once, Ours)
	return row
}

func bulkPackets(name, setting string, broker Broker, partitions int32, ours Client, timesBest float64) Row {
	row := bulk(name, "packet link, "+setting, partitions, ours, timesBest)
	row.Broker, row.Path, row.Load.WarmUp = broker, Packets, 2*time.Second
	// New connections take over a second to open their windows, which would decide a shorter run.
	row.Phases[0].Length = 10 * time.Second
	if ours.KeepsOrder() {
		row.Caption = "Packet link, " + setting
	}
	if broker == OneNode {
		// At 1.5 MB/s, one request with a full batch of each partition would outlast the run.
		row.Load.RequestBytes = 1 << 20
		row.AtOnce = 4 // Each is held to its connections' windows.
	}
	return row
}

func cpu(name, api string, partitions int32, clients []Client, targets ...Target) Row {
	return Row{
		Name:   fmt.Sprintf("%s-%dp", name, partitions),
		Title:  fmt.Sprintf("100 B, no delay, a broker that discards, %s, %s", partitionsText(partitions), api),
		Broker: Sink, Path: Direct,
		Load:    job.Load{Partitions: partitions, Size: 100, WarmUp: 500 * ms},
		Phases:  steady(0),
		Clients: clients,
		Runs:    9, // A run's CPU can double with where the two cores lie.
		Targets: targets,
	}
}

func cpuCore(partitions int32) Row {
	clients := []Client{oursCore, franz, FranzEager}
	if partitions == 12 { // Java would reserve a full batch for each of a thousand
		clients = append(clients, librdkafka, Java)
	}
	return cpu("cpu-core", "core `Producer`", partitions, clients,
		Target{Figure: CPU, Limit: 1, Rivals: onlyFranz, Text: "no more CPU per record than franz-go"},
		Target{Figure: CPU, Limit: 0.8, Rivals: onlyFranz, Text: "CPU per record at most 0.8 of franz-go's"},
		Target{Figure: Allocations, Limit: 0.05, Text: "no allocation per record (at most 0.05, for batches and requests)"})
}

func cpuAsync(partitions int32, timesSarama float64) Row {
	return cpu("cpu-async", "`AsyncProducer`", partitions, []Client{Ours, Sarama}, timesSaramasRate(timesSarama))
}

func timesSaramasRate(times float64) Target {
	return Target{Figure: RecordRate, Limit: times, Rivals: onlySarama, Text: fmt.Sprint(times, " times sarama's rate")}
}

// newMessagesCore and newMessagesAsync send as most programs do, and so pay for the garbage collector.
func newMessagesCore() Row {
	row := cpu("cpu-core-new", "core `Producer`, a new message for each record", 12, []Client{oursCore, franz, FranzEager},
		Target{Figure: CPU, Limit: 0.85, Rivals: onlyFranz, Text: "CPU per record at most 0.85 of franz-go's"})
	row.Load.NewMessages = true
	return row
}

func newMessagesAsync() Row {
	row := cpu("cpu-async-new", "`AsyncProducer`, a new message for each record", 12, []Client{Ours, Sarama}, timesSaramasRate(3.5))
	row.Load.NewMessages = true
	return row
}

// blockedSenders has a buffer that holds the messages of about 1,800 of them.
func blockedSenders() Row {
	row := cpu("cpu-blocked", "10,000 goroutines in `SendMessage` on a buffer of 1 MiB", 12, []Client{Ours, Sarama},
		Target{Figure: CPU, Limit: 1, Rivals: onlySarama, Text: "no more CPU per record than sarama"})
	row.Load.Callers, row.Load.BufferBytes = 10_000, 1<<20
	return row
}

func sendMessages() Row {
	row := cpu("cpu-sendmessages", "`SendMessages` of 1,000 records", 12, []Client{Ours, Sarama}, ofSarama(CPU, 0.4))
	row.Load.Group = 1000
	return row
}

// width deals the records to the topics in turn, so that no two in a row share one.
func width(topics, partitions int32, brokers int) Row {
	oneTopic := Client{"saramapipe-one-topic", job.Settings{Library: job.Saramapipe, OneTopic: true}}
	row := cpu(fmt.Sprintf("width-%dt", topics), "`AsyncProducer`", partitions, []Client{Ours, oneTopic, Sarama},
		Target{Figure: RecordRate, Limit: 2, Rivals: onlySarama, Text: "twice sarama's rate"},
		Target{Figure: CPU, Limit: 1.5, Against: oneTopic, Text: "CPU per record at most 1.5 times that on one topic of as many partitions"})
	row.Title = fmt.Sprintf("100 B, no delay, %d brokers that discard, %d topics of %s, `AsyncProducer`", brokers, topics, partitionsText(partitions))
	row.Load.Topics, row.SinkNodes = topics, brokers
	return noWorse(row, RecordRate)
}

// transactions has one caller commit one after another. sarama and librdkafka
// keep to the first protocol whichever the broker offers.
func transactions(protocol int16) Row {
	return Row{
		Name:        fmt.Sprint("transactions-v", protocol),
		Title:       fmt.Sprintf("Transactions of 100 records of 200 B, 70 ms, 12 partitions, `transaction.version` %d", protocol),
		TxnProtocol: protocol,
		Load:        job.Load{Partitions: 12, Size: 200, Group: 100, Transactional: true, WarmUp: 500 * ms},
		Phases:      []Phase{{Length: 3 * time.Second, Conditions: faultnet.Conditions{RoundTrip: 70 * ms}}},
		Clients:     []Client{Ours, Sarama, franz, librdkafkaIdempotent, Java},
		Runs:        3,
		Once:        []Client{Sarama, librdkafkaIdempotent},
		Targets:     []Target{{Figure: RecordRate, Limit: 1, Rivals: anyPeer, Text: "as many a second as the best peer"}},
	}
}

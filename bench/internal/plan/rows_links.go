package plan

import (
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// linkRows are those whose delay varies whatever the client does, or that lose packets.
// The rival is franz-go, whose five requests take no notice of either.
func linkRows() []Row {
	return []Row{
		mobile(), radio(faultnet.WiFi, 4*time.Second), stepping(), optional(radio(faultnet.Satellite, 8*time.Second)),
		objectStore(faultnet.ObjectStore, 12, 0.9), serialObjectStore(1), serialObjectStore(12), objectStoreBulk(),
		lossyLatency(), lossyBulk(), fewOutstanding(),
	}
}

// ofFranz bounds a figure by a multiple of franz-go's.
func ofFranz(figure Figure, limit float64) Target {
	bound := "at most"
	if figure.MoreIsBetter() {
		bound = "at least"
	}
	return Target{Figure: figure, Limit: limit, Rivals: onlyFranz, Text: fmt.Sprintf("%s %s %v times franz-go's", figure, bound, limit)}
}

func nearLink(figure Figure) Target {
	return Target{Figure: figure, Limit: 1.08, OfLink: true, Text: fmt.Sprintf("%s within 8%% of the link's own", figure)}
}

// beside runs our client and franz-go.
func beside(name, title string, load job.Load, phase Phase, targets ...Target) Row {
	return Row{Name: name, Title: title, Load: load, Phases: []Phase{phase}, Clients: []Client{Ours, franz}, Runs: 3, Targets: targets}
}

func lightLoad(name, setting string, partitions int32, phase Phase, targets ...Target) Row {
	load := job.Load{Partitions: partitions, Size: 200, Rate: 2000, WarmUp: time.Second}
	return beside(fmt.Sprintf("%s-%dp", name, partitions), "2,000 records/s of 200 B, "+setting+", "+partitionsText(partitions), load, phase, targets...)
}

func describe(link faultnet.Profile) string {
	return fmt.Sprintf("%s (%d ms, plus %s)", link.Name, link.RoundTrip.Milliseconds(), link.Description)
}

func varying(link faultnet.Profile, partitions int32, length time.Duration, targets ...Target) Row {
	return lightLoad(link.Name, describe(link), partitions, Phase{Length: length, Conditions: link.Conditions}, targets...)
}

// radio has LowLatency to show how much of the distance to the link is the price of a request.
func radio(link faultnet.Profile, length time.Duration) Row {
	row := varying(link, 12, length, ofFranz(P50, 1.03), ofFranz(P99, 1), nearLink(P50), nearLink(P99), nearLink(P50).of(oursLowLatency))
	row.Clients = []Client{Ours, oursLowLatency, franz}
	return row
}

// mobile has sarama for the README. Without READ a producer keeps to five batches
// a partition, and so is not held to what the link allows.
func mobile() Row {
	row := radio(faultnet.Mobile, 8*time.Second)
	row.Clients, row.Once = []Client{Ours, oursLowLatency, OursNotReading, Sarama, franz}, []Client{Sarama}
	row.Targets = append(row.Targets, ofFranz(P50, 1.03).of(OursNotReading), ofFranz(P99, 1).of(OursNotReading))
	return row
}

// stepping measures two steps up and one down. Its p50 says nothing, since it falls between the routes.
func stepping() Row { return varying(faultnet.Stepping, 12, 6*time.Second, ofFranz(P99, 0.92)) }

func objectStore(broker faultnet.Profile, partitions int32, limit float64) Row {
	row := varying(broker, partitions, 4*time.Second, ofFranz(P50, limit))
	row.Load.WarmUp = 3 * time.Second // some eight round trips
	row.AtOnce = 3
	return row
}

// serialObjectStore has sarama too, since here each request in flight adds a flush to the wait.
// The peers run once, since their fixed number of requests sets their latency.
func serialObjectStore(partitions int32) Row {
	row := objectStore(faultnet.SerialObjectStore, partitions, 0.3)
	row.Clients, row.Once = []Client{Ours, Sarama, franz}, []Client{Sarama, franz}
	row.Phases[0].Length = 20 * time.Second // which makes only 60 responses
	row.Targets = append(row.Targets, ofSarama(P99, 1.05))
	return row
}

// flood runs franz-go once, since its window sets its rate.
func flood(name, setting string, partitions int32, phase Phase, timesFranz float64) Row {
	load := job.Load{Partitions: partitions, Size: 1000, WarmUp: 3 * time.Second}
	row := beside(name, fmt.Sprintf("Bulk, 1 KB, %s, %s", setting, partitionsText(partitions)), load, phase, ofFranz(RecordRate, timesFranz))
	row.Once = []Client{franz}
	return row
}

func objectStoreBulk() Row {
	link := faultnet.ObjectStore
	return flood("object-store-bulk-1p", describe(link), 1, Phase{Length: 4 * time.Second, Conditions: link.Conditions}, 4)
}

func overPackets(length time.Duration) Phase {
	return Phase{Length: length, Conditions: faultnet.Conditions{RoundTrip: 70 * ms}}
}

func lossyLatency() Row {
	row := lightLoad("packets-loss", "70 ms packet link that loses 0.5%", 12, overPackets(8*time.Second), ofFranz(P99, 1))
	row.Path, row.Loss, row.AtOnce = Packets, 0.005, 2
	return row
}

// packetFlood caps requests as bulkPackets does.
func packetFlood(name, setting string, timesFranz float64) Row {
	row := flood(name, "70 ms packet link"+setting+", default broker buffers", 12, overPackets(6*time.Second), timesFranz)
	row.Path, row.Load.RequestBytes = Packets, 1<<20
	return row
}

func lossyBulk() Row {
	row := packetFlood("packets-loss-bulk-12p", " that loses 0.1%", 4)
	row.Loss = 0.001
	return row
}

// fewOutstanding seldom fills a batch.
func fewOutstanding() Row {
	row := packetFlood("packets-5mb-12p", ", at most 5 MB without a result", 8)
	row.Load.Outstanding = 5000
	return row
}

package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

// These are the rows in which requests and small batches have a price: compressed
// topics, a shared broker, quotas and narrow links.

func compressed(name string, content job.Content, codec job.Codec, targets ...Target) Row {
	row := paced(name, "", 70*ms, 12, targets...)
	row.Title = fmt.Sprintf("5,000 records/s of %d B %s, %s, 70 ms, 12 partitions", load.EventSize, content, codec)
	row.Load.Size, row.Load.Content, row.Load.Codec, row.Load.WarmUp = load.EventSize, content, codec, 1500*ms
	return row
}

func keyedJSON(codec job.Codec) Row {
	row := compressed("json-"+string(codec), job.KeyedJSON, codec,
		ofSarama(StoredBytes, 1.5), ofSarama(P99, 0.75), withinNoise(P99),
		ofSarama(StoredBytes, 1.1).of(oursLowCost), ofSarama(RequestRate, 1.05).of(oursLowCost), ofSarama(P99, 1.05).of(oursLowCost))
	row.Clients, row.Once = []Client{Ours, oursLowLatency, oursLowCost, Sarama}, []Client{oursLowLatency}
	if codec == job.Zstd {
		row.Clients, row.Once = append(row.Clients, franz, librdkafka, Java), append(row.Once, franz, librdkafka, Java)
		row.Caption = fmt.Sprintf("5,000 records/s of %d B keyed JSON, zstd, 12 partitions", load.EventSize)
	}
	return noWorse(row, StoredBytes)
}

// stickyJSON leaves sarama its default partitioner.
func stickyJSON(codec job.Codec) Row {
	row := compressed("json-"+string(codec)+"-sticky", job.KeylessJSON, codec, ofSarama(StoredBytes, 1.15), nearRoundTrip(70*ms, 6))
	row.Clients, row.Once = []Client{oursSticky, Sarama}, []Client{Sarama}
	return noWorse(row, StoredBytes)
}

func fleet() Row {
	row := paced("fleet-50", "", 70*ms, 12,
		ofSarama(P99, 0.9),
		Target{Figure: P99, Limit: 1.1, Rivals: onlyFranz, Text: "p99 at most 1.1 times franz-go's"},
		ofSarama(BrokerCPU, 1.5), withinNoise(RequestRate))
	row.Title = "50 producers of 200 records/s of 200 B, 70 ms, 12 partitions"
	row.Load.Producers, row.Load.Rate, row.Load.WarmUp = 50, 50*200, 1500*ms
	row.Clients = []Client{Ours, Sarama, franz}
	return noWorse(row, P99)
}

// underQuota measures after 15 s, since a broker averages a client's use over its
// last 11 s. The second target checks the row itself: a throttled sarama would be
// easy to match.
func underQuota(row Row, quota Quota) Row {
	row.Title += fmt.Sprintf(", `%s` %.0f, after 15 s", quota.Key, quota.Value)
	row.Quota, row.Load.ClientID, row.Load.WarmUp, row.Phases[0].Length = quota, row.Name, 15*time.Second, 3*time.Second
	row.Clients, row.Runs, row.AtOnce = []Client{Ours, Sarama}, 1, 1 // each has a quota of its own
	row.Targets = []Target{ofSarama(P99, 1.2), Target{Figure: Throttles, Text: "stays within the quota"}.of(Sarama)}
	return noWorse(row, P99)
}

func requestQuota() Row {
	row := paced("quota-requests", "", 150*ms, 1)
	row.Title, row.Load.Rate = "500 records/s of 200 B, 150 ms, 1 partition", 500
	row = underQuota(row, Quota{"request_percentage", 3})
	// Balanced may stay within the quota, and then shows nothing of a throttle.
	row.Clients = slices.Insert(row.Clients, 1, oursLowLatency)
	row.Targets = append(row.Targets, ofSarama(P99, 1.2).of(oursLowLatency))
	return row
}

// byteQuota is about a quarter more than sarama sends, and so less than Balanced may.
func byteQuota() Row {
	return underQuota(compressed("quota-bytes", job.KeyedJSON, job.Zstd), Quota{"producer_byte_rate", 360_000})
}

// onNarrowLink runs no peer, and by default once, since its figures are counts.
func onNarrowLink(name, title string, ours Client, phases []Phase, targets ...Target) Row {
	return Row{
		Name: name, Title: title + ", 1 KB, 70 ms, 12 partitions",
		Load:   job.Load{Partitions: 12, Size: 1000},
		Phases: phases, Clients: []Client{ours}, Runs: 1, Targets: targets,
	}
}

func limited(length time.Duration, bandwidth int) Phase {
	return Phase{Length: length, Conditions: faultnet.Conditions{RoundTrip: 70 * ms, Bandwidth: bandwidth}}
}

func backlog(name, title, beyond string, phases ...Phase) Row {
	row := onNarrowLink(name, title, Ours, phases,
		Target{Figure: Failed, Text: "no record fails"},
		Target{Figure: SentRatio, Limit: 1.5, Text: "at most 1.5 times the data is sent" + beyond})
	row.Backlog = true
	return row
}

// narrowBacklog outlasts the default timeout of 30 s.
func narrowBacklog() Row {
	row := backlog("narrow-backlog", "A backlog behind a link of 100 KB/s", "", limited(40*time.Second, 100_000))
	row.Runs, row.AtOnce = 3, 6
	return noWorse(row, RecordRate)
}

// narrowDrop has no baseline, since what happens to be in flight at the drop decides its rate.
func narrowDrop() Row {
	row := backlog("narrow-drop", "A backlog on a link that drops from 10 MB/s to 500 KB/s, timeouts of 5 s",
		", beyond what was in flight at the drop", limited(3*time.Second, 10_000_000), limited(20*time.Second, 500_000))
	row.Load.SocketTimeout = 5 * time.Second
	return row
}

// narrowOverload uses the core Producer, whose errors tell an unknown outcome. The
// wait grows by a third of a second each second, so records expire from 15 s on.
func narrowOverload() Row {
	row := onNarrowLink("narrow-overload", "3 MB/s for a link of 2 MB/s, `DeliveryTimeout` 5 s", oursCore,
		[]Phase{limited(8*time.Second, 2_000_000)},
		Target{Figure: LinkShare, Limit: 0.85, Text: "successes fill 85% of the link"},
		Target{Figure: Unknown, Limit: 0.05, Strict: true, Text: "under 5% of records end with an unknown outcome"})
	row.Load.Rate, row.Load.DeliveryTimeout, row.Load.WarmUp = 3000, 5*time.Second, 15*time.Second
	row.Runs = 5 // What expires depends on when the link's queue is longest, so runs differ.
	row.AtOnce = row.Runs
	return noWorse(row, LinkShare)
}

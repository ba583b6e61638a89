// Package pipeprom exports a saramapipe producer's Stats to Prometheus. It is a module
// of its own, so that only the programs that want Prometheus link it.
//
// The names of the metrics start with saramapipe_. Their labels are in braces:
//
//	buffered_messages, buffered_bytes, numbered
//	messages_total{outcome}, where outcome is succeeded, failed or unknown
//	requests_total, batches_total, sent_bytes_total
//	retries_total, throttles_total, epoch_bumps_total
//	failing_partitions{topic}
//	limit{broker,limit}
//	connections{broker}, window{broker}, in_flight{broker}, round_trip_seconds{broker}
//	reconnects_total{broker}, timeouts_total{broker}
//
// [saramapipe.Stats] explains them. Unlike there, failed does not include unknown.
// The directory example has a whole program.
package pipeprom

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saramapipe/saramapipe"
)

// NewCollector returns a collector that reads the producer's Stats at each scrape. To
// register several, give each a label of its own with [prometheus.WrapRegistererWith].
//
// Get the producer with a checked assertion to [saramapipe.Pipelined]. With Enable off
// that gives nil, for which the collector reports nothing.
func NewCollector(producer saramapipe.Pipelined) prometheus.Collector { return collector{producer} }

type collector struct{ producer saramapipe.Pipelined }

type metric struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

var all []metric

func define(valueType prometheus.ValueType, name, help string, labels ...string) metric {
	m := metric{prometheus.NewDesc("saramapipe_"+name, help, labels, nil), valueType}
	all = append(all, m)
	return m
}

const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

var (
	bufferedMessages = define(gauge, "buffered_messages", "Messages accepted and not yet reported.")
	bufferedBytes    = define(gauge, "buffered_bytes", "What counts towards MaxBufferedBytes.")
	numbered         = define(gauge, "numbered", "1 if the producer has a producer ID.")
	messages         = define(counter, "messages_total", "Messages reported, by outcome.", "outcome")
	requests         = define(counter, "requests_total", "Produce requests.")
	batches          = define(counter, "batches_total", "Batches sent, retries included.")
	sentBytes        = define(counter, "sent_bytes_total", "The size of those batches after compression.")
	throttles        = define(counter, "throttles_total", "Produce responses that asked for a pause.")
	retries          = define(counter, "retries_total", "Batches sent again.")
	epochBumps       = define(counter, "epoch_bumps_total", "Restarts of a partition's sequence numbers.")
	failing          = define(gauge, "failing_partitions", "Partitions whose latest attempt or message failed.", "topic")
	limit            = define(gauge, "limit", "1 for what limits the broker's speed now.", "broker", "limit")
	connections      = define(gauge, "connections", "Produce connections that are ready.", "broker")
	window           = define(gauge, "window", "Requests that may be in flight.", "broker")
	inFlight         = define(gauge, "in_flight", "Requests in flight.", "broker")
	roundTrip        = define(gauge, "round_trip_seconds", "The round trip of a request that waits for no other.", "broker")
	reconnects       = define(counter, "reconnects_total", "Connections and dials that failed.", "broker")
	timeouts         = define(counter, "timeouts_total", "Those of them that failed by a timeout.", "broker")
)

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, m := range all {
		descs <- m.desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	if c.producer == nil {
		return
	}
	report := func(m metric, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(m.desc, m.valueType, value, labels...)
	}
	s := c.producer.Stats()
	report(bufferedMessages, float64(s.BufferedMessages))
	report(bufferedBytes, float64(s.BufferedBytes))
	report(numbered, oneIf(s.Numbered))
	report(messages, float64(s.Succeeded), "succeeded")
	report(messages, float64(s.Failed-s.Unknown), "failed")
	report(messages, float64(s.Unknown), "unknown")
	report(requests, float64(s.Requests))
	report(batches, float64(s.Batches))
	report(sentBytes, float64(s.SentBytes))
	report(throttles, float64(s.Throttles))
	report(retries, float64(s.Retries))
	report(epochBumps, float64(s.EpochBumps))
	for topic, count := range failingByTopic(s.Troubled) {
		report(failing, count, topic)
	}
	for _, broker := range s.Brokers {
		id := strconv.Itoa(int(broker.Broker))
		if report(limit, 1, id, broker.Limit.String()); broker.Broker < 0 {
			continue
		}
		sum, ready := sumOf(s.Connections, broker.Broker)
		report(connections, ready, id)
		report(window, float64(sum.Window), id)
		report(inFlight, float64(sum.InFlight), id)
		report(roundTrip, sum.BaseRTT.Seconds(), id)
		report(reconnects, float64(sum.Reconnects), id)
		report(timeouts, float64(sum.Timeouts), id)
	}
}

func failingByTopic(troubled []saramapipe.PartitionStats) map[string]float64 {
	counts := map[string]float64{}
	for _, p := range troubled {
		if p.Err != nil {
			counts[strings.ToValidUTF8(p.Topic, "?")]++ // Any other label would fail the scrape.
		}
	}
	return counts
}

func sumOf(conns []saramapipe.ConnectionStats, broker int32) (sum saramapipe.ConnectionStats, ready float64) {
	for _, c := range conns {
		if c.Broker != broker {
			continue
		}
		ready += oneIf(c.State == saramapipe.StateReady)
		sum.Window += c.Window
		sum.InFlight += c.InFlight
		sum.BaseRTT = max(sum.BaseRTT, c.BaseRTT)
		sum.Reconnects += c.Reconnects
		sum.Timeouts += c.Timeouts
	}
	return sum, ready
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

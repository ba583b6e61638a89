package main

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saramapipe/saramapipe"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("saramapipe_"+name, help, labels, nil)
}

var (
	bufferedMessages = describe("buffered_messages", "Messages accepted and not yet reported.")
	bufferedBytes    = describe("buffered_bytes", "What counts towards MaxBufferedBytes.")
	numbered         = describe("numbered", "1 if the producer has a producer ID.")
	retries          = describe("retries_total", "Batches sent again.")
	epochBumps       = describe("epoch_bumps_total", "Restarts of a partition's sequence numbers.")
	limit            = describe("limit", "1 for what limits the broker's speed now.", "broker", "limit")
	connections      = describe("connections", "Produce connections that are ready.", "broker")
	window           = describe("window", "Requests that may be in flight.", "broker")
	inFlight         = describe("in_flight", "Requests in flight.", "broker")
	roundTrip        = describe("round_trip_seconds", "The round trip of a request that waits for no other.", "broker")
	reconnects       = describe("reconnects_total", "Connections and dials that failed.", "broker")
	timeouts         = describe("timeouts_total", "Those of them that failed by a timeout.", "broker")
)

// collector reads a producer's Stats at each scrape.
func collector(stats func() saramapipe.Stats) prometheus.CollectorFunc {
	return func(metrics chan<- prometheus.Metric) {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		}
		counter := func(desc *prometheus.Desc, value int64, labels ...string) {
			metrics <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
		}

		s := stats()
		gauge(bufferedMessages, float64(s.BufferedMessages))
		gauge(bufferedBytes, float64(s.BufferedBytes))
		gauge(numbered, oneIf(s.Numbered))
		counter(retries, s.Retries)
		counter(epochBumps, s.EpochBumps)
		for _, broker := range s.Brokers {
			id := strconv.Itoa(int(broker.Broker))
			sum, ready := sumOf(s.Connections, broker.Broker)
			gauge(limit, 1, id, broker.Limit.String())
			gauge(connections, ready, id)
			gauge(window, float64(sum.Window), id)
			gauge(inFlight, float64(sum.InFlight), id)
			gauge(roundTrip, sum.BaseRTT.Seconds(), id)
			counter(reconnects, sum.Reconnects, id)
			counter(timeouts, sum.Timeouts, id)
		}
	}
}

func sumOf(all []saramapipe.ConnectionStats, broker int32) (sum saramapipe.ConnectionStats, ready float64) {
	for _, c := range all {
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

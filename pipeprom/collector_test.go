package pipeprom_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/pipeprom"
)

// fixed is a producer whose figures all differ, so that a mix-up shows.
type fixed struct{ saramapipe.Pipelined }

func (fixed) Stats() saramapipe.Stats {
	return saramapipe.Stats{
		BufferedMessages: 2, BufferedBytes: 3, Numbered: true, Succeeded: 4, Failed: 11, Unknown: 6,
		Requests: 7, Batches: 8, SentBytes: 9, Throttles: 10, Retries: 12, EpochBumps: 13,
		Brokers: []saramapipe.BrokerStats{{Broker: 1, Limit: saramapipe.LimitPrice}, {Broker: -1, Limit: saramapipe.LimitRetry}},
		Connections: []saramapipe.ConnectionStats{
			{Broker: 1, State: saramapipe.StateReady, Window: 14, InFlight: 15, BaseRTT: time.Second / 4, Reconnects: 16, Timeouts: 17},
			{Broker: 1, Window: 100, InFlight: 100, Reconnects: 100, Timeouts: 100},
		},
		Troubled: []saramapipe.PartitionStats{
			{Topic: "a", Err: io.EOF}, {Topic: "a", Partition: 1, Err: io.EOF}, {Topic: "b", Unnumbered: true}, {Topic: "\xff", Err: io.EOF},
		},
	}
}

func TestAScrapeShowsEveryFigure(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(pipeprom.NewCollector(fixed{}))
	families, err := registry.Gather()
	require.NoError(t, err)
	var got []string
	for _, family := range families {
		for _, m := range family.GetMetric() {
			line := fmt.Sprint(family.GetType(), " ", family.GetName())
			for _, label := range m.GetLabel() {
				line += " " + label.GetName() + "=" + label.GetValue()
			}
			got = append(got, fmt.Sprint(line, " ", m.GetGauge().GetValue()+m.GetCounter().GetValue()))
		}
	}
	require.ElementsMatch(t, []string{
		"GAUGE saramapipe_buffered_messages 2", "GAUGE saramapipe_buffered_bytes 3", "GAUGE saramapipe_numbered 1",
		"COUNTER saramapipe_messages_total outcome=succeeded 4", "COUNTER saramapipe_messages_total outcome=failed 5",
		"COUNTER saramapipe_messages_total outcome=unknown 6",
		"COUNTER saramapipe_requests_total 7", "COUNTER saramapipe_batches_total 8", "COUNTER saramapipe_sent_bytes_total 9",
		"COUNTER saramapipe_throttles_total 10", "COUNTER saramapipe_retries_total 12", "COUNTER saramapipe_epoch_bumps_total 13",
		"GAUGE saramapipe_failing_partitions topic=a 2", "GAUGE saramapipe_failing_partitions topic=? 1",
		"GAUGE saramapipe_limit broker=1 limit=price 1", "GAUGE saramapipe_limit broker=-1 limit=retry 1",
		"GAUGE saramapipe_connections broker=1 1", "GAUGE saramapipe_window broker=1 114", "GAUGE saramapipe_in_flight broker=1 115",
		"GAUGE saramapipe_round_trip_seconds broker=1 0.25",
		"COUNTER saramapipe_reconnects_total broker=1 116", "COUNTER saramapipe_timeouts_total broker=1 117",
	}, got)
}

func TestALabelTellsTwoProducersApart(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"orders", "logs"} {
		labelled := prometheus.WrapRegistererWith(prometheus.Labels{"producer": name}, registry)
		require.NoError(t, labelled.Register(pipeprom.NewCollector(fixed{})))
	}
	families, err := registry.Gather()
	require.NoError(t, err)
	require.Len(t, families[0].GetMetric(), 2)
}

func TestSaramasOwnProducerLeavesTheScrapeIntact(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(pipeprom.NewCollector(nil))
	families, err := registry.Gather()
	require.NoError(t, err)
	require.Empty(t, families)
}

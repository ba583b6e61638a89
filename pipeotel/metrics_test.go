package pipeotel_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/pipeotel"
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

func collect(t *testing.T, reader sdk.Reader) (lines []string) {
	t.Helper()
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(kind string, attrs attribute.Set, value float64) {
				lines = append(lines, fmt.Sprintf("%s %s{%s} %v", kind, m.Name, attrs.Encoded(attribute.DefaultEncoder()), value))
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					add(map[bool]string{true: "counter", false: "level"}[data.IsMonotonic], point.Attributes, float64(point.Value))
				}
			case metricdata.Gauge[float64]:
				for _, point := range data.DataPoints {
					add("gauge", point.Attributes, point.Value)
				}
			}
		}
	}
	return lines
}

func TestACollectionShowsEveryFigure(t *testing.T) {
	reader := sdk.NewManualReader()
	_, err := pipeotel.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), fixed{})
	require.NoError(t, err)
	require.ElementsMatch(t, []string{
		"level saramapipe.buffered_messages{} 2", "level saramapipe.buffered_bytes{} 3", "level saramapipe.numbered{} 1",
		"counter saramapipe.messages{outcome=succeeded} 4", "counter saramapipe.messages{outcome=failed} 5",
		"counter saramapipe.messages{outcome=unknown} 6",
		"counter saramapipe.requests{} 7", "counter saramapipe.batches{} 8", "counter saramapipe.sent_bytes{} 9",
		"counter saramapipe.throttles{} 10", "counter saramapipe.retries{} 12", "counter saramapipe.epoch_bumps{} 13",
		"level saramapipe.failing_partitions{topic=a} 2", "level saramapipe.failing_partitions{topic=?} 1",
		"level saramapipe.limit{broker=1,limit=price} 1", "level saramapipe.limit{broker=-1,limit=retry} 1",
		"level saramapipe.connections{broker=1} 1", "level saramapipe.window{broker=1} 114", "level saramapipe.in_flight{broker=1} 115",
		"gauge saramapipe.round_trip{broker=1} 0.25",
		"counter saramapipe.reconnects{broker=1} 116", "counter saramapipe.timeouts{broker=1} 117",
	}, collect(t, reader))
}

func TestAnAttributeTellsTwoProducersApartUntilOneIsUnregistered(t *testing.T) {
	reader := sdk.NewManualReader()
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	_, err := pipeotel.Register(provider, fixed{}, attribute.String("producer", "orders"))
	require.NoError(t, err)
	logs, err := pipeotel.Register(provider, fixed{}, attribute.String("producer", "logs"))
	require.NoError(t, err)
	ofOrders, ofLogs := "level saramapipe.window{broker=1,producer=orders} 114", "level saramapipe.window{broker=1,producer=logs} 114"
	require.Subset(t, collect(t, reader), []string{ofOrders, ofLogs})

	require.NoError(t, logs.Unregister())
	require.Contains(t, collect(t, reader), ofOrders)
	require.NotContains(t, collect(t, reader), ofLogs)
}

func TestSaramasOwnProducerHasNoMetrics(t *testing.T) {
	reader := sdk.NewManualReader()
	registration, err := pipeotel.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), nil)
	require.NoError(t, err)
	require.Empty(t, collect(t, reader))
	require.NoError(t, registration.Unregister())
}

func TestAMissingProviderIsRefused(t *testing.T) {
	_, err := pipeotel.Register(nil, fixed{})
	require.ErrorContains(t, err, "needs a provider")
}

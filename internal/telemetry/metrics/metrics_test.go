package metrics_test

import (
	"context"
	"os"
	"testing"
	"testing/synctest"
	"time"

	gometrics "github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/telemetry/metrics"
)

func TestMain(m *testing.M) {
	// The first meter starts a goroutine for good, which must not be in a bubble.
	gometrics.NewMeter().Stop()
	os.Exit(m.Run())
}

func TestCloseUnregistersOnlyWhatWasRegisteredHere(t *testing.T) {
	shared := gometrics.NewRegistry()
	theirs := gometrics.GetOrRegisterMeter("request-rate", shared)
	gometrics.GetOrRegisterGauge("request-size", shared) // of another type than sarama's
	registry := metrics.NewRegistry(shared)
	metrics.NewConn(registry, 3).RequestWritten(0, 10)
	require.EqualValues(t, 1, theirs.Count())
	require.EqualValues(t, 10, shared.Get("outgoing-byte-rate-for-broker-3").(gometrics.Meter).Count())

	registry.Close()
	require.Len(t, shared.GetAll(), 2)
}

func TestARequestLowersTheCounterThatItRaised(t *testing.T) {
	shared := gometrics.NewRegistry()
	conn := metrics.NewConn(metrics.NewRegistry(shared), metrics.NoBroker)
	first := conn.RequestBegan(time.Now())
	shared.UnregisterAll() // as when a sarama.Broker closes
	conn.RequestBegan(time.Now())
	conn.RequestEnded(first)
	require.EqualValues(t, 1, shared.Get("requests-in-flight").(gometrics.Counter).Count())
}

func TestRecordsAreCountedOverallAndByTopic(t *testing.T) {
	shared := gometrics.NewRegistry()
	topics := []*protocol.TopicSizes{
		{Topic: "a.b", Records: 3, Batches: []protocol.BatchSize{{Bytes: 100, RatioPercent: 150}, {Bytes: 200, RatioPercent: 250}}},
		{Topic: "c", Number: 1, Records: 4, Batches: []protocol.BatchSize{{Bytes: 300, RatioPercent: 100}}},
	}
	metrics.NewProduce(nil).RequestEncoded(topics)
	metrics.NewProduce(metrics.NewRegistry(shared)).RequestEncoded(topics)
	for name, want := range map[string][]int64{
		"records-per-request": {7}, "records-per-request-for-topic-a_b": {3},
		"batch-size": {105, 206, 306}, "compression-ratio-for-topic-a_b": {150, 250},
	} {
		require.ElementsMatch(t, want, shared.Get(name).(gometrics.Histogram).Sample().Values(), name)
	}
}

func TestATopicsMetricsComeBackAfterTheyWereUnregistered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name = "record-send-rate-for-topic-a"
		shared := gometrics.NewRegistry()
		defer shared.UnregisterAll()
		produce, topics := metrics.NewProduce(metrics.NewRegistry(shared)), []*protocol.TopicSizes{{Topic: "a", Records: 3}}
		produce.RequestEncoded(topics)
		for _, unregister := range []func(){shared.UnregisterAll, func() { shared.Unregister(name); time.Sleep(time.Second) }} {
			unregister()
			produce.RequestEncoded(topics)
			require.EqualValues(t, 3, gometrics.GetOrRegisterMeter(name, shared).Count())
		}
	})
}

// publish runs a producer's publishing until stop, which also closes its part of the registry.
func publish(t *testing.T, shared gometrics.Registry, snapshot func() metrics.Snapshot) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		registry := metrics.NewRegistry(shared)
		registry.Publish(ctx, snapshot)
		registry.Close()
	}()
	synctest.Wait()
	return func() { cancel(); synctest.Wait() }
}

func gauge(shared gometrics.Registry, name string) int64 {
	return shared.Get("pipeline-" + name).(gometrics.Gauge).Value()
}

func TestPublishTurnsTotalsIntoCounters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := gometrics.NewRegistry()
		snapshot := metrics.Snapshot{Conns: []metrics.ConnSnapshot{{Broker: 1, ConnStats: engine.ConnStats{Window: 2}, ConnStatus: protocol.ConnStatus{Timeouts: 1}}, {Broker: 1, ConnStats: engine.ConnStats{Window: 3}, ConnStatus: protocol.ConnStatus{Timeouts: 1}}}}
		publish(t, shared, func() metrics.Snapshot { snapshot.Retries += 10; return snapshot })
		time.Sleep(2500 * time.Millisecond)

		require.EqualValues(t, 30, shared.Get("pipeline-retries").(gometrics.Counter).Count())
		require.EqualValues(t, 2, shared.Get("pipeline-timeouts").(gometrics.Counter).Count())
		require.EqualValues(t, 5, gauge(shared, "window-for-broker-1"))
	})
}

func TestARetiredConnectionDoesNotHideTheRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := gometrics.NewRegistry()
		publish(t, shared, func() metrics.Snapshot {
			return metrics.Snapshot{Conns: []metrics.ConnSnapshot{{Broker: 1, ConnStats: engine.ConnStats{Window: 2, BaseRTT: time.Millisecond}}, {Broker: 1}}}
		})
		require.EqualValues(t, 1000, gauge(shared, "round-trip-in-us-for-broker-1"))
	})
}

func TestProducersThatShareARegistryShareItsGauges(t *testing.T) {
	for name, leaving := range map[string]int{"the one that registered them leaves": 0, "the other leaves": 1} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				shared, sizes := gometrics.NewRegistry(), []int{3, 2}
				values := func() []int64 {
					return []int64{gauge(shared, "buffered-bytes"), gauge(shared, "window-for-broker-1"), gauge(shared, "round-trip-in-us-for-broker-1")}
				}
				var stops []func()
				for _, n := range sizes {
					conn := metrics.ConnSnapshot{Broker: 1, ConnStats: engine.ConnStats{Window: n, BaseRTT: time.Duration(n) * time.Microsecond}}
					stops = append(stops, publish(t, shared, func() metrics.Snapshot {
						return metrics.Snapshot{BufferedBytes: n, Conns: []metrics.ConnSnapshot{conn}}
					}))
				}
				require.Equal(t, []int64{5, 5, 3}, values())

				stops[leaving]()
				time.Sleep(1500 * time.Millisecond)
				left := int64(sizes[1-leaving])
				require.Equal(t, []int64{left, left, left}, values())
			})
		})
	}
}

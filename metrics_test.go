package saramapipe_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

func registered[M any](f *fixture, name string) M {
	f.Helper()
	m, ok := f.conf.MetricRegistry.Get(name).(M)
	require.True(f, ok, "%s is missing or has another type", name)
	return m
}

func TestMetricsFollowTheTrafficAndGoWithTheProducer(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.RequestTimeout = time.Second
		f.on(kmsg.Produce, func(n int) mocks.Reply {
			return []mocks.Reply{{Drop: true}, {Delay: 40 * time.Millisecond, Throttle: 7 * time.Millisecond}}[n]
		})
		p := f.producer()
		result := f.send(p, numbered(0))
		synctest.Wait()
		require.EqualValues(f, 1, registered[metrics.Counter](f, "requests-in-flight-for-broker-1").Count())
		require.NoError(f, <-result)
		time.Sleep(2 * time.Second)

		for name, want := range map[string]int64{
			"requests-in-flight-for-broker-1": 0,
			"pipeline-retries":                1,
			"pipeline-timeouts":               1,
			"pipeline-reconnects":             1,
			"pipeline-epoch-bumps":            0,
		} {
			require.Equal(f, want, registered[metrics.Counter](f, name).Count(), name)
		}
		for name, want := range map[string]int64{
			"pipeline-window-for-broker-1":           32, // after a resend, which is as good as full
			"pipeline-round-trip-in-us-for-broker-1": 40_000,
			"pipeline-buffered-bytes":                0,
		} {
			require.Equal(f, want, registered[metrics.Gauge](f, name).Value(), name)
		}
		for name, want := range map[string]int64{
			"throttle-time-in-ms-for-broker-1":     7,
			"request-latency-in-ms-for-broker-1":   1000,
			"records-per-request-for-topic-orders": 1,
			"compression-ratio":                    100,
		} {
			require.Equal(f, want, registered[metrics.Histogram](f, name).Max(), name)
		}
		require.EqualValues(f, 2, registered[metrics.Meter](f, "record-send-rate-for-topic-orders").Count())
		require.EqualValues(f, 2, registered[metrics.Meter](f, "protocol-requests-rate-0").Count())

		require.NoError(f, p.Shutdown(f.Context()))
		synctest.Wait()
		require.Empty(f, f.conf.MetricRegistry.GetAll())
	})
}

func TestMetricsSurviveTheClosingOfASaramaBroker(t *testing.T) {
	inBubble(t, func(f *fixture) {
		p := f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))

		other := sarama.NewBroker(f.broker.Addr())
		require.NoError(f, other.Open(f.conf))
		require.NoError(f, other.Close())
		require.Nil(f, f.conf.MetricRegistry.Get("request-rate"))

		require.NoError(f, <-f.send(p, numbered(1)))
		synctest.Wait()
		require.EqualValues(f, 1, registered[metrics.Meter](f, "request-rate").Count())
	})
}

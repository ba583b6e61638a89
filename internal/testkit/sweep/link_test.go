package sweep

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// queued has so many records of 1 KB handed over within a second.
func queued(records int) func(*mix) {
	return func(m *mix) { m.rate, m.recordBytes, m.warmUp, m.length = float64(records), 1000, 0, time.Second }
}

// withoutRetries makes any retry that is counted show as a failure.
func withoutRetries(requestTimeout time.Duration) func(*mix) {
	return func(m *mix) {
		m.adjustOptions = func(o *engine.Options) { o.RequestTimeout, o.Retries = requestTimeout, 0 }
	}
}

func TestABacklogBehindANarrowLinkWaitsInTheBuffer(t *testing.T) {
	o := runOurs(benchmarkMix(queued(20_000), withoutRetries(requestTimeout), func(m *mix) { m.bandwidth = 100e3 }))
	assert.Zero(t, o.failed)
	assert.Less(t, o.sentBytes, 20_200_000)
	assert.Less(t, o.p99(), 210*time.Second)
}

func TestALinkThatDropsTwentyfoldFailsNoRecord(t *testing.T) {
	for drop := 200 * ms; drop < 4*time.Second; drop += 300 * ms {
		o := start(benchmarkMix(queued(60_000), withoutRetries(5*time.Second), func(m *mix) { m.bandwidth = 10e6 }))
		o.After(drop, func() { o.bandwidth /= 20 })
		assert.Zero(t, o.run().failed, "a drop after %v", drop)
		assert.Less(t, o.outcome.sentBytes, 70_000_000, "a drop after %v", drop)
	}
}

func TestASilentBrokerStillUsesUpRetries(t *testing.T) {
	o := start(benchmarkMix(queued(5000), withoutRetries(5*time.Second)))
	o.After(500*ms, func() { o.replication = time.Hour })
	assert.Positive(t, o.run().failed)
	assert.Zero(t, o.pending)
	assert.Less(t, o.Elapsed, time.Hour)
}

// Sarama does well here, since its five requests each hold a part of the partitions.
func TestANarrowLinkIsNotLeftIdleBehindOneLargeRequest(t *testing.T) {
	for _, bandwidth := range []float64{1.2e6, 1.4e6, 1.6e6} {
		m := benchmarkMix(func(m *mix) {
			m.rtt, m.partitions, m.keyed, m.bandwidth, m.warmUp, m.length = 20*ms, 20, true, bandwidth, 10*time.Second, 30*time.Second
		})
		assert.Less(t, slowdown(&runOurs(m).latencies, &newWorld(m, quickSarama).run().latencies), 1.1, &m)
	}
}

func TestARequestTakesMoreWhereFewMayBeSent(t *testing.T) {
	for name, limit := range map[string]func(*engine.Options){
		"MaxRequestRate": func(o *engine.Options) { o.MaxRequestRate = 10 },
		"MaxInFlight":    func(o *engine.Options) { o.MaxInFlight = 3 },
	} {
		for _, open := range []int{5, 100, math.MaxInt} {
			m := benchmarkMix(func(m *mix) {
				m.rtt, m.partitions, m.bandwidth, m.rate, m.recordBytes = 30*ms, 100, 1.3e6, 900, 1000
				m.openRequests, m.adjustOptions = open, limit
			})
			assert.Less(t, runOurs(m).p99(), 450*ms, "%s, %d open requests", name, open)
		}
	}
}

// overloading offers a link half as much again as it carries, for a minute.
func overloading(bandwidth float64) func(*mix) {
	return func(m *mix) {
		m.bandwidth, m.rate, m.recordBytes, m.warmUp, m.length = bandwidth, 1.5*bandwidth/1000, 1000, 0, time.Minute
		deliveryTimeout(5 * time.Second)(m)
	}
}

func deliveryTimeout(timeout time.Duration) func(*mix) {
	return func(m *mix) { m.adjustOptions = func(o *engine.Options) { o.DeliveryTimeout = timeout } }
}

func TestWhatCannotBeAnsweredInTimeFailsUnsent(t *testing.T) {
	for _, bandwidth := range []float64{100e3, 1e6, 5e6} {
		m := benchmarkMix(overloading(bandwidth))
		o := runOurs(m)
		assert.Greater(t, m.perSecond(o.latencies.total*m.recordBytes), 0.95*bandwidth, &m)
		assert.Less(t, m.perSecond(o.unknown), 0.05*m.rate, &m)
	}
}

func TestALastingOverloadIsNotTakenForALongerRoute(t *testing.T) {
	for _, partitions := range []int{1, 12, 100} {
		for _, bandwidth := range []float64{100e3, 1e6} {
			m := benchmarkMix(overloading(bandwidth), func(m *mix) { m.partitions, m.length = partitions, 5*time.Minute })
			o := runOurs(m)
			assert.Greater(t, m.perSecond(o.latencies.total*m.recordBytes), 0.85*bandwidth, &m)
			assert.Less(t, m.perSecond(o.unknown), 0.05*m.rate, &m)
		}
	}
}

func TestALongerRouteIsNotTakenForAnOverload(t *testing.T) {
	for _, timeout := range []time.Duration{2 * time.Second, 5 * time.Second} {
		for _, uploads := range []bool{false, true} {
			o := start(benchmarkMix(deliveryTimeout(timeout), func(m *mix) {
				m.partitions, m.rtt, m.warmUp, m.earlyUploads = 1, 20*ms, 70*time.Second, uploads
			}))
			o.After(time.Second, func() { o.rtt = 600 * ms })
			assert.InEpsilon(t, o.rate, o.perSecond(o.run().latencies.total), 0.01, "%v, uploads: %t", timeout, uploads)
		}
	}
}

func TestUploadsDoNotWasteAnOverloadedLink(t *testing.T) {
	for bandwidth := 0.5e6; bandwidth <= 5e6; bandwidth += 0.25e6 {
		m := benchmarkMix(overloading(bandwidth), withUploads, func(m *mix) { m.partitions = 1 })
		assert.Greater(t, m.perSecond(runOurs(m).latencies.total*m.recordBytes), 0.85*bandwidth, &m)
	}
}

func TestUploadsEndWhenTheirLinkNarrowsUnderDeliveryTimeout(t *testing.T) {
	for bandwidth := 1e6; bandwidth <= 3e6; bandwidth += 0.5e6 {
		m := benchmarkMix(overloading(4e6), withUploads, func(m *mix) {
			m.partitions, m.tcpWindow, m.bandwidth, m.warmUp, m.length = 1, 112_000, 100e6, 20*time.Second, 5*time.Minute
		})
		o := start(m)
		o.After(10*time.Second, func() { o.bandwidth = bandwidth })
		carried := m.perSecond(o.run().latencies.total * m.recordBytes)
		assert.Positive(t, o.outcome.mostUploads)
		assert.Greater(t, carried, 0.85*min(bandwidth, float64(m.tcpWindow)/m.rtt.Seconds()), "%v B/s", bandwidth)
	}
}

func TestABrokersPauseFailsNothingEarly(t *testing.T) {
	for pause := 100 * ms; pause < 900*ms; pause += 100 * ms {
		o := start(benchmarkMix(func(m *mix) {
			m.warmUp, m.length, m.adjustOptions = 0, 3*time.Second, func(o *engine.Options) { o.DeliveryTimeout = time.Second }
		}))
		o.After(time.Second, func() { o.cores = [brokerCores]time.Duration{o.Elapsed + pause, o.Elapsed + pause} })
		assert.Zero(t, o.run().failed, "a pause of %v", pause)
	}
}

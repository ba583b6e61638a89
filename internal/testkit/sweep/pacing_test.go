package sweep

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/flow"
)

// The sweep bounds what is lost against sarama. These tests show what is gained.

func runOurs(m mix) *outcome { return newWorld(m, newOurs).run() }

// start returns our only producer, in a world that has yet to run.
func start(m mix) (o *ours) {
	newWorld(m, func(w *world) producer {
		o = newOurs(w).(*ours)
		return o
	})
	return o
}

func (o *outcome) p99() time.Duration { return o.latencies.quantile(0.99) }

func (m *mix) perSecond(count int) float64 { return float64(count) / m.length.Seconds() }

// pricedGap is that of a steady stream.
func (m *mix) pricedGap() time.Duration { return pricedGap(m.rate, m.rtt) }

func json(m *mix) { m.keyed, m.recordBytes, m.compressed = true, 339, 0.12 }

func TestASteadyStreamTakesOneRoundTripAndAPricedGap(t *testing.T) {
	for _, rtt := range []time.Duration{20 * ms, 70 * ms, 150 * ms} {
		for _, partitions := range []int{1, 12} {
			m := benchmarkMix(func(m *mix) { m.rtt, m.partitions = rtt, partitions })
			o := runOurs(m)
			assert.Less(t, o.p99(), rtt+m.pricedGap()+1500*us, &m)
			assert.InEpsilon(t, 1/m.pricedGap().Seconds(), m.perSecond(o.requests), 0.1, &m)
		}
	}
}

func TestSmallRequestsDoNotQueueAtABrokerCloseBy(t *testing.T) {
	m := benchmarkMix(func(m *mix) {
		m.rtt, m.jitter, m.perRequest, m.warmUp, m.length = 60*us, 50*us, 250*us, 200*ms, time.Second
	})
	assert.Less(t, runOurs(m).p99(), newWorld(m, quickSarama).run().p99()*3/4)
}

// What sarama would send keeps a queue at the broker here.
func TestNothingIsAddedAtABrokerThatIsBusyAlready(t *testing.T) {
	for _, rtt := range []time.Duration{6 * ms, 15 * ms} {
		m := benchmarkMix(func(m *mix) {
			m.prefer, m.rtt, m.replication, m.rate, m.partitions, m.arrivals = flow.LowLatency, rtt, 6*ms, 2500, 900, bursty
		})
		assert.Less(t, float64(runOurs(m).p99()), 1.5*float64(newWorld(m, quickSarama).run().p99()), &m)
	}
}

func TestLowLatencySpreadsTheWholeWindow(t *testing.T) {
	m := benchmarkMix(func(m *mix) { m.prefer = flow.LowLatency })
	assert.InEpsilon(t, maxInFlight/m.rtt.Seconds(), m.perSecond(runOurs(m).requests), 0.05)
}

func TestLowCostMergesADenseStreamIntoOneRequest(t *testing.T) {
	m := benchmarkMix(json, func(m *mix) { m.prefer = flow.LowCost })
	assert.InEpsilon(t, 1/m.rtt.Seconds(), m.perSecond(runOurs(m).requests), 0.05)
}

func TestCompressedBatchesAreSpacedByTheirPrice(t *testing.T) {
	m := benchmarkMix(json)
	o, sarama := runOurs(m), newWorld(m, quickSarama).run()
	assert.InDelta(t, 1.4, o.storedPerRecord()/sarama.storedPerRecord(), 0.1)
	assert.Less(t, o.p99(), sarama.p99()*3/4)
}

func TestThePriceOfABatchFollowsARisingLoad(t *testing.T) {
	m := benchmarkMix(json)
	o := start(benchmarkMix(json, func(m *mix) { m.rate, m.warmUp = 200, 5*time.Second }))
	o.After(3*time.Second, func() { o.rate = m.rate })
	sarama := newWorld(m, quickSarama).run()
	assert.InDelta(t, 1.4, o.run().storedPerRecord()/sarama.storedPerRecord(), 0.1)
	assert.Less(t, o.outcome.p99(), sarama.p99()*3/4)
}

func TestThousandsOfPartitionsDoNotLengthenTheGap(t *testing.T) {
	m := benchmarkMix(func(m *mix) {
		m.rate, m.partitions, m.rtt, m.perBatch, m.warmUp, m.length = 125_000, 4000, 20*ms, 0, 500*ms, 500*ms
	})
	assert.Less(t, runOurs(m).p99(), m.rtt+2*ms)
}

func TestASparseStreamIsNotHeld(t *testing.T) {
	m := benchmarkMix(func(m *mix) { m.rate = 60 })
	assert.Less(t, runOurs(m).p99(), m.rtt+ms)
}

func TestWaitingCallersAreNotHeld(t *testing.T) {
	m := benchmarkMix(func(m *mix) { m.rtt, m.arrivals, m.burst, m.length = 20*ms, callers, 64, 2*time.Second })
	assert.Less(t, runOurs(m).p99(), m.rtt+ms)
}

func TestNoQueueStandsAtASlowBroker(t *testing.T) {
	const service = 8 * ms
	for _, rtt := range []time.Duration{ms, 20 * ms, 70 * ms} {
		m := benchmarkMix(func(m *mix) {
			m.rtt, m.replication, m.rate, m.partitions, m.warmUp, m.length = rtt, service, 2000, 1, 30*time.Second, 30*time.Second
		})
		assert.Less(t, runOurs(m).p99(), rtt*11/10+3*service, &m)
	}
}

func TestThePaceRecovers(t *testing.T) {
	for name, change := range map[string]func(*world){
		"from a broker that was slow": func(w *world) {
			w.replication = 8 * ms
			w.After(time.Second, func() { w.replication = 0 })
		},
		"from a broker's pause": func(w *world) { w.cores = [brokerCores]time.Duration{w.Elapsed + time.Second, w.Elapsed + time.Second} },
		"on a longer route":     func(w *world) { w.rtt = 50 * ms },
		"on a shorter route":    func(w *world) { w.rtt = 10 * ms },
	} {
		t.Run(name, func(t *testing.T) {
			o := start(benchmarkMix(func(m *mix) { m.rtt, m.warmUp, m.length = 30*ms, 8*time.Second, 2*time.Second }))
			o.After(2*time.Second, func() { change(o.world) })
			assert.Less(t, o.run().p99(), o.rtt+o.pricedGap()+1500*us)
		})
	}
}

// The link has room for the records, but not for the headers of many small batches.
func TestANearlyFullLinkIsKeptBusyWithoutAQueue(t *testing.T) {
	m := benchmarkMix(func(m *mix) { m.rtt, m.bandwidth = 20*ms, 1.25e6 })
	assert.Less(t, runOurs(m).p99(), m.rtt+15*ms)
}

func TestABrokerThatOftenPausesKeepsItsPace(t *testing.T) {
	for _, rtt := range []time.Duration{20 * ms, 70 * ms} {
		o := start(benchmarkMix(func(m *mix) { m.rtt, m.warmUp, m.perRequest, m.jitter = rtt, time.Second, 600*us, 500*us }))
		var pause func()
		pause = func() {
			end := o.Elapsed + seconds(o.network.ExpFloat64()*0.020)
			o.cores = [brokerCores]time.Duration{max(o.cores[0], end), max(o.cores[1], end)}
			o.After(seconds(o.network.ExpFloat64()*0.150), pause)
		}
		pause()
		assert.Greater(t, o.perSecond(o.run().requests), 2/(3*o.pricedGap().Seconds()), rtt)
		assert.Less(t, o.outcome.latencies.quantile(0.5), rtt+o.pricedGap()/2+6*ms, rtt)
	}
}

func TestSpellsOfALittleDelayDoNotSlowThePace(t *testing.T) {
	o := start(benchmarkMix(func(m *mix) { m.prefer = flow.LowLatency }))
	for at := time.Duration(0); at < o.warmUp+o.length; at += 600 * ms {
		o.After(at+300*ms, func() { o.rtt = 75 * ms })
		o.After(at+600*ms, func() { o.rtt = 70 * ms })
	}
	assert.Less(t, o.run().p99(), 80*ms)
}

func TestJitterIsNotTakenForAQueue(t *testing.T) {
	m := benchmarkMix(func(m *mix) { m.jitter = 5 * ms })
	assert.Less(t, runOurs(m).p99(), m.rtt+2*m.jitter+12*ms)
}

func TestAFleetSharesABroker(t *testing.T) {
	for _, prefer := range []flow.Prefer{flow.Balanced, flow.LowLatency} {
		m := benchmarkMix(func(m *mix) {
			m.prefer, m.producers, m.rate, m.keyed, m.perRequest, m.length = prefer, 50, 10_000, true, 250*us, 5*time.Second
		})
		assert.Less(t, runOurs(m).p99(), newWorld(m, quickSarama).run().p99()*8/10, &m)
	}
}

func TestAQuotaBringsThePaceDownToSaramas(t *testing.T) {
	for name, adjust := range map[string]func(*mix){
		"requests": func(m *mix) { m.rate, m.partitions, m.rtt, m.cpuPerSecond = 500, 1, 150*ms, 0.003 },
		"bytes":    func(m *mix) { json(m); m.bytesPerSecond = 320e3 },
	} {
		t.Run(name, func(t *testing.T) {
			m := benchmarkMix(adjust, func(m *mix) { m.warmUp = 15 * time.Second })
			o := start(m)
			assert.Less(t, o.run().p99(), newWorld(m, quickSarama).run().p99()*11/10)
			assert.Less(t, m.perSecond(o.outcome.requests), 1.1/m.rtt.Seconds())
		})
	}
}

func TestMaxRequestRateHoldsForFullRequestsToo(t *testing.T) {
	for name, adjust := range map[string]func(*mix){"a stream": json, "a backlog": bulk} {
		t.Run(name, func(t *testing.T) {
			m := benchmarkMix(adjust, func(m *mix) {
				m.tcpWindow, m.adjustOptions = 0, func(o *engine.Options) { o.MaxRequestRate, o.Conns, o.Scale = 20, 3, false }
			})
			o := runOurs(m)
			assert.InDelta(t, 20, m.perSecond(o.requests), 0.3)
			assert.Zero(t, o.failed)
		})
	}
}

func TestARouteOfManyTimesTheLengthKeepsThePace(t *testing.T) {
	o := start(benchmarkMix(func(m *mix) { m.rtt, m.rate, m.warmUp = 10*ms, 2000, 3*time.Second }))
	o.After(time.Second, func() { o.rtt = 100 * ms })
	assert.Less(t, o.run().p99(), o.rtt+o.pricedGap()+3*ms)
}

package sweep

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// bulk keeps 64 MB waiting, behind the TCP window of a broker's default socket buffer.
func bulk(m *mix) {
	m.arrivals, m.burst, m.recordBytes, m.tcpWindow, m.warmUp = callers, 640, 100_000, 112_000, 10*time.Second
}

func (m *mix) connectionsWorth(o *outcome) float64 {
	return m.perSecond(o.bytes) * m.rtt.Seconds() / float64(m.tcpWindow)
}

// limitAt returns what the engine will name as the limit at the given time.
func (o *ours) limitAt(at time.Duration) *engine.Limit {
	limit := new(engine.Limit)
	o.After(at, func() { *limit = o.engine.Limits(o.Now())[o.conns[0].state.Broker] })
	return limit
}

func TestABacklogGetsOneConnectionForEachPartition(t *testing.T) {
	o := start(benchmarkMix(bulk))
	limit := o.limitAt(o.warmUp)
	assert.InDelta(t, 12, o.connectionsWorth(o.run()), 1)
	assert.Equal(t, 12, o.outcome.connections)
	assert.Equal(t, engine.LimitBroker, *limit)
}

func TestFullBatchesFillTheWindowOfALinkWithRoom(t *testing.T) {
	o := start(benchmarkMix(bulk, func(m *mix) { m.tcpWindow, m.partitions, m.warmUp, m.length = 0, 1, time.Second, 3*time.Second }))
	limit := o.limitAt(3 * time.Second)
	assert.InEpsilon(t, maxInFlight/o.rtt.Seconds(), o.perSecond(o.run().requests), 0.05)
	assert.Equal(t, 1, o.outcome.connections)
	assert.Equal(t, engine.LimitWindow, *limit)
}

func TestOneRelaxedPartitionUsesAllConnections(t *testing.T) {
	m := benchmarkMix(bulk, func(m *mix) {
		m.partitions, m.adjustOptions = 1, func(o *engine.Options) { o.Relaxed, o.Sequencing = true, engine.SequenceNever }
	})
	assert.InDelta(t, maxConns, m.connectionsWorth(runOurs(m)), 1)
}

func TestConnectionsThatDoNotHelpAreClosedAndSeldomTriedAgain(t *testing.T) {
	o := start(benchmarkMix(bulk, func(m *mix) { m.tcpWindow, m.bandwidth, m.length = 0, 20e6, 2*time.Minute }))
	o.After(o.warmUp, func() { assert.Equal(t, 1, o.openConns()) })
	assert.Equal(t, 1+3*3, o.run().connections, "three trials")
}

func TestALightLoadGoesBackToOneConnection(t *testing.T) {
	o := start(benchmarkMix(func(m *mix) { m.rate, m.recordBytes, m.tcpWindow, m.length = 150, 100_000, 112_000, 2*time.Minute }))
	o.After(10*time.Second, func() { o.rate, o.recordBytes = 100, 100 })
	limit := o.limitAt(o.length)
	assert.Equal(t, 12, o.run().connections)
	assert.Equal(t, 1, o.openConns())
	assert.Equal(t, engine.LimitNone, *limit)
}

func TestAThrottledProducerKeepsOneConnection(t *testing.T) {
	o := start(benchmarkMix(bulk, func(m *mix) { m.length = time.Minute }))
	o.After(o.warmUp, func() { o.byteQuota.perSecond = 1e6 })
	limit := o.limitAt(o.length)
	o.After(o.length, func() { assert.Equal(t, 1, o.openConns()) })
	assert.Equal(t, 12, o.run().connections)
	assert.Equal(t, engine.LimitThrottle, *limit)
}

func TestABrokerThatLimitsConnectionsFailsNoRecord(t *testing.T) {
	o := start(benchmarkMix(bulk, func(m *mix) { m.connectionLimit, m.warmUp, m.length = 4, 20*time.Second, time.Minute }))
	assert.InDelta(t, 4, o.connectionsWorth(o.run()), 0.2)
	assert.Zero(t, o.engine.Counters().Retries)
}

func TestTheLimitOfAStream(t *testing.T) {
	for want, adjust := range map[engine.Limit]func(*mix){
		engine.LimitNone:   func(m *mix) { m.rate = 5 },
		engine.LimitPrice:  func(*mix) {},
		engine.LimitWindow: func(m *mix) { m.partitions, m.adjustOptions = 1, func(o *engine.Options) { o.MaxInFlight = 2 } },
		engine.LimitBroker: func(m *mix) { m.rtt, m.replication = ms, 8*ms },
	} {
		o := start(benchmarkMix(adjust, func(m *mix) { m.length = 2 * time.Second }))
		limit := o.limitAt(3 * time.Second)
		o.run()
		assert.Equal(t, want, *limit)
	}
}

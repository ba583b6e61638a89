package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// smallTCPWindow is what a broker's default socket buffer allows at 70 ms.
const smallTCPWindow = 650 * ms

func widening(o *engine.Options) { o.Conns, o.Scale, o.MaxRTT = rigConns, true, 8*time.Second }

func relaxed(o *engine.Options) { o.Relaxed, o.Sequencing = true, engine.SequenceNever }

// newBulkRig offers 100 MB/s.
func newBulkRig(partitions int32, adjust ...func(*engine.Options)) *rig {
	r := newRig(70*ms, fastBroker, ms, append(adjust, widening)...)
	r.recordSize, r.perMiB = 100_000, smallTCPWindow
	r.usePartitions(partitions)
	return r
}

func connectionsWorth(m *measurement, span time.Duration) float64 {
	return float64(m.bytes) / (1 << 20) * float64(smallTCPWindow) / float64(span)
}

func TestABacklogWidensToOneConnectionForEachPartition(t *testing.T) {
	r := newBulkRig(12)
	r.run(10 * time.Second)
	assert.Equal(t, 12, r.openConnections())
	assert.InDelta(t, 12, connectionsWorth(r.run(10*time.Second), 10*time.Second), 1)
	assert.Equal(t, engine.LimitBroker, r.conn.Limit(r.now()))
}

func TestOneStrictPartitionKeepsOneConnection(t *testing.T) {
	r := newBulkRig(1)
	assert.Equal(t, 1, slices.Max(r.run(time.Minute).widths))
}

func TestOneRelaxedPartitionUsesAllConnections(t *testing.T) {
	r := newBulkRig(1, relaxed)
	r.run(10 * time.Second)
	assert.InDelta(t, rigConns, connectionsWorth(r.run(10*time.Second), 10*time.Second), 1)
}

func TestConnectionsThatDoNotHelpAreClosedAndSeldomTriedAgain(t *testing.T) {
	r := newBulkRig(12)
	r.shared, r.perMiB = true, 20*ms
	assert.Equal(t, 4, slices.Max(r.run(5*time.Second).widths))
	assert.Equal(t, 1, r.openConnections())
	assert.LessOrEqual(t, len(slices.Compact(r.run(2*time.Minute).widths)), 2*3+1, "changes of width")
}

func TestALightLoadGoesBackToOneConnection(t *testing.T) {
	for name, every := range map[string]time.Duration{"light": 10 * ms, "none": time.Hour} {
		t.Run(name, func(t *testing.T) {
			r := newBulkRig(12)
			r.run(10 * time.Second)
			r.recordSize, r.every = 100, every
			r.after(2*time.Minute, func() {})
			r.run(2 * time.Minute)
			assert.Equal(t, 1, r.openConnections())
			assert.Equal(t, engine.LimitNone, r.conn.Limit(r.now()))
		})
	}
}

func TestAHealthyLinkIsNotWidened(t *testing.T) {
	for _, rtt := range []time.Duration{ms / 10, ms, 20 * ms, 150 * ms} {
		r := newRig(rtt, fastBroker, ms/5, widening)
		r.usePartitions(12)
		assert.Equal(t, 1, slices.Max(r.run(10*time.Second).widths), rtt)
		assert.Equal(t, engine.LimitNone, r.conn.Limit(r.now()), rtt)
	}
}

func TestAThrottledProducerKeepsOneConnection(t *testing.T) {
	r := newBulkRig(12)
	r.run(10 * time.Second)
	r.throttle = 100 * ms
	r.run(15 * time.Second)
	assert.Equal(t, 1, slices.Max(r.run(time.Minute).widths))
	assert.Equal(t, 1, r.openConnections())
	assert.Equal(t, engine.LimitThrottle, r.conn.Limit(r.now()))
}

func TestABrokerThatLimitsConnectionsFailsNoRecord(t *testing.T) {
	r := newBulkRig(12)
	r.connections = 4
	r.run(20 * time.Second)
	assert.InDelta(t, 4, connectionsWorth(r.run(time.Minute), time.Minute), 0.2)
	assert.Zero(t, r.engine.Counters().Retries)
}

func TestServiceTimesOverlapAtASlowBroker(t *testing.T) {
	for name, setUp := range map[string]func() *rig{
		"sparse partitions": func() *rig {
			r := newRig(ms, slowBroker, 2*ms, widening)
			r.usePartitions(12)
			return r
		},
		"relaxed": func() *rig { return newRig(ms, slowBroker, ms/5, widening, relaxed) },
	} {
		t.Run(name, func(t *testing.T) {
			r := setUp()
			assert.Greater(t, r.run(300*ms).latencies.percentile(99), 2*slowBroker)
			r.run(15 * time.Second)
			assert.Less(t, r.run(5*time.Second).latencies.percentile(99), ms+slowBroker*3/2)

			r.service, r.every = fastBroker, 2*ms
			r.run(70 * time.Second)
			assert.Equal(t, 1, r.openConnections())
		})
	}
}

func TestAWindowOfTwoOnALongLinkIsTheLimit(t *testing.T) {
	r := newRig(70*ms, fastBroker, ms, func(o *engine.Options) { o.MaxInFlight = 2 })
	r.run(3 * time.Second)
	assert.Equal(t, engine.LimitWindow, r.conn.Limit(r.now()))
}

func TestAFullWindowOnAFastBrokerIsTheLimit(t *testing.T) {
	r := newBulkRig(1, func(o *engine.Options) { o.MaxInFlight = 2 })
	r.perMiB = 0
	r.run(3 * time.Second)
	assert.Equal(t, engine.LimitWindow, r.conn.Limit(r.now()))
}

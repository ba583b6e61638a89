package sweep

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestABacklogOfPartialBatchesGetsAConnectionForEachPartition(t *testing.T) {
	for _, outstanding := range []int{4e6, 5e6, 8e6} {
		m := benchmarkMix(coldBulk(12), func(m *mix) { m.earlyUploads, m.burst, m.recordBytes = false, outstanding/10_000, 10_000 })
		o := runOurs(m)
		t.Logf("%d B: %.1f windows", outstanding, m.connectionsWorth(o))
		assert.Greater(t, m.connectionsWorth(o), 8.0, &m)
		assert.Equal(t, 12, o.connections, &m)
	}
}

// A round trip there holds a full request's bytes, and is many times the handshake's.
func TestTheWaitForAFlushIsNoBacklog(t *testing.T) {
	for recordBytes, length := range map[int]time.Duration{1000: time.Minute, 10_000: 12 * time.Minute} {
		m := benchmarkMix(func(m *mix) {
			m.rate, m.recordBytes, m.rtt, m.length = 5e6/float64(recordBytes), recordBytes, 5*ms, length
			m.flushEvery, m.upload, m.together = 250*ms, 50*ms, true
		})
		assert.Equal(t, 1, runOurs(m).connections, &m)
	}
}

// What a producer has seen before a backlog does not keep it from its uploads.
func TestAnOldRoundTripDoesNotStand(t *testing.T) {
	const bulkAt = 36 * time.Second
	for name, c := range map[string]struct {
		rtt, replication time.Duration // of the first second
		every            time.Duration // between the small records before the backlog
	}{
		"a shorter route":                 {rtt: 5 * ms, every: 100 * ms},
		"a route in a rack, then silence": {rtt: 200 * us, every: bulkAt},
		"one slow request":                {rtt: 70 * ms, replication: 2 * time.Second, every: bulkAt},
	} {
		t.Run(name, func(t *testing.T) {
			m := benchmarkMix(coldBulk(1), func(m *mix) { m.warmUp, m.burst, m.recordBytes = bulkAt+2*time.Second, 64, 1_000_000 })
			o := start(benchmarkMix(func(first *mix) {
				*first = m
				first.burst, first.recordBytes, first.rtt, first.replication = 0, 100, c.rtt, c.replication
			}))
			callers := &sender{world: o.world, producer: o, dice: o.network}
			callers.next = func() {}
			for at := time.Duration(0); at < bulkAt; at += c.every {
				o.After(at, callers.send)
			}
			o.After(time.Second, func() { o.rtt, o.replication = m.rtt, 0 })
			o.After(bulkAt, func() {
				o.mix = m
				callers.start()
			})
			worth := m.connectionsWorth(o.run())
			t.Logf("%.1f windows", worth)
			assert.Greater(t, worth, 6.5)
		})
	}
}

func TestABacklogAtASlowSerialBrokerGetsMoreConnections(t *testing.T) {
	for _, c := range []struct{ rtt, service time.Duration }{{ms, 8 * ms}, {20 * ms, 50 * ms}, {ms, 450 * ms}, {70 * ms, 450 * ms}} {
		m := benchmarkMix(bulk, func(m *mix) { m.tcpWindow, m.rtt, m.replication, m.length = 0, c.rtt, c.service, 4*time.Second })
		assert.Greater(t, m.perSecond(runOurs(m).bytes)*c.service.Seconds()/maxBatchBytes, 9.0, "requests served at a time in %v", &m)
	}
}

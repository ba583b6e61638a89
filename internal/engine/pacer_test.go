package engine_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	ms         = time.Millisecond
	fastBroker = 100 * time.Microsecond
	slowBroker = 8 * ms
)

func TestPacerSpreadsTheWholeWindowOverALongLink(t *testing.T) {
	r := newRig(70*ms, fastBroker, ms/4)
	r.run(time.Second)
	assert.Equal(t, rigWindow, r.conn.Stats().Window)

	m, gap := r.run(10*time.Second), 70*ms/rigWindow
	assert.InEpsilon(t, gap, m.gaps().percentile(1), 0.05)
	assert.InEpsilon(t, gap, m.gaps().percentile(90), 0.05)
	assert.InEpsilon(t, gap, m.waits.percentile(99), 0.1)
}

func TestPacerChecksTheLinkWithoutStalling(t *testing.T) {
	r := newRig(70*ms, fastBroker, ms/4)
	r.run(time.Second)

	m := r.run(10 * time.Second)
	assert.Less(t, slices.Min(m.windows), rigWindow, "no check took place")
	assert.Less(t, m.waits.percentile(100), 5*ms)
}

func TestPacerKeepsNoStandingQueueAtASlowBroker(t *testing.T) {
	for _, rtt := range []time.Duration{ms, 20 * ms, 70 * ms} {
		t.Run(fmt.Sprint(rtt), func(t *testing.T) {
			r := newRig(rtt, slowBroker, 2*ms)
			r.run(2 * time.Second)
			for range 3 {
				m := r.run(time.Minute)
				assert.LessOrEqual(t, m.queueing.percentile(50), slowBroker/2)
				assert.Less(t, m.queueing.percentile(100), 2*slowBroker)
				assert.Less(t, m.latencies.percentile(99), rtt+4*slowBroker)
				assert.Equal(t, rtt+slowBroker, r.conn.Stats().BaseRTT)
			}
		})
	}
}

func TestPacerFollowsABrokerThatSlowsDownAndRecovers(t *testing.T) {
	r := newRig(70*ms, fastBroker, ms)
	r.run(2 * time.Second)

	r.service = slowBroker
	r.run(2 * time.Second)
	assert.Less(t, r.run(5*time.Second).queueing.percentile(100), 2*slowBroker)

	r.service = fastBroker
	r.run(3 * time.Second)
	assert.Less(t, r.run(5*time.Second).waits.percentile(99), 3*ms)
}

func TestPacerFollowsALinkThatChanges(t *testing.T) {
	r := newRig(0, fastBroker, ms/4)
	for _, rtt := range []time.Duration{10 * ms, 100 * ms, 10 * ms} {
		r.rtt = rtt
		r.run(time.Second)
		assert.Equal(t, rtt+fastBroker, r.conn.Stats().BaseRTT)
		assert.Less(t, r.run(2*time.Second).latencies.percentile(99), rtt+rtt/8)
	}
}

// The link has room for the records, but not for the headers of many small batches.
func TestPacerDoesNotTakeAGrowingQueueForASlowerLink(t *testing.T) {
	for _, rtt := range []time.Duration{20 * ms, 70 * ms} {
		r := newRig(rtt, 0, ms/5)
		r.usePartitions(12)
		r.recordSize = 209
		r.run(time.Second)

		r.perMiB, r.perBatch, r.service = 839*ms, 56*us, 50*us
		r.run(3 * time.Second)
		m := r.run(10 * time.Second)
		assert.Less(t, m.latencies.percentile(99), rtt+30*ms, rtt)
	}
}

func TestPacerSeldomRetriesAWindowThatQueuedAtANearBroker(t *testing.T) {
	for rtt := ms; rtt < 3*ms; rtt += ms / 4 {
		r := newRig(rtt, slowBroker, ms/5)
		r.jitter = ms / 4
		r.run(2 * time.Second)
		m := r.run(10 * time.Second)
		assert.Less(t, m.latencies.percentile(99), 2*(rtt+slowBroker)+2*ms, rtt)
	}
}

func TestPacerLeavesABrokerThatPausesTimeToCatchUp(t *testing.T) {
	const rtt, service, pause = 20 * ms, 3 * ms, 15 * ms
	r := newRig(rtt, service, ms/5)
	var stall func()
	stall = func() {
		r.wires[0].brokerFree = max(r.wires[0].brokerFree, r.elapsed) + pause
		r.after(150*ms+r.dice.upTo(100*ms), stall)
	}
	stall()
	r.run(3 * time.Second)

	m := r.run(20 * time.Second)
	assert.GreaterOrEqual(t, m.gaps().percentile(5), 2*service)
	assert.Less(t, m.latencies.percentile(50), rtt+3*service)
}

func TestPacerDoesNotTakeJitterForAQueue(t *testing.T) {
	r := newRig(70*ms, fastBroker, ms)
	r.jitter = 5 * ms
	r.run(2 * time.Second)

	m := r.run(30 * time.Second)
	assert.GreaterOrEqual(t, slices.Min(m.windows), rigWindow/3)
	assert.Less(t, m.waits.percentile(99), 2*r.jitter)
}

func TestPacerFindsAQueueThroughJitter(t *testing.T) {
	r := newRig(70*ms, slowBroker, ms)
	r.jitter = 5 * ms
	r.run(2 * time.Second)
	assert.Less(t, r.run(30*time.Second).queueing.percentile(90), slowBroker)
}

func TestFullBatchesOpenTheWindowEvenAtASlowBroker(t *testing.T) {
	r := newRig(70*ms, slowBroker, ms)
	r.recordSize = rigBatchSize
	r.run(600 * ms)
	assert.Equal(t, rigWindow, r.conn.Stats().Window)

	r.recordSize = 1
	r.run(8 * time.Second)
	assert.Less(t, r.run(time.Second).queueing.percentile(100), 2*slowBroker, "the window stayed open after the backlog")
}

func TestABacklogDoesNotQueueUntilRequestsExpire(t *testing.T) {
	r := newRig(70*ms, 200*ms, 50*ms)
	r.recordSize = rigBatchSize
	// The window goes on growing for the round trip that it takes to learn of MaxRTT.
	assert.Less(t, r.run(time.Minute).queueing.percentile(100), 2*rigMaxRTT+r.service)
}

func TestPartialRequestsOnABusyConnectionAreAMillisecondApart(t *testing.T) {
	r := newRig(4*ms, 0, ms/50)
	r.run(200 * ms)
	gaps := r.run(time.Second).gaps()
	assert.Equal(t, ms, gaps.percentile(0))
	assert.Equal(t, ms, gaps.percentile(99))
}

func TestALightLoadDoesNotWait(t *testing.T) {
	r := newRig(70*ms, fastBroker, 20*ms)
	r.run(time.Second)
	assert.Zero(t, r.run(30*time.Second).waits.percentile(100))
}

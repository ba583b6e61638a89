package flow_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
)

const deliveryTimeout = 8 * time.Second

var backlog = flow.Queue{Records: 1000, Batches: 2, NextBytes: 20_000, Full: true}

// narrow has carried a backlog at 100 KB/s for some time.
func narrow(length time.Duration) *path {
	p := newPath(flow.Balanced, func(p *flow.Params) { p.DeliveryTimeout = deliveryTimeout })
	p.run(stream, time.Second).idle()
	p.bytesPerSecond = 100e3
	p.send(backlog)
	p.idle()
	return p.run(backlog, length)
}

func (p *path) isTooLate(bytes int, age time.Duration) bool {
	return p.IsTooLate(bytes, p.now.Add(-age), p.now)
}

func TestANarrowLinkKeepsBytesInFlightWithinAQuarterOfTheTimeout(t *testing.T) {
	p := narrow(time.Minute).run(backlog, time.Minute)
	assert.InEpsilon(t, 30*time.Second/4, p.mostWait, 0.1, "until a record is late, only RequestTimeout counts")
	p.late = true
	p.run(backlog, time.Minute).run(backlog, 2*time.Minute)
	assert.Less(t, p.mostWait, deliveryTimeout/4)
	assert.InEpsilon(t, 100e3*120, p.sent*backlog.NextBytes, 0.03)
	assert.Less(t, p.BaseRTT(), 4*roundTrip, "our own queue is not the route")
}

func TestALongerRouteIsFoundBehindABacklog(t *testing.T) {
	p := narrow(5 * time.Second)
	p.travel = time.Second
	assert.Greater(t, p.run(backlog, 20*time.Second).BaseRTT(), p.travel)
}

func TestALightLoadMeasuresNoCapacity(t *testing.T) {
	for _, steps := range []time.Duration{1, 50} { // A route changes at once, and a radio link by degrees.
		p := newPath(flow.Balanced, func(p *flow.Params) { p.RequestTimeout, p.DeliveryTimeout = deliveryTimeout, deliveryTimeout })
		p.run(stream, time.Second)
		for range steps {
			p.travel += time.Second / steps
			p.run(stream, 2*time.Second/steps)
		}
		p.run(stream, time.Second)
		assert.Greater(t, p.Plan(p.queue(stream), p.now).MaxBytes, requestBytes)
		p.OnTooLate(p.now)
		assert.False(t, p.isTooLate(10_000, deliveryTimeout-1100*ms))
	}
}

func TestARateIsForgotten(t *testing.T) {
	p := newPath(flow.Balanced)
	p.run(flow.Queue{NextBytes: requestBytes, Full: true}, 3*roundTrip).idle()
	assert.Greater(t, p.Plan(flow.Queue{}, p.now).MaxBytes, 10*requestBytes)
	p.run(stream, 11*time.Second)
	assert.Less(t, p.Plan(flow.Queue{}, p.now).MaxBytes, 3*requestBytes)
}

func TestARecordIsTooLateOnlyIfTheLinkCannotDeliverIt(t *testing.T) {
	p := narrow(6 * time.Second)
	assert.False(t, p.isTooLate(200_000, 7*time.Second), "no forecast fails the first record")
	p.OnTooLate(p.now)
	assert.False(t, p.isTooLate(200_000, 3*time.Second), "it takes 2 s")
	assert.True(t, p.isTooLate(200_000, 5*time.Second), "with a margin")
	assert.False(t, p.isTooLate(requestBytes, 0), "only sending can show that nothing is in time")

	p.bytesPerSecond = 0
	p.idle()
	p.OnTooLate(p.now)
	p.run(stream, time.Second)
	assert.False(t, p.isTooLate(200_000, 5*time.Second), "and no longer")
	p.bytesPerSecond = 100e3
	p.send(backlog)
	p.idle()
	assert.False(t, p.isTooLate(200_000, 7*time.Second), "nor in the next backlog")
}

func TestAnOverloadDoesNotOutlastALongSilence(t *testing.T) {
	p := narrow(6 * time.Second)
	p.idle()
	p.OnTooLate(p.now)
	p.now = p.now.Add(time.Hour)
	assert.False(t, p.run(backlog, 6*time.Second).isTooLate(200_000, 7*time.Second))
}

func TestAFullLinkIsNotToppedUpWithSmallRequests(t *testing.T) {
	p := narrow(time.Minute)
	limit := p.Plan(flow.Queue{}, p.now).MaxBytes
	holdAt := func(inFlight, waiting int) flow.Hold {
		hold, _ := p.CanSend(flow.Queue{Requests: 1, Bytes: inFlight, NextBytes: 100, IdleBytes: waiting, Full: true}, p.now)
		return hold
	}
	assert.Equal(t, flow.HoldLink, holdAt(limit-1000, limit))
	assert.Equal(t, flow.HoldNone, holdAt(limit-1000, 1000))
	assert.Equal(t, flow.HoldNone, holdAt(limit/2, limit))
}

// flushing is a broker close by that holds its responses for a timer.
func flushing() *path {
	p := newPath(flow.LowLatency)
	p.handshake, p.travel, p.flushEvery = ms, ms, 250*ms
	return p.run(stream, 8*time.Second)
}

func TestTheBytesInFlightLastUntilAFlush(t *testing.T) {
	bulk := flow.Queue{Records: 1000, Batches: 2, NextBytes: requestBytes, Full: true}
	p := flushing().run(flow.Queue{Records: 1000, Batches: 2, NextBytes: requestBytes / 4}, 2*time.Second)
	assert.Greater(t, p.Plan(bulk, p.now).MaxBytes, 32*requestBytes/4)
}

func TestTheRequestsInFlightLastUntilAFlush(t *testing.T) {
	p := flushing()
	for range 100 {
		before := p.now
		assert.Less(t, p.run(stream, 0).now.Sub(before), p.flushEvery/4)
	}
}

// pause holds one response up for so long.
func (p *path) pause(q flow.Queue, length time.Duration) *path {
	p.idle()
	p.travel += length
	p.send(q)
	p.idle()
	p.travel -= length
	return p
}

func TestOnePauseHardlySlowsAStream(t *testing.T) {
	p := settled(flow.Balanced, stream).pause(stream, 2*time.Second).run(stream, 2*time.Second)
	assert.GreaterOrEqual(t, p.run(stream, 10*roundTrip).sent, 70)
}

func TestALongPauseLetsNoMoreIntoFlightThanTheLinkClearsInTime(t *testing.T) {
	const rate = 1e6
	load := flow.Queue{Records: 500, Batches: 2, NextBytes: 8000}
	p := newPath(flow.Balanced)
	p.bytesPerSecond = rate
	p.run(load, time.Second).pause(stream, 8*time.Second).run(load, time.Second)
	assert.Less(t, p.Plan(backlog, p.now).MaxBytes, int(rate*15), "half of RequestTimeout")
}

func TestOnANarrowLinkARequestTakesAShareOfThePartitions(t *testing.T) {
	q := flow.Queue{Records: 500, Batches: 20, NextBytes: 50_000}
	p := settled(flow.Balanced, stream)
	assert.Greater(t, p.Plan(q, p.now).MaxBatches, q.Batches)
	p.bytesPerSecond = 1e6
	assert.Equal(t, 4, p.run(q, 3*time.Second).Plan(q, p.now).MaxBatches)
}

func TestPartitionsAreSharedOutOnlyWhereRequestsTravel(t *testing.T) {
	q := flow.Queue{Records: 500, Batches: 20, NextBytes: 50_000}
	for travel, shared := range map[time.Duration]bool{flow.MinGap / 2: false, 3 * flow.MinGap: true} {
		p := newPath(flow.Balanced)
		p.handshake, p.travel = travel, travel
		p.run(stream, time.Second).bytesPerSecond = 1e6
		plan := p.run(q, 3*time.Second).Plan(q, p.now)
		assert.Equal(t, shared, plan.MaxBatches == 4, "%d batches over %v", plan.MaxBatches, travel)
	}
}

func TestOurOwnQueueIsNoStall(t *testing.T) {
	p := narrow(time.Minute)
	assert.Less(t, p.Snapshot(p.now).Stall, 100*ms, "half of a request's time")
}

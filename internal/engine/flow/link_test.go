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
	return p.IsTooLate(flow.Queue{NextBytes: bytes, Load: 1}, p.now.Add(-age), p.now)
}

func TestANarrowLinkKeepsBytesInFlightWithinAQuarterOfTheTimeout(t *testing.T) {
	p := narrow(time.Minute).run(backlog, 2*time.Minute)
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
		p := newPath(flow.Balanced, func(p *flow.Params) { p.DeliveryTimeout = deliveryTimeout })
		p.run(stream, time.Second)
		for range steps {
			p.travel += time.Second / steps
			p.run(stream, 2*time.Second/steps)
		}
		p.run(stream, time.Second)
		assert.Greater(t, p.Plan(p.queue(stream), p.now).MaxBytes, requestBytes)
		assert.False(t, p.isTooLate(10_000, deliveryTimeout/2))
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
	assert.False(t, p.isTooLate(200_000, 5*time.Second), "it takes 2 s")
	assert.False(t, p.isTooLate(requestBytes, 0), "only sending can show that nothing is in time")
	assert.True(t, p.isTooLate(200_000, 7*time.Second))
	p.OnTooLate()
	assert.True(t, p.isTooLate(200_000, 5*time.Second), "in an overload, with a margin")

	p.bytesPerSecond = 0
	p.idle()
	p.run(stream, time.Second)
	assert.False(t, p.isTooLate(200_000, 5*time.Second), "and no longer")
}

func TestAForecastAllowsForWhatHasPassedAndForIdleConnections(t *testing.T) {
	p := narrow(6 * time.Second)
	behind, accepted := flow.Queue{Bytes: 200_000, NextBytes: 100_000, Load: 1}, p.now.Add(-5500*ms)
	assert.True(t, p.IsTooLate(behind, accepted, p.now))
	assert.False(t, p.IsTooLate(behind, accepted.Add(time.Second), p.now.Add(time.Second)))
	behind.Load = 0.5
	assert.False(t, p.IsTooLate(behind, accepted, p.now))

	p.idle()
	p.now, behind.Load = p.now.Add(5*time.Second), 1
	p.send(backlog)
	assert.True(t, p.IsTooLate(behind, p.now.Add(-5500*ms), p.now), "nothing has passed while it was idle")
}

func TestOneSlowResponseMayBeAPauseOfTheBroker(t *testing.T) {
	assert.False(t, narrow(0).isTooLate(200_000, 7*time.Second))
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

func TestOurOwnQueueIsNoStall(t *testing.T) {
	p := narrow(time.Minute)
	assert.Less(t, p.Snapshot(p.now).Stall, 100*ms, "half of a request's time")
}

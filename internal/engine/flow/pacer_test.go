package flow_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// stream is worth ten requests in a round trip.
var stream = flow.Queue{Records: 500, Batches: 2, NextBytes: 100}

func settled(prefer flow.Prefer, q flow.Queue) *path { return newPath(prefer).run(q, 100*roundTrip) }

func TestGapFallsWithTheSquareRootOfTheRecords(t *testing.T) {
	for records, want := range map[int]time.Duration{
		5:    roundTrip / 4, // the cap
		125:  roundTrip / 5,
		500:  roundTrip / 10,
		2000: roundTrip / 20,
	} {
		q := flow.Queue{Records: records, Batches: 2}
		p := settled(flow.Balanced, q)
		hold, due := p.CanSend(p.queue(q), p.now)
		assert.Equal(t, flow.HoldPrice, hold, "%d records", records)
		assert.InDelta(t, want, due.Sub(p.now), float64(time.Microsecond), "%d records", records)
	}
}

func TestLowLatencySpreadsTheWholeWindow(t *testing.T) {
	p := settled(flow.LowLatency, stream)
	q := stream
	q.Requests = 1
	_, due := p.CanSend(q, p.now)
	assert.Equal(t, roundTrip/32, due.Sub(p.now))
}

func TestNoPriceHoldsWhatSaramaWouldSend(t *testing.T) {
	for _, prefer := range []flow.Prefer{flow.Balanced, flow.LowLatency, flow.LowCost} {
		p := settled(prefer, flow.Queue{Records: 4, Batches: 4})
		for name, q := range map[string]flow.Queue{
			"an idle connection":       {Records: 1, Batches: 1},
			"an idle partition":        {Requests: 4, Records: 5, Batches: 5, IdleBytes: 100},
			"a full batch":             {Requests: 1, Records: 1000, Batches: 2, NextBytes: requestBytes, Full: true},
			"the end of a transaction": {Requests: 1, Records: 2, Batches: 2, Last: true},
		} {
			hold, _ := p.CanSend(q, p.now)
			assert.Equal(t, flow.HoldNone, hold, "%s, preference %d", name, prefer)
		}
	}
}

func TestThrottleMeansLowCostForSomeMinutes(t *testing.T) {
	p := settled(flow.LowLatency, stream)
	p.OnThrottle(p.now)
	hold, due := p.CanSend(p.queue(stream), p.now.Add(time.Minute))
	assert.Equal(t, flow.HoldPrice, hold)
	assert.Zero(t, due, "only a response ends the wait")
	hold, _ = p.CanSend(flow.Queue{Requests: 1, Records: 500, Batches: 2}, p.now.Add(10*time.Minute))
	assert.Equal(t, flow.HoldNone, hold)
}

func TestLowCostMergesRequestsOnlyWhileThatIsFree(t *testing.T) {
	dense := flow.Queue{Requests: 1, Records: 400, Batches: 4, IdleBytes: 100}
	p := settled(flow.LowCost, stream)
	hold, _ := p.CanSend(dense, p.now)
	assert.Equal(t, flow.HoldPrice, hold)

	p.service = roundTrip
	hold, _ = p.run(stream, 3*time.Second).CanSend(dense, p.now)
	assert.Equal(t, flow.HoldNone, hold)
	dense.Requests = 0
	assert.Equal(t, 2, p.Plan(dense, p.now).MaxBatches)
}

func TestACleanLinkNeedsNoPair(t *testing.T) {
	assert.Zero(t, settled(flow.Balanced, stream).pairs)
}

func TestDelayThatIsNotOursKeepsThePace(t *testing.T) {
	p := settled(flow.Balanced, stream)
	p.travel = 4 * roundTrip
	p.run(stream, 2*time.Second).run(stream, 10*p.travel)
	assert.InDelta(t, 100, p.sent, 5)
}

func TestRequestsArriveAsASlowBrokerBecomesFree(t *testing.T) {
	for _, travel := range []time.Duration{4 * ms, roundTrip} {
		p := newPath(flow.LowLatency)
		p.handshake, p.travel, p.service = travel, travel, 16*ms
		p.run(stream, 8*time.Second).run(stream, 100*p.service)
		assert.InDelta(t, 100, p.sent, 2, travel)
		assert.Less(t, p.mostWait, p.service/3, travel)
	}
}

func TestTheQueueOfABrokerThatSlowsDownIsDrained(t *testing.T) {
	p := settled(flow.LowLatency, stream)
	p.service = 16 * ms
	p.run(stream, 8*time.Second).run(stream, time.Second)
	assert.Less(t, p.mostWait, p.service/3)
}

func TestThePaceRecoversWithTheBroker(t *testing.T) {
	p := newPath(flow.Balanced)
	p.service = 40 * ms
	p.run(stream, 20*time.Second).service = 0
	p.run(stream, 2*time.Second)
	p.travel = 2 * roundTrip // which must not bring the old service time back
	p.run(stream, time.Second).run(stream, 10*p.travel)
	assert.InDelta(t, 100, p.sent, 5)
}

func TestPairsGrowRare(t *testing.T) {
	p := newPath(flow.LowLatency)
	p.service = 8 * ms
	p.run(stream, 10*time.Second).run(stream, 10*time.Second)
	assert.Less(t, p.pairs, p.sent/200)
}

func TestPairsThatCostARoundTripAreRareAtOnce(t *testing.T) {
	p := newPath(flow.Balanced)
	p.handshake, p.travel, p.service = ms, ms, 250*ms
	assert.Equal(t, 2, p.run(stream, time.Minute).pairs, "one to measure, and one to agree")
}

// There, a second request would only wait, and its records could have joined a later one.
func TestABrokerThatIsAllOfTheRoundTripGetsOneRequestAtATime(t *testing.T) {
	p, q := newPath(flow.Balanced), stream
	p.handshake, p.travel, p.service, q.IdleBytes = ms, ms, 100*ms, 100
	p.run(q, 15*time.Second).run(q, 2*time.Second)
	assert.Equal(t, p.sent, p.alone)
}

func TestBeyondTheWindowARequestHoldsOnlyWhatSaramaWouldSend(t *testing.T) {
	p, q := newPath(flow.Balanced), stream
	p.service = 40 * ms
	p.run(stream, 5*time.Second)
	q.IdleBytes = 100
	assert.True(t, p.Plan(p.queue(q), p.now).IdleOnly)
	p.idle()
	assert.False(t, p.Plan(p.queue(q), p.now).IdleOnly)
}

func TestWhatSaramaWouldSendWaitsOnlyUntilTheBrokerIsFree(t *testing.T) {
	p, q := newPath(flow.Balanced), stream
	p.service, q.IdleBytes = 50*ms, 100
	p.run(q, 20*time.Second)
	for hold := flow.HoldNone; hold == flow.HoldNone; p.send(q) {
		var due mono.Time
		if hold, due = p.CanSend(p.queue(q), p.now); hold != flow.HoldNone {
			assert.True(t, due.After(p.now), "it does not wait for a response")
		}
	}
}

func TestSmallBatchesThatFillARequestAreNotHeld(t *testing.T) {
	for prefer, want := range map[flow.Prefer]flow.Hold{flow.Balanced: flow.HoldNone, flow.LowCost: flow.HoldPrice} {
		p := settled(prefer, stream)
		hold, _ := p.CanSend(flow.Queue{Requests: 20, Records: 5000, Batches: 5000, IdleBytes: requestBytes}, p.now)
		assert.Equal(t, want, hold)
	}
}

func TestAnUnevenServiceIsNotTakenForThePath(t *testing.T) {
	p := newPath(flow.Balanced)
	p.handshake, p.travel, p.service = ms, 40*ms, 100*ms // as if pairs had met the quicker requests
	assert.Equal(t, 1, p.run(stream, 15*time.Second).Snapshot(p.now).Window)
}

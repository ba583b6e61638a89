package flow_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
)

// These tests show each limit alone. Package sweep has them at work together.

const (
	roundTrip    = 80 * time.Millisecond
	requestBytes = 1 << 20
)

// path is a pacer on a virtual clock, behind which a broker answers at once.
type path struct {
	*flow.Pacer
	now time.Time
}

// exchange sends one request alone, and gets its response.
func (p *path) exchange(bytes int, rtt time.Duration) {
	token := p.OnSent(flow.Queue{Requests: 1, Bytes: bytes}, p.now)
	p.now = p.now.Add(rtt)
	p.OnResponse(token, p.now)
}

// settled returns a pacer that has carried q for long enough to find that nothing queues,
// and has just sent a request.
func settled(prefer flow.Prefer, q flow.Queue) *path {
	p := &path{now: time.Unix(1, 0), Pacer: flow.NewPacer(flow.Params{
		Prefer: prefer, MaxInFlight: 32, OpenRequests: 5, RequestBytes: requestBytes, RequestTimeout: 30 * time.Second,
	})}
	type request struct {
		token flow.Token
		due   time.Time
	}
	var inFlight []request
	for end := p.now.Add(100 * roundTrip); ; p.now = p.now.Add(100 * time.Microsecond) {
		for len(inFlight) > 0 && !inFlight[0].due.After(p.now) {
			p.OnResponse(inFlight[0].token, p.now)
			inFlight = inFlight[1:]
		}
		q.Requests = len(inFlight)
		if hold, _ := p.CanSend(q, p.now); hold == flow.HoldNone {
			q.Requests++
			inFlight = append(inFlight, request{p.OnSent(q, p.now), p.now.Add(roundTrip)})
			if p.now.After(end) {
				return p
			}
		}
	}
}

func TestGapFallsWithTheSquareRootOfTheRecords(t *testing.T) {
	for records, want := range map[int]time.Duration{
		5:    roundTrip / 4, // the cap
		125:  roundTrip / 5,
		500:  roundTrip / 10,
		2000: roundTrip / 20,
	} {
		q := flow.Queue{Requests: 1, Records: records, Batches: 2}
		p := settled(flow.Balanced, q)
		hold, due := p.CanSend(q, p.now)
		assert.Equal(t, flow.HoldPrice, hold, "%d records", records)
		assert.InDelta(t, want, due.Sub(p.now), float64(time.Microsecond), "%d records", records)
	}
}

func TestLowLatencySpreadsTheWholeWindow(t *testing.T) {
	q := flow.Queue{Requests: 1, Records: 125, Batches: 2}
	p := settled(flow.LowLatency, q)
	_, due := p.CanSend(q, p.now)
	assert.Equal(t, roundTrip/32, due.Sub(p.now))
}

func TestNoPriceHoldsWhatSaramaWouldSend(t *testing.T) {
	for _, prefer := range []flow.Prefer{flow.Balanced, flow.LowLatency, flow.LowCost} {
		p := settled(prefer, flow.Queue{Records: 4, Batches: 4})
		for name, q := range map[string]flow.Queue{
			"an idle connection": {Records: 1, Batches: 1},
			"an idle partition":  {Requests: 4, Records: 5, Batches: 5, IdlePartition: true},
			"a full batch":       {Requests: 1, Records: 1000, Batches: 2, NextBytes: requestBytes, Full: true},
		} {
			hold, _ := p.CanSend(q, p.now)
			assert.Equal(t, flow.HoldNone, hold, "%s, preference %d", name, prefer)
		}
	}
}

func TestThrottleMeansLowCostForSomeMinutes(t *testing.T) {
	q := flow.Queue{Requests: 1, Records: 500, Batches: 2}
	p := settled(flow.LowLatency, q)
	p.OnThrottle(p.now)
	hold, due := p.CanSend(q, p.now.Add(time.Minute))
	assert.Equal(t, flow.HoldPrice, hold)
	assert.Zero(t, due, "only a response ends the wait")
	hold, _ = p.CanSend(q, p.now.Add(10*time.Minute))
	assert.Equal(t, flow.HoldNone, hold)
}

func TestNarrowLinkKeepsBytesInFlightWithinTheTimeout(t *testing.T) {
	p := settled(flow.Balanced, flow.Queue{Records: 500, Batches: 2})
	full := flow.Queue{Requests: 1, Bytes: 400_000, NextBytes: 400_000, Full: true}
	hold, _ := p.CanSend(full, p.now)
	assert.Equal(t, flow.HoldNone, hold)

	p.exchange(400_000, 4*time.Second)
	assert.Equal(t, 750_000, p.Snapshot(p.now).MaxBytes, "100 KB/s for a quarter of 30 s")
	hold, _ = p.CanSend(full, p.now)
	assert.Equal(t, flow.HoldLink, hold)

	assert.Equal(t, roundTrip, p.Drain(400_000), "one slow response may be a pause of the broker")
	p.exchange(400_000, 4*time.Second)
	assert.Equal(t, 8*time.Second, p.Drain(400_000), "with a margin")
}

package flow

import (
	"cmp"
	"math"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file is the pacer's part in a backlog: it sets the link's measurements against the timeouts.

// maxBytes aims for a share of the shorter timeout, but two base round trips are needed to fill the
// link. A backlog hides a longer route, so now and then a request goes alone (BBR's ProbeRTT).
func (p *Pacer) maxBytes(now mono.Time) int {
	if p.isBaseHidden(now) {
		return 0
	}
	timeout, base := p.params.RequestTimeout, p.BaseRTT()
	return p.link.maxBytes(p.unqueued(), max(p.horizon(), min(2*base, timeout/2)), p.params.RequestBytes)
}

// unqueued is how long a round trip can be without a queue of ours.
func (p *Pacer) unqueued() time.Duration { return p.BaseRTT() + p.link.stall.value() }

// noteStall takes what a round trip has beyond the base, as far as nothing was answered meanwhile. On a
// full link the request's bytes explain that silence. What a stall adds to the window clears within the horizon.
func (p *Pacer) noteStall(t Token, rtt time.Duration, now mono.Time) {
	late, silence := rtt-cmp.Or(p.BaseRTT(), rtt), now.Sub(p.lastResponse)-p.link.transferTime(t.size)
	p.link.stall.add(max(min(late, silence, p.horizon()/linkGain), 0), linkMemory/2, now)
}

// hasRoom reports whether the link takes the next request. Filling each bit of room as it opens would
// make ever smaller ones, so it waits for room for a whole request, or for half of all that the link
// takes. TCP avoids its silly window syndrome in the same way.
func (p *Pacer) hasRoom(q Queue, now mono.Time) bool {
	limit := p.maxBytes(now)
	return q.Bytes+max(q.NextBytes, min(q.IdleBytes, p.params.RequestBytes, limit/2)) <= limit
}

func (p *Pacer) isBaseHidden(now mono.Time) bool {
	return p.link.isSaturated() && now.Sub(p.roundTrips.base.began) > linkMemory
}

func (p *Pacer) horizon() time.Duration {
	return Horizon(min(p.params.RequestTimeout, cmp.Or(p.params.DeliveryTimeout, math.MaxInt64)))
}

// isSlow reports whether a round trip has measured what the link can carry. That takes many bytes, and two of
// three signs: a full batch was waiting, the round trip has multiplied, or it is on its way to the horizon.
func (p *Pacer) isSlow(t Token, rtt time.Duration) bool {
	multiplied, long := rtt > linkGain*cmp.Or(p.unqueued(), rtt), rtt > p.horizon()/linkGain
	return t.bytes >= LargeBatchBytes && (multiplied && long || t.backlog && (multiplied || long))
}

// OnLoss implements [Controller].
func (p *Pacer) OnLoss(oldest Token, now mono.Time) {
	if oldest.bytes >= LargeBatchBytes && now.Sub(oldest.sentAt) > Horizon(p.params.RequestTimeout) {
		p.link.onResponse(oldest, true, now) // The link carries less than this would mean.
	}
}

// OnShared implements [Controller].
func (p *Pacer) OnShared(before Snapshot, share float64) {
	p.link, p.roundTrips = before.link, before.roundTrips
	p.link.rate *= share
}

// IsTooLate implements [Controller]. If the bytes could not be answered in the whole of the
// timeout either, only sending can show otherwise.
//
// Once the link is overloaded, some records fail whichever are sent. It then allows for a rate that
// halves, so that they fail unsent, and not in flight with an unknown outcome. Until then it
// forecasts the best case: connections may share one link, so that each gets what the others leave.
func (p *Pacer) IsTooLate(q Queue, accepted, now mono.Time) bool {
	timeout, needed := p.params.DeliveryTimeout, p.BaseRTT()
	switch {
	case p.link.overloaded:
		needed = 2 * max(needed, p.link.transferTime(q.Bytes+q.NextBytes))
	case p.link.standing:
		ahead := max(p.link.transferTime(q.Bytes)-now.Sub(p.progressAt), 0)
		needed = max(needed, scale(ahead+p.link.transferTime(q.NextBytes), q.Load))
	}
	return now.Sub(accepted)+needed > timeout && needed < timeout
}

// OnTooLate implements [Controller].
func (p *Pacer) OnTooLate() { p.link.overloaded = p.link.backlog }

package flow

import (
	"cmp"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file is the pacer's part in a backlog: it sets the link's measurements against the timeouts.

// maxBytes aims for the horizon, but two base round trips are needed to fill the link. A backlog
// hides a longer route, so now and then a request goes alone (BBR's ProbeRTT).
func (p *Pacer) maxBytes(now mono.Time) int {
	if p.isBaseHidden(now) {
		return 0
	}
	filling := min(2*p.BaseRTT(), p.params.RequestTimeout/2)
	return p.link.maxBytes(p.unqueued(), max(p.horizon(), filling), p.params.RequestBytes)
}

// unqueued is how long a round trip can be without a queue of ours.
func (p *Pacer) unqueued() time.Duration { return p.BaseRTT() + p.link.stall.value() }

// noteStall takes what a round trip has beyond the base, as far as nothing was answered meanwhile. On a
// narrow link the request's bytes explain that. What a stall adds to the window clears within the horizon.
func (p *Pacer) noteStall(t Token, rtt time.Duration, now mono.Time) {
	late := min(rtt-cmp.Or(p.BaseRTT(), rtt), now.Sub(p.lastResponse)) - p.link.transferTime(t.size)
	p.link.stall.add(min(max(late, 0), Horizon(p.params.RequestTimeout)/linkGain), linkMemory/2, now)
}

// hasRoom reports whether the link takes the next request. Filling each bit of room as it opens would
// make ever smaller ones, so it waits for room for a whole request, or for half of all that the link
// takes. TCP avoids its silly window syndrome in the same way.
func (p *Pacer) hasRoom(q Queue, now mono.Time) bool {
	limit := p.maxBytes(now)
	return q.Bytes+max(q.NextBytes, min(q.IdleBytes, p.params.RequestBytes, limit/2)) <= limit
}

func (p *Pacer) isBaseHidden(now mono.Time) bool {
	return p.link.saturated && now.Sub(p.roundTrips.base.began) > linkMemory
}

// horizon minds DeliveryTimeout only once records have failed for it.
func (p *Pacer) horizon() time.Duration {
	if p.link.overloaded {
		return Horizon(min(p.params.RequestTimeout, p.params.DeliveryTimeout))
	}
	return Horizon(p.params.RequestTimeout)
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

// IsTooLate implements [Controller]. It forecasts only on an overloaded link, where some records fail
// whichever are sent. It allows for a rate that halves, so that they fail unsent, and not in flight with an
// unknown outcome. If the bytes could not be answered in the whole of the timeout, only sending can show otherwise.
func (p *Pacer) IsTooLate(bytes int, accepted, now mono.Time) bool {
	timeout, needed := p.params.DeliveryTimeout, 2*max(p.BaseRTT(), p.link.transferTime(bytes))
	return p.link.overloaded && p.link.backlog && now.Sub(accepted)+needed > timeout && needed < timeout
}

// OnTooLate implements [Controller].
func (p *Pacer) OnTooLate(now mono.Time) { p.link.overloaded, p.lateAt = true, now }

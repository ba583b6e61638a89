package flow

import (
	"cmp"
	"math"
	"time"
)

// This file is the pacer's part in a backlog: it sets the link's measurements against the timeouts.

// maxBytes aims for a share of the shorter timeout, but two base round trips are needed to fill the
// link. A backlog hides a longer route, so now and then a request goes alone (BBR's ProbeRTT).
func (p *Pacer) maxBytes(now time.Time) int {
	if p.isBaseHidden(now) {
		return 0
	}
	timeout, base := p.params.RequestTimeout, p.BaseRTT()
	return p.link.maxBytes(base, max(p.horizon(), min(2*base, timeout/2)), p.params.RequestBytes)
}

func (p *Pacer) isBaseHidden(now time.Time) bool {
	return p.link.isSaturated() && now.Sub(p.roundTrips.base.began) > linkMemory
}

func (p *Pacer) horizon() time.Duration {
	return Horizon(min(p.params.RequestTimeout, cmp.Or(p.params.DeliveryTimeout, math.MaxInt64)))
}

// isSlow reports whether a round trip has measured what the link can carry. That takes many bytes, and two of
// three signs: a full batch was waiting, the round trip has multiplied, or it is on its way to the horizon.
func (p *Pacer) isSlow(t Token, rtt time.Duration) bool {
	multiplied, long := rtt > linkGain*cmp.Or(p.BaseRTT(), rtt), rtt > p.horizon()/linkGain
	return t.bytes >= LargeBatchBytes && (multiplied && long || t.backlog && (multiplied || long))
}

// OnLoss implements [Controller].
func (p *Pacer) OnLoss(oldest Token, now time.Time) {
	if oldest.bytes >= LargeBatchBytes && now.Sub(oldest.sentAt) > Horizon(p.params.RequestTimeout) {
		p.link.onResponse(oldest, true, now) // The link carries less than this would mean.
	}
}

// OnShared implements [Controller].
func (p *Pacer) OnShared(before Snapshot, share float64) {
	p.link, p.roundTrips = before.link, before.roundTrips
	p.link.rate *= share
}

// IsTooLate implements [Controller].
func (p *Pacer) IsTooLate(bytes int, age time.Duration) bool {
	timeout := p.params.DeliveryTimeout
	return timeout > 0 && p.link.isTooLate(bytes, p.BaseRTT(), timeout-age, timeout)
}

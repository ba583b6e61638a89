package flow

import (
	"cmp"
	"math"
	"time"
)

// Pacer is the [Controller] that the package's documentation describes.
type Pacer struct {
	params     Params
	link       link
	congestion congestion
	round      round

	lastRTT time.Duration
	jitter  time.Duration // the mean difference between successive round trips
	// meanRTT is the lower of the last two rounds' means, so that one pause does not count.
	meanRTT, lastMeanRTT time.Duration
	overloaded           bool // meanRTT has passed overloadRTT, and not yet fallen to recoveredRTT

	lastSend  time.Time
	gap       time.Duration // the latest that a request had to keep
	fullBytes int           // the size of the latest batch in line, if a full one was waiting
	// lowCostWindow is how many requests LowCost keeps in flight: one, unless their
	// size shows in the round trip, so that the link would stand idle between them.
	lowCostWindow int
	// busyWindow is how many small requests keep the broker busy: minRTT/spacing, and two more.
	busyWindow int
	quotaUntil time.Time
}

// NewPacer returns the controller of a connection that has sent nothing.
func NewPacer(params Params) *Pacer {
	return &Pacer{params: params, lowCostWindow: params.OpenRequests, busyWindow: params.OpenRequests}
}

// CanSend implements [Controller].
func (p *Pacer) CanSend(q Queue, now time.Time) (Hold, time.Time) {
	if p.fullBytes = 0; q.Full {
		p.fullBytes = q.NextBytes
	}
	prefer := p.prefer(now)
	merging := prefer == LowCost && q.isDense() && q.Requests >= p.lowCostWindow
	switch {
	case q.Requests == 0:
		return HoldNone, time.Time{}
	case q.Bytes+q.NextBytes > p.maxBytes():
		return HoldLink, time.Time{}
	case q.Full:
		return HoldNone, time.Time{}
	case q.IdlePartition && q.Requests < p.openRequests(q) && !merging:
		return HoldNone, time.Time{} // Sarama would send it now.
	case prefer == LowCost:
		return HoldPrice, time.Time{}
	case p.link.minRTT == 0 || p.isOverloaded():
		return HoldBroker, time.Time{}
	}

	base, price, spread := p.congestion.baseRTT, time.Duration(0), time.Nanosecond
	if !q.SendersWait {
		price, spread = MinGap, base/time.Duration(p.params.MaxInFlight)
		if prefer == Balanced {
			price = max(price, pricedGap(q.Records, base))
		}
	}
	p.gap = max(price, spread, p.congestion.gap)
	due := p.lastSend.Add(p.gap)
	switch {
	case q.Requests >= p.window():
		due = time.Time{}
	case !due.After(now):
		return HoldNone, time.Time{}
	}
	if p.gap == price {
		return HoldPrice, due
	}
	p.congestion.limited = p.congestion.limited || p.gap == p.congestion.gap
	return HoldBroker, due
}

// openRequests is how many requests may carry what sarama would send. On a round trip
// too short for any gap, small ones beyond busyWindow would only wait at the broker,
// each behind the other, where here they merge into one.
func (p *Pacer) openRequests(q Queue) int {
	if p.link.minRTT < MinGap && q.Records < denseRecords*p.params.OpenRequests {
		return min(p.busyWindow, p.params.OpenRequests)
	}
	return p.params.OpenRequests
}

// isOverloaded reports whether requests spend more time being queued, transmitted
// and served than travelling. Pipelining hides only the travelling, and each extra
// batch would add to the rest.
func (p *Pacer) isOverloaded() bool {
	return p.overloaded || p.lastRTT > scale(p.link.minRTT, overloadRTT)
}

// window is the requests that the gap keeps in flight, and one more. It bounds
// what can queue up before a round shows it.
func (p *Pacer) window() int {
	if p.gap == 0 {
		return 1
	}
	return min(int((p.congestion.baseRTT+2*p.jitter+p.gap/2)/p.gap)+1, p.params.MaxInFlight)
}

// pricedGap is sqrt(2*requestPrice*rtt/rate), where by Little's law rate = records/rtt.
func pricedGap(records int, rtt time.Duration) time.Duration {
	gap := float64(rtt) * math.Sqrt(2*requestPrice/float64(max(records, 1)))
	return min(time.Duration(gap), rtt/minPricedRequests)
}

// maxBytes aims for a share of the shorter timeout, but two base round trips are
// needed to fill the link.
func (p *Pacer) maxBytes() int {
	timeout := p.params.RequestTimeout
	horizon := max(Horizon(min(timeout, cmp.Or(p.params.DeliveryTimeout, timeout))), min(2*p.link.minRTT, timeout/2))
	return p.link.maxBytes(horizon, p.params.RequestBytes)
}

func (p *Pacer) prefer(now time.Time) Prefer {
	if now.Before(p.quotaUntil) {
		return LowCost
	}
	return p.params.Prefer
}

// OnSent implements [Controller].
func (p *Pacer) OnSent(q Queue, now time.Time) Token {
	p.lastSend = now
	return Token{sentAt: now, bytes: q.Bytes, requests: q.Requests, full: q.Full, round: p.round.id}
}

// OnResponse implements [Controller].
func (p *Pacer) OnResponse(t Token, now time.Time) {
	rtt := max(now.Sub(t.sentAt), time.Nanosecond)
	p.jitter += ((rtt - cmp.Or(p.lastRTT, rtt)).Abs() - p.jitter) / 8
	p.lastRTT = rtt
	p.congestion.noteRTT(rtt)
	p.link.noteRTT(rtt, now)
	p.link.onResponse(t, rtt > min(linkGain*p.link.minRTT, Horizon(p.params.RequestTimeout)/linkGain), now)
	// Behind a full batch, requests queue on purpose.
	if t.round == p.round.id && !t.full && p.round.add(t, rtt, p.congestion.baseRTT, now) {
		p.endRound()
	}
}

func (p *Pacer) endRound() {
	r, gap := &p.round, p.congestion.gap
	p.congestion.endRound(r, p.link.minRTT, p.jitter)
	p.meanRTT, p.lastMeanRTT = min(r.mean(), cmp.Or(p.lastMeanRTT, r.mean())), r.mean()
	load := float64(p.meanRTT) / float64(p.link.minRTT)
	p.overloaded = load > overloadRTT || p.overloaded && load > recoveredRTT
	if load > loadedRTT {
		p.lowCostWindow = min(p.lowCostWindow+1, p.params.OpenRequests)
	} else {
		p.lowCostWindow = max(p.lowCostWindow-1, 1)
	}
	if p.busyWindow = p.params.OpenRequests; !r.isLone() {
		p.busyWindow = int(p.link.minRTT/max(r.spacing(), 1)) + 2
	}
	if *r = (round{id: r.id}); p.congestion.gap != gap {
		r.id++
	}
}

// OnThrottle implements [Controller].
func (p *Pacer) OnThrottle(now time.Time) { p.quotaUntil = now.Add(quotaMemory) }

// OnLoss implements [Controller].
func (p *Pacer) OnLoss(oldest Token, now time.Time) {
	if now.Sub(oldest.sentAt) > Horizon(p.params.RequestTimeout) {
		p.link.onResponse(oldest, true, now) // The link carries less than this would mean.
	}
}

// OnExpired implements [Controller].
func (p *Pacer) OnExpired(now time.Time) { p.link.onExpired(p.lastRTT, now) }

// OnShared implements [Controller].
func (p *Pacer) OnShared(before Snapshot, share float64) {
	p.link = before.link
	p.link.rate *= share
}

// Drain implements [Controller].
func (p *Pacer) Drain(bytes int) time.Duration { return p.link.drain(bytes) }

// BaseRTT implements [Controller].
func (p *Pacer) BaseRTT() time.Duration { return p.congestion.baseRTT }

// Snapshot implements [Controller].
func (p *Pacer) Snapshot(now time.Time) Snapshot {
	s := Snapshot{Window: p.window(), BaseRTT: p.congestion.baseRTT, MaxBytes: p.maxBytes(), Prefer: p.prefer(now), Throttled: now.Before(p.quotaUntil), link: p.link}
	if p.isOverloaded() {
		if s.openRequests = p.params.OpenRequests; s.Prefer == LowCost {
			s.openRequests = min(s.openRequests, sparseShares) // Requests count, so only a lone one is split.
		}
		s.Prefer = LowCost
	}
	if p.fullBytes > 0 {
		s.Window = min(max(s.MaxBytes/p.fullBytes, 1), p.params.MaxInFlight)
	}
	return s
}

package flow

import (
	"math"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Pacer is the [Controller] that the package's documentation describes.
type Pacer struct {
	params     Params
	roundTrips roundTrips
	service    service
	forecast   forecast
	link       link

	lastSend, lastResponse mono.Time
	last                   Queue     // as the latest request left
	pairing                bool      // that request was the first of a pair
	lateAt                 mono.Time // when a record last failed for DeliveryTimeout
	quotaUntil             mono.Time
}

// NewPacer returns the controller of a connection that has sent nothing.
func NewPacer(params Params) *Pacer {
	return &Pacer{params: params, service: service{interval: pairStep}}
}

// CanSend implements [Controller].
func (p *Pacer) CanSend(q Queue, now mono.Time) (Hold, mono.Time) {
	switch saramaWould := q.IdleBytes > 0 && q.Requests < p.params.OpenRequests; {
	case q.Requests == 0:
		return HoldNone, 0
	case !p.hasRoom(q, now):
		return HoldLink, 0
	case q.Full, q.Last, p.pairing:
		return HoldNone, 0
	case saramaWould && !p.losesNoTime(q, now):
		return HoldNone, 0
	case p.prefer(now) == LowCost:
		return HoldPrice, 0
	case q.IdleBytes >= p.params.RequestBytes:
		return HoldNone, 0
	case saramaWould && p.window() > 1:
		return HoldBroker, p.brokerFree()
	case p.roundTrips.mean == 0 || q.Requests >= p.window():
		return HoldBroker, 0
	}
	hold, gap := p.gap(q)
	due := p.lastSend.Add(gap)
	if free := p.brokerFree(); free.After(due) {
		hold, due = HoldBroker, free
	}
	if due.After(now) {
		return hold, due
	}
	return HoldNone, 0
}

func (p *Pacer) serviceTime() time.Duration { return max(p.service.time, 1) }

// path is the part of a round trip in which requests overlap. What the base has beyond the handshake
// and one service time counts only from a second such time on, since less may be an uneven service.
func (p *Pacer) path() time.Duration {
	travel, s := p.roundTrips.travel(), p.serviceTime()
	if path := p.BaseRTT() - s; path-travel >= s {
		return path
	}
	return travel
}

// window is a request that is being served, and as many as fill the path, unless that is slight.
func (p *Pacer) window() int {
	return min(1+int(math.Ceil(float64(p.path())/float64(p.serviceTime())-slight)), p.params.MaxInFlight)
}

// brokerFree is when a request has to leave to arrive just as those before it are done.
func (p *Pacer) brokerFree() mono.Time { return p.forecast.answeredAt.Add(-p.path()) }

// gap is the least time between two requests without a full batch.
func (p *Pacer) gap(q Queue) (Hold, time.Duration) {
	// A delay that stands may be a queue that we share with other clients. It slows us by a
	// bounded factor only, so that one which we do not add to cannot slow us at all.
	s := p.serviceTime()
	gap := min(max(p.roundTrips.excess(), s), maxBackoff*s)
	if !q.SendersWait {
		gap = max(gap, p.spread())
	}
	if price := p.price(q); price >= gap {
		return HoldPrice, price
	}
	return HoldBroker, gap
}

// spread is the gap at which MaxInFlight requests last for a round trip. They last through
// a stall too, as far as that costs little, since no other may come.
func (p *Pacer) spread() time.Duration {
	rtt, requests := p.roundTrips.mean, time.Duration(p.params.MaxInFlight)
	return max(rtt/requests, min(p.unqueued()/requests, scale(rtt, slight)))
}

// price is sqrt(2*requestPrice*rtt/rate), where by Little's law rate = records/rtt.
func (p *Pacer) price(q Queue) time.Duration {
	switch rtt := p.roundTrips.mean; {
	case q.SendersWait:
		return 0
	case p.params.Prefer == LowLatency:
		return MinGap
	default:
		return max(min(scale(rtt, math.Sqrt(2*requestPrice/float64(max(q.Records, 1)))), rtt/minPricedRequests), MinGap)
	}
}

// losesNoTime reports whether a request that sarama would send can be held without delaying its records:
// under LowCost if one request can serve every partition, and else if it would only wait at a broker
// whose time goes into each request, whatever its size.
func (p *Pacer) losesNoTime(q Queue, now mono.Time) bool {
	if p.prefer(now) == LowCost {
		return q.isDense() && p.isServiceSlight()
	}
	window := p.window()
	return p.service.pairs > 0 && !p.goesBySize() && q.Requests >= window && (window == 1 || p.brokerFree().After(now))
}

// goesBySize reports whether the service time is mostly for a request's bytes and batches.
func (p *Pacer) goesBySize() bool { return p.serviceTime() > sizeEffect*(p.BaseRTT()-p.path()) }

func (p *Pacer) isServiceSlight() bool { return p.serviceTime() <= scale(p.roundTrips.mean, slight) }

func (p *Pacer) prefer(now mono.Time) Prefer {
	if now.Before(p.quotaUntil) {
		return LowCost
	}
	return p.params.Prefer
}

// Plan implements [Controller].
func (p *Pacer) Plan(q Queue, now mono.Time) Plan {
	plan := Plan{MaxBytes: p.maxBytes(now) - q.Bytes, MaxBatches: math.MaxInt, Prefer: p.prefer(now), RTT: p.roundTrips.mean, full: q.Full}
	switch {
	case q.Full, q.Last, p.pairing, plan.RTT == 0:
	case plan.Prefer == LowCost:
		// Partitions that share one request stay together, so undo that when it begins to cost time.
		if q.Requests == 0 && p.params.OpenRequests > 1 && q.isDense() && !p.isServiceSlight() {
			plan.MaxBatches = (q.Batches + 1) / 2
		}
	case p.service.wait <= 0 && q.Requests+2 <= p.params.MaxInFlight && max(p.roundTrips.excess(), p.serviceTime()) > p.price(q):
		plan.BeginsPair, plan.MaxBatches = true, 1
	case p.service.pairs > 0:
		// What leaves only because sarama would send it holds only what sarama would send.
		plan.IdleOnly = q.IdleBytes > 0 && (q.Requests >= p.window() || p.brokerFree().After(now))
		if shares := p.shares(q); shares > 1 {
			plan.MaxBatches = (q.Batches + shares - 1) / shares
		}
	}
	return plan
}

// shares is how many requests the partitions are dealt to. Where time goes by size, one with them all
// would be served alone, while nothing else could travel. A broker close by leaves no such time to gain.
func (p *Pacer) shares(q Queue) int {
	if p.params.Rationed || p.path() <= MinGap || !p.goesBySize() || p.serviceTime() <= max(p.price(q), MinGap) {
		return 1
	}
	return min(maxShares, p.params.OpenRequests, p.params.MaxInFlight)
}

// OnSent implements [Controller].
func (p *Pacer) OnSent(q Queue, plan Plan, now mono.Time) Token {
	t := Token{
		sentAt: now, gap: now.Sub(p.lastSend), size: q.NextBytes, bytes: q.Bytes, endsPair: p.pairing && q.Requests > 1,
		backlog: q.Full, showsBase: q.Requests == 1 && p.isBaseHidden(now),
	}
	if p.service.wait--; t.endsPair {
		p.service.wait = p.service.interval
	}
	if q.Requests == 1 {
		p.forecast = forecast{} // Whatever it counted has been answered or lost.
		p.link.overloaded = p.link.overloaded && now.Sub(p.lateAt) < linkMemory
	}
	t.takesTurn = !plan.BeginsPair || !p.goesBySize()
	p.forecast.onSent(t, p.path(), p.serviceTime())
	q.Full = plan.full
	p.lastSend, p.last, p.pairing = now, q, plan.BeginsPair
	return t
}

// OnResponse implements [Controller].
func (p *Pacer) OnResponse(t Token, handshake time.Duration, now mono.Time) {
	rtt := max(now.Sub(t.sentAt), time.Nanosecond)
	slow := p.isSlow(t, rtt)
	if t.showsBase {
		p.roundTrips.base = recentLeast{}
	} else {
		p.link.onResponse(t, slow, now)
		p.noteStall(t, rtt, now)
	}
	p.roundTrips.handshake = handshake
	p.roundTrips.add(rtt, t.backlog || slow, now)
	if t.endsPair {
		p.service.add(t.gap, now.Sub(p.lastResponse), max(p.price(p.last), p.spread())/maxBackoff, p.window() == 1)
	}
	most := p.roundTrips.mean - p.roundTrips.travel()
	if p.goesBySize() { // Then a long gap makes large requests, whose time would bear it out.
		most = scale(most, 1-slight)
	}
	p.service.limit(most)
	p.forecast.onResponse(t, p.serviceTime(), now)
	p.lastResponse = now
}

// OnThrottle implements [Controller].
func (p *Pacer) OnThrottle(now mono.Time) { p.quotaUntil = now.Add(quotaMemory) }

// BaseRTT implements [Controller].
func (p *Pacer) BaseRTT() time.Duration { return p.roundTrips.base.value }

// Snapshot implements [Controller].
func (p *Pacer) Snapshot(now mono.Time) Snapshot {
	s := Snapshot{BaseRTT: p.BaseRTT(), Stall: p.link.stall.value(), Throttled: now.Before(p.quotaUntil), link: p.link, roundTrips: p.roundTrips}
	if _, gap := p.gap(p.last); p.last.Full {
		s.Window = min(max(p.maxBytes(now)*p.last.Requests/max(p.last.Bytes, 1), 1), p.params.MaxInFlight)
	} else {
		s.Window = min(int((p.roundTrips.mean+gap/2)/gap)+1, p.window())
	}
	return s
}

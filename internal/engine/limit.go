package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Limit is what keeps a broker's records from going faster.
type Limit uint8

// The limits.
const (
	LimitNone     Limit = iota // records leave about as they come
	LimitWindow                // they wait for MaxInFlight
	LimitBroker                // they wait for the broker or the link
	LimitThrottle              // they wait for a quota
	LimitPrice                 // they wait until a request or a batch is worth its price
	LimitRetry                 // they wait for another attempt
)

// limitMemory is how long a finding stands without a new one.
const limitMemory = 2 * time.Second

// Limits says what holds back each broker's records, by its ID. Those that wait for a
// leader are under -1.
func (e *Engine[M]) Limits(now mono.Time) map[int32]Limit {
	limits := make(map[int32]Limit, len(e.brokerList))
	for _, p := range e.partitions {
		if limit := p.limit(now); limit > limits[p.route.Broker] {
			limits[p.route.Broker] = limit
		}
	}
	for _, b := range e.brokerList {
		id := b.conns[0].Broker
		limits[id] = b.limit(limits[id], now)
	}
	return limits
}

func (p *Partition[M]) limit(now mono.Time) Limit {
	switch t := &p.trouble; {
	case t.retrying && p.records > 0, now.Sub(t.retriedAt) < limitMemory:
		return LimitRetry
	case len(p.unsent) == 0 || p.conn == nil || !p.linger.done:
		return LimitNone
	case p.queuedAs != demandNone && p.conn.priced, p.stream.InFlight() > 0 && !p.unsent[0].sealed && p.nextBatchAt.After(now):
		return LimitPrice
	}
	return LimitNone
}

// limit weighs the broker's latest sample against what its partitions wait for at present.
func (b *broker[M]) limit(ofPartitions Limit, now mono.Time) Limit {
	opts, recent := &b.engine.opts, b.sampler.Latest()
	busy, atCeiling, throttled, baseRTT := false, false, false, time.Duration(0)
	for _, conn := range b.conns[:b.active] {
		s := conn.flow.Snapshot(now)
		busy = busy || conn.inFlight > 0 || conn.Wanted()
		atCeiling = atCeiling || s.Window == opts.MaxInFlight
		throttled = throttled || s.Throttled
		baseRTT = max(baseRTT, s.BaseRTT)
	}
	if ofPartitions == LimitNone && now.Sub(b.pricedAt) < limitMemory {
		ofPartitions = LimitPrice
	}
	quiet := now.Sub(b.sampler.LastResponse()) > max(limitMemory, 2*recent.RoundTrip())
	waited := recent.IsBacklog() || recent.IsSaturated() && opts.Linger == Linger{}
	unqueued := recent.RoundTrip() < 2*baseRTT
	switch {
	case now.Sub(b.throttledUntil) < limitMemory:
		return LimitThrottle
	case ofPartitions == LimitRetry:
		return LimitRetry
	case busy && throttled:
		return LimitThrottle
	case quiet && busy && now.Sub(b.busySince) > limitMemory:
		return LimitBroker
	case quiet:
		return ofPartitions
	case recent.IsPriced():
		return LimitPrice
	case !waited:
		return ofPartitions
	case opts.Prefer == flow.LowCost && unqueued && !recent.IsBacklog():
		return LimitPrice // A partial batch waits for the one before it.
	case atCeiling && unqueued:
		return LimitWindow
	}
	return LimitBroker
}

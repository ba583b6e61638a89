package engine

import (
	"time"
)

// Limit is what keeps a broker's records from going faster.
type Limit uint8

// The limits.
const (
	LimitNone     Limit = iota // records leave about as they come
	LimitWindow                // they wait for MaxInFlight
	LimitBroker                // they wait for the broker or the link
	LimitThrottle              // they wait for a quota
)

// limitMemory is how long a finding stands without a new one.
const limitMemory = 2 * time.Second

// Limit says what holds back the broker that c leads to.
func (c *Conn[M]) Limit(now time.Time) Limit {
	b, recent := c.broker, c.broker.sampler.Latest()
	busy, atCeiling, baseRTT := false, false, time.Duration(0)
	for _, conn := range b.conns[:b.active] {
		s := conn.flow.Snapshot(now)
		busy = busy || conn.inFlight > 0 || conn.Wanted()
		atCeiling = atCeiling || s.Window == c.engine.opts.MaxInFlight
		baseRTT = max(baseRTT, s.BaseRTT)
	}
	quiet := now.Sub(b.sampler.LastResponse()) > max(limitMemory, 2*recent.RoundTrip())
	waited := recent.IsBacklog() || recent.IsSaturated() && c.engine.opts.Linger == Linger{}
	switch {
	case now.Sub(b.throttledUntil) < limitMemory, busy && c.flow.Snapshot(now).Throttled:
		return LimitThrottle
	case quiet && busy && now.Sub(b.busySince) > limitMemory:
		return LimitBroker
	case quiet || !waited:
		return LimitNone
	case atCeiling && recent.RoundTrip() < 2*baseRTT:
		return LimitWindow
	}
	return LimitBroker
}

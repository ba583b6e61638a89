package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/flow"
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

// Records that wait as long as they would behind these windows are held by the
// broker: the first is worth more connections, the second is worth reporting.
const (
	windowWorthScaling   = 1
	windowWorthReporting = 2
)

// Limit says what holds back the broker that c leads to.
func (c *Conn[M]) Limit(now time.Time) Limit {
	b, recent := c.broker, c.broker.sampler.Latest()
	busy, atCeiling, baseRTT := false, false, time.Duration(0)
	for _, conn := range b.conns[:b.active] {
		s := conn.flow.Snapshot()
		busy = busy || conn.inFlight > 0 || conn.Wanted()
		atCeiling = atCeiling || s.Window == c.engine.opts.MaxInFlight
		baseRTT = max(baseRTT, s.BaseRTT)
	}
	quiet := now.Sub(b.sampler.LastResponse()) > max(limitMemory, 2*recent.RoundTrip())
	switch {
	case now.Sub(b.throttledUntil) < limitMemory:
		return LimitThrottle
	case quiet && busy && now.Sub(b.busySince) > limitMemory:
		return LimitBroker
	case quiet || !b.isSaturated(recent, windowWorthReporting):
		return LimitNone
	case atCeiling && recent.RoundTrip() < 2*baseRTT:
		return LimitWindow
	}
	return LimitBroker
}

// isSaturated reports whether records waited for the broker's connections, and
// not because the user wants them to linger.
func (b *broker[M]) isSaturated(s flow.Sample, window int) bool {
	return s.IsBacklog() || s.WaitsAsBehindWindow(window) && b.engine.opts.Linger == Linger{}
}

package metrics

import (
	"context"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

// publishInterval is how often the pipeline's own metrics are brought up to date.
const publishInterval = time.Second

// Snapshot is the state of a producer. Its counts are totals since the start.
type Snapshot struct {
	BufferedBytes       int
	Retries, EpochBumps int64
	Conns               []ConnSnapshot
}

// ConnSnapshot is the state of one produce connection.
type ConnSnapshot struct {
	Broker               int32
	Window               int
	BaseRTT              time.Duration
	Timeouts, Reconnects int64
}

// Publish copies snapshots into the "pipeline-" metrics until ctx ends. Sampling
// keeps them off the path of the records.
func (r *Registry) Publish(ctx context.Context, snapshot func() Snapshot) {
	var before map[string]int64
	shares := newShares(r)
	defer shares.withdraw()
	for {
		stats := snapshot()
		totals := map[string]int64{"pipeline-retries": stats.Retries, "pipeline-epoch-bumps": stats.EpochBumps}
		windows, roundTrips := map[int32]int64{}, map[int32]int64{}
		for _, c := range stats.Conns {
			totals["pipeline-timeouts"] += c.Timeouts
			totals["pipeline-reconnects"] += c.Reconnects
			windows[c.Broker] += int64(c.Window)
			// A connection that has been given up reports 0.
			roundTrips[c.Broker] = max(roundTrips[c.Broker], c.BaseRTT.Microseconds())
		}
		for broker, window := range windows {
			shares.set("pipeline-window"+forBroker(broker), window, sum)
			shares.set("pipeline-round-trip-in-us"+forBroker(broker), roundTrips[broker], highest)
		}
		shares.set("pipeline-buffered-bytes", int64(stats.BufferedBytes), sum)
		for name, total := range totals {
			r.counter(name).Inc(total - before[name])
		}
		before = totals
		if !syncx.Sleep(ctx, publishInterval) {
			return
		}
	}
}

package metrics

import (
	"context"
	"sync"
	"time"

	gometrics "github.com/rcrowley/go-metrics"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// publishInterval is how often the pipeline's own metrics are brought up to date.
const publishInterval = time.Second

// Snapshot is the state of a producer. Its counts are totals since the start.
type Snapshot struct {
	BufferedBytes int
	engine.Counters
	Conns []ConnSnapshot
}

// ConnSnapshot is the state of one produce connection.
type ConnSnapshot struct {
	Broker int32
	engine.ConnStats
	protocol.ConnStatus
}

// Publish copies snapshots into the "pipeline-" metrics until ctx ends. Sampling
// keeps them off the path of the records.
func (r *Registry) Publish(ctx context.Context, snapshot func() Snapshot) {
	var before map[string]int64
	shares := shares{}
	defer shares.withdraw()
	for {
		stats := snapshot()
		totals := map[string]int64{"pipeline-retries": stats.Retries, "pipeline-epoch-bumps": stats.EpochBumps}
		windows, roundTrips := map[int32]int64{}, map[int32]int64{}
		for _, c := range stats.Conns {
			totals["pipeline-timeouts"] += c.Timeouts
			totals["pipeline-reconnects"] += c.Failures
			windows[c.Broker] += int64(c.Window)
			// A connection that has been given up reports 0.
			roundTrips[c.Broker] = max(roundTrips[c.Broker], c.BaseRTT.Microseconds())
		}
		for broker, window := range windows {
			shares.set(r, "pipeline-window"+forBroker(broker), window, sum)
			shares.set(r, "pipeline-round-trip-in-us"+forBroker(broker), roundTrips[broker], highest)
		}
		shares.set(r, "pipeline-buffered-bytes", int64(stats.BufferedBytes), sum)
		for name, total := range totals {
			r.counter(name).Inc(total - before[name])
		}
		before = totals
		if !syncx.Sleep(ctx, publishInterval) {
			return
		}
	}
}

// shares is what one producer last put into each gauge. Producers that share a registry know
// nothing of each other, so each changes only its own part of what a gauge shows.
type shares map[string]share

type share struct {
	gauge   *gometrics.StandardGauge
	value   int64
	replace replaceFunc
}

// replaceFunc returns what a gauge shows once a producer's value has gone from old to value.
type replaceFunc func(shown, old, value int64) int64

func sum(shown, old, value int64) int64 { return shown - old + value }

// highest may fall below another producer's value, until that one next publishes.
func highest(shown, old, value int64) int64 {
	if shown == old {
		return value
	}
	return max(shown, value)
}

// gaugesMu makes one step of reading a gauge and updating it.
var gaugesMu sync.Mutex

func (s shares) set(r *Registry, name string, value int64, replace replaceFunc) {
	found := r.gauge(name)
	gauge, ok := found.(*gometrics.StandardGauge)
	if !ok { // The user's own kind must not run under our lock.
		found.Update(value)
		return
	}
	if s[name].gauge != gauge { // It is new, or was registered anew.
		s[name] = share{gauge: gauge, replace: replace}
	}
	s[name] = s[name].update(value)
}

func (s shares) withdraw() {
	for _, share := range s {
		share.update(0)
	}
}

func (s share) update(value int64) share {
	gaugesMu.Lock()
	defer gaugesMu.Unlock()
	s.gauge.Update(s.replace(s.gauge.Value(), s.value, value))
	s.value = value
	return s
}

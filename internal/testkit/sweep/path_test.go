package sweep

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// variation is how a link's delay changes whatever is sent over it. But for loss, it is a
// function of the time alone, so that every side meets the same link.
type variation struct {
	// Each direction adds a log-normal delay, which drifts from one value to the next.
	median, drift time.Duration
	sigma         float64
	// A second route, which is longer by detour, is taken for every other routeTime.
	detour, routeTime time.Duration
	// Nothing passes for a stall, once in each stallEvery.
	stall, stallEvery time.Duration
	// loss is the share of packets that TCP has to send again.
	loss float64
}

var (
	mobile = variation{median: 12 * ms, sigma: 0.8, drift: 200 * ms}
	wifi   = variation{median: 3 * ms, sigma: 1.1, drift: 30 * ms}
)

// newVariation draws some of the kinds, from wide ranges.
func newVariation(d dice, rtt time.Duration) (v variation) {
	if d.percent(70) {
		v.median, v.sigma, v.drift = scaled(rtt, between(d, 0.02, 0.6)), between(d, 0.3, 1.3), scaled(rtt, between(d, 0.5, 20))
	}
	if d.percent(30) {
		v.detour, v.routeTime = scaled(rtt, between(d, 0.3, 5)), scaled(rtt, between(d, 20.0, 500))
	}
	if d.percent(25) {
		v.stall = scaled(rtt, between(d, 0.5, 5))
		v.stallEvery = scaled(v.stall, between(d, 10.0, 300))
	}
	if d.percent(25) {
		v.loss = between(d, 0.0005, 0.02)
	}
	return v
}

func (v variation) String() string {
	return fmt.Sprintf("%v^%.1f each %v, detour %v each %v, stall %v each %v, loss %.4f",
		v.median.Round(us), v.sigma, v.drift.Round(us), v.detour.Round(us), v.routeTime.Round(ms), v.stall.Round(us), v.stallEvery.Round(ms), v.loss)
}

type direction uint64

const (
	up direction = iota
	down
	stalls
	uploads
)

// draw returns the dice for one interval of one series.
func (w *world) draw(series direction, interval time.Duration) *rand.Rand {
	w.series.Seed(w.seed<<2|uint64(series), uint64(interval)*0x9e3779b97f4a7c15)
	return rand.New(&w.series)
}

const packetBytes = 1460

// oneWay is how long so many bytes take that leave now.
func (w *world) oneWay(way direction, bytes int) time.Duration {
	delay := w.rtt/2 + scaled(w.jitter, w.network.Float64())
	if w.median > 0 {
		step, part := w.Elapsed/w.drift, float64(w.Elapsed%w.drift)/float64(w.drift)
		from := math.Exp(w.sigma * w.draw(way, step).NormFloat64())
		to := math.Exp(w.sigma * w.draw(way, step+1).NormFloat64())
		delay += scaled(w.median, from+part*(to-from))
	}
	if w.detour > 0 && w.Elapsed/w.routeTime%2 == 1 {
		delay += w.detour / 2
	}
	if w.stall > 0 {
		step := w.Elapsed / w.stallEvery
		if since := w.Elapsed%w.stallEvery - scaled(w.stallEvery-w.stall, w.draw(stalls, step).Float64()); since >= 0 {
			delay += max(w.stall-since, 0)
		}
	}
	if w.loss > 0 && w.network.Float64() > math.Pow(1-w.loss, float64(1+bytes/packetBytes)) {
		delay += w.rtt * 3 / 2 // The sender learns of it after a round trip and a little more.
	}
	return delay
}

// objectStore is a broker that answers once a timer has flushed a request and the upload has ended.
type objectStore struct {
	flushEvery, upload time.Duration
	together           bool // it reads a connection's next request meanwhile
}

// flushed returns when a request that is ready at a time has been uploaded.
func (w *world) flushed(ready time.Duration) time.Duration {
	if w.flushEvery == 0 {
		return ready
	}
	flush := ready/w.flushEvery + 1
	return ready.Truncate(w.flushEvery) + w.flushEvery + scaled(w.upload, math.Exp(0.3*w.draw(uploads, flush).NormFloat64()))
}

func scaled(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

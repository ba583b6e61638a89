package engine

import "time"

const (
	// A load is measured over at least this long, this many round trips, and this
	// many answers for each lane.
	leastLoadSpan      = 200 * time.Millisecond
	loadRoundTrips     = 4
	leastAnswersByLane = 2
)

// load is what one broker has acknowledged over a stretch without failures.
type load struct {
	span       time.Duration
	answers    int
	backlogged int // answers that found full batches queued
	rested     int // answers to requests that had waited for a rest
	bytes      int
	records    int
	// waiting and travelling are sums over the records, before and after the send.
	waiting, travelling time.Duration
}

func (l *load) add(other load) {
	l.span += other.span
	l.answers += other.answers
	l.backlogged += other.backlogged
	l.rested += other.rested
	l.bytes += other.bytes
	l.records += other.records
	l.waiting += other.waiting
	l.travelling += other.travelling
}

func (l load) bytesPerSecond() float64 { return float64(l.bytes) / max(l.span.Seconds(), 1e-9) }

func (l load) mean(sum time.Duration) time.Duration { return sum / time.Duration(max(l.records, 1)) }

func (l load) roundTrip() time.Duration { return l.mean(l.travelling) }
func (l load) latency() time.Duration   { return l.mean(l.waiting + l.travelling) }

// isBacklog reports whether full batches stayed queued nearly throughout.
func (l load) isBacklog() bool { return l.answers > 0 && 4*l.backlogged >= 3*l.answers }

// waitsAsBehind reports whether records wait as long as they do behind so small
// a window. A window of one is all that a broker allows whose service time
// dominates. A wait beyond the round trip, or for a rest, has other causes.
func (l load) waitsAsBehind(window int) bool {
	wait := l.mean(l.waiting)
	return wait > max(minGap, l.roundTrip()/time.Duration(2*window+1)) && wait < l.roundTrip() && 4*l.rested < l.answers
}

// gauge cuts a broker's answers into loads. Each begins and ends with an answer,
// so that a few large requests still give a true rate.
type gauge struct {
	began      time.Time // zero until an answer starts the next load
	current    load
	latest     load
	lastAnswer time.Time
}

// record takes one answer, and reports whether that has completed latest.
func (g *gauge) record(answer load, baseRTT time.Duration, lanes int, now time.Time) (completed bool) {
	g.lastAnswer = now
	if g.began.IsZero() {
		g.began = now
		return false
	}
	g.current.add(answer)
	g.current.span = now.Sub(g.began)
	if g.current.span < max(leastLoadSpan, loadRoundTrips*baseRTT) || g.current.answers < leastAnswersByLane*lanes {
		return false
	}
	g.latest, g.current, g.began = g.current, load{}, now
	return true
}

// restart drops a load that something has disturbed.
func (g *gauge) restart() { g.began, g.current = time.Time{}, load{} }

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

// Limit says what holds back the broker that l leads to.
func (l *Conn[M]) Limit(now time.Time) Limit {
	b, recent := l.broker, l.broker.gauge.latest
	busy, atCeiling, baseRTT := false, false, time.Duration(0)
	for _, lane := range b.lanes[:b.width] {
		busy = busy || lane.inFlight > 0 || lane.Wanted()
		atCeiling = atCeiling || lane.pacer.window == lane.pacer.limit
		baseRTT = max(baseRTT, lane.pacer.baseRTT)
	}
	quiet := now.Sub(b.gauge.lastAnswer) > max(limitMemory, 2*recent.roundTrip())
	switch {
	case now.Sub(b.throttledUntil) < limitMemory:
		return LimitThrottle
	case quiet && busy && now.Sub(b.busySince) > limitMemory:
		return LimitBroker
	case quiet || !b.isPressed(recent, 2):
		return LimitNone
	case atCeiling && recent.roundTrip() < 2*baseRTT:
		return LimitWindow
	}
	return LimitBroker
}

// isPressed reports whether records waited for the broker's lanes, and not
// because the user wants them to linger.
func (b *broker[M]) isPressed(l load, window int) bool {
	return l.isBacklog() || l.waitsAsBehind(window) && b.engine.opts.Linger == Linger{}
}

package engine

import (
	"slices"
	"time"
)

const (
	// minGap is the least time between partial requests on a busy lane, so that
	// a near broker is not flooded with tiny ones.
	minGap = time.Millisecond
	// Between these numbers of requests waiting at the broker, the window holds.
	growBelow   = 0.5
	shrinkAbove = 0.75
	// checkEvery is the number of periods after which baseRTT is measured again
	// even though nothing seems amiss.
	checkEvery = 32
	// A window that has just shed a queue stays put for a number of periods that
	// quadruples between these bounds, since each try at growing costs latency.
	leastWaryPeriods = 16
	mostWaryPeriods  = 1024
	// standingQueue is the multiple of baseRTT at which a backlog fills the link.
	standingQueue = 4
	// noPeriod marks a request that was sent between two windows.
	noPeriod = -1
)

// pacer spreads a lane's window over the round trip, and sizes that window so
// that almost nothing waits at the broker, in the manner of TCP Vegas.
//
// It judges a window by one period: the answers to about a round trip's worth
// of requests sent under it. Extra delay can mean a queue or a slower link, and
// only draining tells them apart. So the window never just shrinks: it dips for
// a period. If that shortens the round trip, it comes back less the requests
// that have thereby proved to be waiting. If not, what it saw is the new baseRTT.
type pacer struct {
	limit  int
	maxRTT time.Duration

	window     int
	step       int // the next growth, which doubles until growing has done harm
	baseRTT    time.Duration
	rest       rest
	lastSend   time.Time
	lastGrowth time.Time // under a backlog
	backlog    bool      // a full batch has waited for the window since the last answer

	period    period
	unchecked int // periods since the last dip
	wary      int // periods until the window may grow again
	wariness  int // what that began at
	dip       dip
	service   service
}

type period struct {
	id      int
	began   time.Time // the first answer
	samples int
	latest  [4]time.Duration // newest first
	limited bool             // a request had to wait, so more depth would be used
}

// dip is zero outside one.
type dip struct {
	window int    // from before
	before period // goes on taking its late answers, since a queue may still be growing
	// descent counts down the answers over which the window closes, one request
	// for every two. Closing it at once would stall the lane.
	descent int
}

func newPacer(limit int, maxRTT time.Duration) pacer {
	return pacer{limit: limit, maxRTT: maxRTT, window: 1, step: 1}
}

// admit reports whether a request may leave now. If not, it returns when one
// may, or zero if that takes an answer.
func (p *pacer) admit(inFlight int, full bool, now time.Time) (bool, time.Time) {
	// The pace may have emptied the lane ahead of the descent.
	p.dip.descent = min(p.dip.descent, 2*max(inFlight+1-p.window, 0))
	if inFlight >= p.window+p.dip.descent/2 {
		p.period.limited = true
		p.backlog = p.backlog || full
		return false, time.Time{}
	}
	// A broker that is kept at most half busy clears the queue behind a pause quickly.
	gap, relief := max(p.span()/time.Duration(p.window), minGap), min(2*p.service.median, p.baseRTT/2)
	if due := p.lastSend.Add(max(gap, relief)); inFlight > 0 && !full && due.After(now) {
		p.period.limited = p.period.limited || gap > relief
		return false, due
	}
	if !full && p.rest.holds(now) {
		return false, p.rest.until
	}
	return true, time.Time{}
}

// noteBacklog covers the full batches that never come before admit, because
// the connection itself is at its ceiling.
func (p *pacer) noteBacklog(inFlight int) { p.backlog = p.backlog || inFlight >= p.limit }

// span is the time over which the window is spread.
func (p *pacer) span() time.Duration {
	if p.dip.window > 0 {
		return max(p.baseRTT, p.dip.before.rtt())
	}
	return p.baseRTT
}

// sent notes a request, and returns the period to name with its round trip.
func (p *pacer) sent(now time.Time) int {
	p.lastSend = now
	if p.dip.descent > 1 {
		return noPeriod
	}
	return p.period.id
}

// sample takes the round trip of a request that was sent in the given period.
func (p *pacer) sample(sentIn int, rtt time.Duration, now time.Time) {
	rtt = max(rtt, time.Nanosecond)
	if p.baseRTT == 0 || rtt < p.baseRTT {
		if 4*time.Duration(p.window)*(p.baseRTT-rtt) > p.baseRTT {
			p.wary, p.wariness = 0, 0 // The broker may have got faster.
		}
		p.baseRTT = rtt
	}
	if p.backlog {
		p.service = service{} // Full requests say little about partial ones.
	} else {
		p.service.sample(rtt, p.baseRTT, now)
	}
	p.dip.descent = max(p.dip.descent-1, 0)
	switch {
	case p.backlog:
		p.backlog = false
		p.followBacklog(rtt, now)
	case sentIn == p.period.id:
		p.period.add(rtt, now)
		if p.period.samples >= p.window || now.Sub(p.period.began) >= p.span() {
			p.endPeriod()
		}
	case p.dip.window > 0 && sentIn == p.dip.before.id:
		p.dip.before.add(rtt, now)
	}
}

// followBacklog favours throughput: with full batches queued, records wait
// anyway, and may as well do so on the link. The window doubles each round trip
// until a queue stands. It then creeps on, since the link may have got slower
// instead, unless requests come close to expiring.
func (p *pacer) followBacklog(rtt time.Duration, now time.Time) {
	window := max(p.window, p.dip.window)
	switch {
	case rtt > p.maxRTT && rtt > 2*p.baseRTT:
		window--
	case rtt < standingQueue*p.baseRTT || window == 1 || now.Sub(p.lastGrowth) > rtt:
		window, p.lastGrowth = window+1, now
	}
	p.resize(window)
}

func (p *pacer) endPeriod() {
	rtt := p.period.rtt()
	if p.dip.window > 0 {
		p.endDip(rtt)
		return
	}

	queue := waiting(p.window, rtt, p.baseRTT)
	p.unchecked++
	p.wary = max(p.wary-1, 0)
	mayGrow := p.period.limited && p.window < p.limit && p.wary == 0
	switch {
	case p.window == 1 && queue >= growBelow:
		p.baseRTT = rtt // A lone request waits for none of ours.
		p.resize(1)
	case queue > shrinkAbove || p.unchecked >= checkEvery:
		p.dipTo(min(p.window-int(queue)-1, p.window*3/4))
	case queue < growBelow && mayGrow:
		p.resize(p.window + p.step)
		if p.wariness == 0 {
			p.step = min(2*p.step, p.limit)
		}
	default:
		p.step = 1
		p.resize(p.window)
	}
}

func (p *pacer) dipTo(depth int) {
	window, before := p.window, p.period
	p.resize(depth)
	p.dip = dip{window: window, before: before, descent: 2 * (window - p.window)}
}

// endDip raises baseRTT only if draining did not help. A dip that did help may
// have left part of the queue, which would then pass for the link for good.
func (p *pacer) endDip(rtt time.Duration) {
	before := p.dip.before.rtt()
	if p.window > 1 && waiting(p.window, rtt-2*p.period.spread(), before) > growBelow {
		p.dipTo(p.window / 2) // The queue is still growing, and must not pass for the link.
		return
	}
	queued := int(waiting(p.dip.window, before, rtt) + 1 - growBelow)
	p.unchecked = 0
	if queued > 0 {
		p.wariness = min(max(4*p.wariness, leastWaryPeriods), mostWaryPeriods)
		p.wary, p.step = p.wariness, 1
	} else {
		p.baseRTT = rtt
	}
	p.resize(p.dip.window - queued)
}

// waiting estimates how many of a window's requests queue at the broker.
func waiting(window int, rtt, base time.Duration) float64 {
	if rtt <= base {
		return 0
	}
	return float64(window) * float64(rtt-base) / float64(rtt)
}

// backOff halves the window after a connection failed under load.
func (p *pacer) backOff() {
	p.backlog, p.step = false, 1
	p.resize(p.window / 2)
}

// resize sets the window and begins a period for it.
func (p *pacer) resize(window int) {
	p.window = min(max(window, 1), p.limit)
	p.period, p.dip = period{id: p.period.id + 1}, dip{}
}

func (p *period) add(rtt time.Duration, now time.Time) {
	if p.samples == 0 {
		p.began = now
	}
	copy(p.latest[1:], p.latest[:])
	p.latest[0] = rtt
	p.samples++
}

// rtt is the least of the last few round trips, which shows a standing queue but
// not jitter. The first half of a period still shows the window before it.
func (p *period) rtt() time.Duration { return slices.Min(p.lastFew()) }

// spread is a measure of the jitter.
func (p *period) spread() time.Duration { return slices.Max(p.lastFew()) - p.rtt() }

func (p *period) lastFew() []time.Duration { return p.latest[:min((p.samples+1)/2, len(p.latest))] }

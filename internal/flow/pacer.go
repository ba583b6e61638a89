package flow

import (
	"slices"
	"time"
)

const (
	// MinGap is the least time between partial requests on a busy connection, so that
	// a near broker is not flooded with tiny ones.
	MinGap = time.Millisecond
	// Between these numbers of requests waiting at the broker, the window holds.
	growBelow   = 0.5
	shrinkAbove = 0.75
	// checkEvery is the number of periods after which baseRTT is measured again
	// even though nothing seems amiss.
	checkEvery = 32
	// A window that has just shed a queue stays put for a number of periods that
	// quadruples between these bounds, since each try at growing costs latency.
	minHoldoffRounds = 16
	maxHoldoffRounds = 1024
	// standingQueue is the multiple of baseRTT at which a backlog fills the link.
	standingQueue = 4
	// noPeriod marks a request that was sent between two windows.
	noRound = -1
)

// Pacer spreads a connection's window over the round trip, and sizes that window so
// that almost nothing waits at the broker, in the manner of TCP Vegas.
//
// It judges a window by one period: the answers to about a round trip's worth
// of requests sent under it. Extra delay can mean a queue or a slower link, and
// only draining tells them apart. So the window never just shrinks: it dips for
// a period. If that shortens the round trip, it comes back less the requests
// that have thereby proved to be waiting. If not, what it saw is the new baseRTT.
type Pacer struct {
	limit  int
	maxRTT time.Duration

	window     int
	step       int // the next growth, which doubles until growing has done harm
	baseRTT    time.Duration
	coalesce   coalesceDelay
	lastSend   time.Time
	lastGrowth time.Time // under a backlog
	backlog    bool      // a full batch has waited for the window since the last answer

	round         sampleRound
	unchecked     int // periods since the last dip
	growthHoldoff int // periods until the window may grow again
	lastHoldoff   int // what that began at
	probe         probeRTT
	service       serviceTime
}

type sampleRound struct {
	id      int
	began   time.Time // the first answer
	samples int
	latest  [4]time.Duration // newest first
	limited bool             // a request had to wait, so more depth would be used
}

// dip is zero outside one.
type probeRTT struct {
	window int         // from before
	before sampleRound // goes on taking its late answers, since a queue may still be growing
	// descent counts down the answers over which the window closes, one request
	// for every two. Closing it at once would stall the connection.
	rampDown int
}

// NewPacer returns a pacer whose window stays within limit.
func NewPacer(limit int, maxRTT time.Duration) *Pacer {
	return &Pacer{limit: limit, maxRTT: maxRTT, window: 1, step: 1}
}

// CanSend reports whether a request may leave now. If not, it returns when one
// may, or zero if that takes an answer.
func (p *Pacer) CanSend(inFlight int, full bool, now time.Time) (bool, time.Time) {
	// The pace may have emptied the connection ahead of the descent.
	p.probe.rampDown = min(p.probe.rampDown, 2*max(inFlight+1-p.window, 0))
	if inFlight >= p.window+p.probe.rampDown/2 {
		p.round.limited = true
		p.backlog = p.backlog || full
		return false, time.Time{}
	}
	// A broker that is kept at most half busy clears the queue behind a pause quickly.
	gap, serviceFloor := max(p.span()/time.Duration(p.window), MinGap), min(2*p.service.median, p.baseRTT/2)
	if due := p.lastSend.Add(max(gap, serviceFloor)); inFlight > 0 && !full && due.After(now) {
		p.round.limited = p.round.limited || gap > serviceFloor
		return false, due
	}
	if !full && p.coalesce.holds(now) {
		return false, p.coalesce.until
	}
	return true, time.Time{}
}

// Snapshot implements [Controller].
func (p *Pacer) Snapshot() Snapshot { return Snapshot{Window: p.window, BaseRTT: p.baseRTT} }

// span is the time over which the window is spread.
func (p *Pacer) span() time.Duration {
	if p.probe.window > 0 {
		return max(p.baseRTT, p.probe.before.rtt())
	}
	return p.baseRTT
}

// OnSent implements [Controller].
func (p *Pacer) OnSent(batches, records int, lastRecord, now time.Time) Token {
	t := Token{Coalesced: p.coalesce.held, round: p.round.id}
	p.coalesce.begin(batches, records, lastRecord, now)
	p.lastSend = now
	if p.probe.rampDown > 1 {
		t.round = noRound
	}
	return t
}

// OnResponse implements [Controller].
func (p *Pacer) OnResponse(t Token, rtt time.Duration, inFlight int, full bool, now time.Time) {
	// At the connection's ceiling, full batches never come before CanSend.
	p.backlog = p.backlog || full && inFlight >= p.limit
	rtt = max(rtt, time.Nanosecond)
	if p.baseRTT == 0 || rtt < p.baseRTT {
		if 4*time.Duration(p.window)*(p.baseRTT-rtt) > p.baseRTT {
			p.growthHoldoff, p.lastHoldoff = 0, 0 // The broker may have got faster.
		}
		p.baseRTT = rtt
	}
	if p.backlog {
		p.service = serviceTime{} // Full requests say little about partial ones.
	} else {
		p.service.sample(rtt, p.baseRTT, now)
	}
	p.probe.rampDown = max(p.probe.rampDown-1, 0)
	switch {
	case p.backlog:
		p.backlog = false
		p.followBacklog(rtt, now)
	case t.round == p.round.id:
		p.round.add(rtt, now)
		if p.round.samples >= p.window || now.Sub(p.round.began) >= p.span() {
			p.endRound()
		}
	case p.probe.window > 0 && t.round == p.probe.before.id:
		p.probe.before.add(rtt, now)
	}
}

// followBacklog favours throughput: with full batches queued, records wait
// anyway, and may as well do so on the link. The window doubles each round trip
// until a queue stands. It then creeps on, since the link may have got slower
// instead, unless requests come close to expiring.
func (p *Pacer) followBacklog(rtt time.Duration, now time.Time) {
	window := max(p.window, p.probe.window)
	switch {
	case rtt > p.maxRTT && rtt > 2*p.baseRTT:
		window--
	case rtt < standingQueue*p.baseRTT || window == 1 || now.Sub(p.lastGrowth) > rtt:
		window, p.lastGrowth = window+1, now
	}
	p.resize(window)
}

func (p *Pacer) endRound() {
	rtt := p.round.rtt()
	if p.probe.window > 0 {
		p.endProbe(rtt)
		return
	}

	queue := waiting(p.window, rtt, p.baseRTT)
	p.unchecked++
	p.growthHoldoff = max(p.growthHoldoff-1, 0)
	mayGrow := p.round.limited && p.window < p.limit && p.growthHoldoff == 0
	switch {
	case p.window == 1 && queue >= growBelow:
		p.baseRTT = rtt // A lone request waits for none of ours.
		p.resize(1)
	case queue > shrinkAbove || p.unchecked >= checkEvery:
		p.beginProbe(min(p.window-int(queue)-1, p.window*3/4))
	case queue < growBelow && mayGrow:
		p.resize(p.window + p.step)
		if p.lastHoldoff == 0 {
			p.step = min(2*p.step, p.limit)
		}
	default:
		p.step = 1
		p.resize(p.window)
	}
}

func (p *Pacer) beginProbe(depth int) {
	window, before := p.window, p.round
	p.resize(depth)
	p.probe = probeRTT{window: window, before: before, rampDown: 2 * (window - p.window)}
}

// endDip raises baseRTT only if draining did not help. A dip that did help may
// have left part of the queue, which would then pass for the link for good.
func (p *Pacer) endProbe(rtt time.Duration) {
	before := p.probe.before.rtt()
	if p.window > 1 && waiting(p.window, rtt-2*p.round.spread(), before) > growBelow {
		p.beginProbe(p.window / 2) // The queue is still growing, and must not pass for the link.
		return
	}
	queued := int(waiting(p.probe.window, before, rtt) + 1 - growBelow)
	p.unchecked = 0
	if queued > 0 {
		p.lastHoldoff = min(max(4*p.lastHoldoff, minHoldoffRounds), maxHoldoffRounds)
		p.growthHoldoff, p.step = p.lastHoldoff, 1
	} else {
		p.baseRTT = rtt
	}
	p.resize(p.probe.window - queued)
}

// waiting estimates how many of a window's requests queue at the broker.
func waiting(window int, rtt, base time.Duration) float64 {
	if rtt <= base {
		return 0
	}
	return float64(window) * float64(rtt-base) / float64(rtt)
}

// OnLoss halves the window after a connection failed under load.
func (p *Pacer) OnLoss() {
	p.backlog, p.step = false, 1
	p.resize(p.window / 2)
}

// resize sets the window and begins a period for it.
func (p *Pacer) resize(window int) {
	p.window = min(max(window, 1), p.limit)
	p.round, p.probe = sampleRound{id: p.round.id + 1}, probeRTT{}
}

func (p *sampleRound) add(rtt time.Duration, now time.Time) {
	if p.samples == 0 {
		p.began = now
	}
	copy(p.latest[1:], p.latest[:])
	p.latest[0] = rtt
	p.samples++
}

// rtt is the least of the last few round trips, which shows a standing queue but
// not jitter. The first half of a period still shows the window before it.
func (p *sampleRound) rtt() time.Duration { return slices.Min(p.lastFew()) }

// spread is a measure of the jitter.
func (p *sampleRound) spread() time.Duration { return slices.Max(p.lastFew()) - p.rtt() }

func (p *sampleRound) lastFew() []time.Duration {
	return p.latest[:min((p.samples+1)/2, len(p.latest))]
}

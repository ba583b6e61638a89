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
	shrinkAbove = 1.0
	// checkEvery is the number of periods after which baseRTT is measured again
	// even though nothing seems amiss.
	checkEvery = 32
)

// pacer spreads a lane's window over the round trip, and sizes that window so
// that almost nothing waits at the broker, in the manner of TCP Vegas.
//
// It judges a window by one period: the answers to about a round trip's worth
// of requests sent under it. Extra delay can mean a queue or a slower link, and
// only draining tells them apart. So the window never just shrinks: it dips for
// a period, takes what it sees there as the new baseRTT, and comes back less
// the requests that have thereby proved to be waiting.
type pacer struct {
	limit  int
	maxRTT time.Duration

	window   int
	step     int // the next growth, which doubles while growing does no harm
	baseRTT  time.Duration
	lastSend time.Time
	backlog  bool // a full batch has waited for the window since the last answer

	period    period
	unchecked int // periods since the last dip
	dip       dip
}

type period struct {
	id      int
	began   time.Time // the first answer
	samples int
	least   time.Duration
	latest  [4]time.Duration // their minimum shows a standing queue but not jitter
	limited bool             // a request had to wait, so more depth would be used
}

// dip remembers the window and round trip from before a dip; zero outside one.
type dip struct {
	window int
	rtt    time.Duration
}

func newPacer(limit int, maxRTT time.Duration) pacer {
	return pacer{limit: limit, maxRTT: maxRTT, window: 1, step: 1}
}

// admit reports whether a request may leave now. If not, it returns when one
// may, or zero if that takes an answer.
func (p *pacer) admit(inFlight int, full bool, now time.Time) (bool, time.Time) {
	if inFlight >= p.window {
		p.period.limited = true
		p.backlog = p.backlog || full
		return false, time.Time{}
	}
	due := p.lastSend.Add(max(p.baseRTT/time.Duration(p.window), minGap))
	if inFlight > 0 && !full && due.After(now) {
		p.period.limited = true
		return false, due
	}
	return true, time.Time{}
}

// sent notes a request, and returns the period to name with its round trip.
func (p *pacer) sent(now time.Time) int {
	p.lastSend = now
	return p.period.id
}

// sample takes the round trip of a request that was sent in the given period.
func (p *pacer) sample(sentIn int, rtt time.Duration, now time.Time) {
	rtt = max(rtt, time.Nanosecond)
	if p.baseRTT == 0 || rtt < p.baseRTT {
		p.baseRTT = rtt
	}
	if p.backlog {
		p.backlog = false
		p.followBacklog(rtt)
	} else if sentIn == p.period.id {
		p.period.add(rtt, now)
		if p.period.samples >= p.window || now.Sub(p.period.began) >= p.baseRTT {
			p.endPeriod()
		}
	}
}

// followBacklog favours throughput: with full batches queued, records wait
// anyway, and may as well do so on the link. The window doubles each round
// trip, unless requests come close to expiring.
func (p *pacer) followBacklog(rtt time.Duration) {
	window := max(p.window, p.dip.window)
	if rtt > p.maxRTT && rtt > 2*p.baseRTT {
		p.resize(window - 1)
	} else {
		p.resize(window + 1)
	}
}

func (p *pacer) endPeriod() {
	if before := p.dip; before.window > 0 {
		p.baseRTT, p.unchecked = p.period.least, 0
		queued := int(p.waiting(before.window, before.rtt))
		if queued > 0 {
			p.step = 1
		}
		p.resize(before.window - queued)
		return
	}

	rtt := slices.Min(p.period.latest[:min(p.period.samples, len(p.period.latest))])
	waiting := p.waiting(p.window, rtt)
	p.unchecked++
	switch {
	case p.window == 1 && waiting >= growBelow:
		p.baseRTT = rtt // A lone request waits for none of ours.
		p.resize(1)
	case waiting > shrinkAbove || p.unchecked >= checkEvery:
		before := dip{p.window, rtt}
		p.resize(min(p.window-int(waiting)-1, p.window*3/4))
		p.dip = before
	case waiting < growBelow && p.period.limited && p.window < p.limit:
		p.resize(p.window + p.step)
		p.step = min(2*p.step, p.limit)
	default:
		p.step = 1
		p.resize(p.window)
	}
}

// waiting estimates how many of a window's requests queue at the broker.
func (p *pacer) waiting(window int, rtt time.Duration) float64 {
	return float64(window) * float64(max(rtt-p.baseRTT, 0)) / float64(rtt)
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
		p.began, p.least = now, rtt
	}
	p.least = min(p.least, rtt)
	p.latest[p.samples%len(p.latest)] = rtt
	p.samples++
}

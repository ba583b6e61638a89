package engine

import "time"

const (
	// widenBy is the factor of one step. Moving a partition means draining it, so
	// few large steps beat many small ones.
	widenBy = 4
	// widenAfter is how long one width must have been the limit.
	widenAfter = 500 * time.Millisecond
	longLoad   = 2 * widenAfter
	// Latency varies more than throughput, and a broker that is short of CPU looks
	// slow for moments. More connections would only add to its load.
	widenForLatencyAfter = 2 * time.Second
	// A trial lasts this many loads. The first, in which TCP and the windows are
	// still opening, counts only if it is a clear gain.
	trialLoads = 4
	clearGain  = 1.6
	fairGain   = 1.18
	// After a trial that did not help, the next waits for a time that doubles
	// between these bounds.
	leastTrialPause = 10 * time.Second
	mostTrialPause  = 10 * time.Minute
	// narrowAfter is how long a step must have been needless to be taken back.
	narrowAfter = 30 * time.Second
)

// widener decides how many connections a broker gets. Depth hides the network,
// but only more connections hide the broker's service time and its TCP window.
// Whether they will is not known beforehand, so each step is a trial.
type widener struct {
	kept []step

	pressedFor time.Duration
	best       load // of those under pressure

	trial       *step
	trialLoads  int
	trialResult load
	pause       time.Duration
	notBefore   time.Time

	neededAt time.Time // the last time that the latest step was
}

// step is one widening, with the load that the width before it could bear.
type step struct {
	from   int
	before load
}

// gain is in throughput under a backlog, and otherwise in latency.
func (s step) gain(after load) float64 {
	if s.before.isBacklog() {
		return after.bytesPerSecond() / s.before.bytesPerSecond()
	}
	return float64(s.before.latency()) / float64(max(after.latency(), 1))
}

func (s step) isNeededFor(l load) bool {
	brokerRecovered := !s.before.isBacklog() && !l.isBacklog() && 2*l.roundTrip() < s.before.roundTrip()
	return 2*l.bytesPerSecond() > s.before.bytesPerSecond() && !brokerRecovered
}

// judge takes a load measured at the given width, and returns the width to have.
// usable says how many connections could be given work.
func (w *widener) judge(l load, pressed bool, width int, usable func() int, now time.Time) int {
	if w.trial != nil {
		if width = w.judgeTrial(l, width, now); w.trial != nil || now.Before(w.notBefore) {
			return width
		}
	}
	if n := len(w.kept); n > 0 && (pressed || w.kept[n-1].isNeededFor(l)) {
		w.neededAt = now
	}
	if !pressed || now.Before(w.notBefore) {
		w.pressedFor, w.best = 0, load{}
		return width
	}

	if w.pressedFor == 0 || l.isBacklog() != w.best.isBacklog() || (step{before: w.best}).gain(l) > 1 {
		w.best = l
	}
	// One load, unless it is a long one, may show no more than a window that is still opening.
	first := w.pressedFor == 0
	if w.pressedFor += l.span; w.pressedFor < patienceFor(l) || first && (l.span < longLoad || !l.isBacklog()) {
		return width
	}
	w.pressedFor = 0
	wider := min(widenBy*width, usable())
	if wider <= width {
		return width
	}
	w.trial, w.trialLoads, w.trialResult = &step{from: width, before: w.best}, 0, load{}
	return wider
}

func patienceFor(l load) time.Duration {
	if l.isBacklog() {
		return widenAfter
	}
	return widenForLatencyAfter
}

func (w *widener) judgeTrial(l load, width int, now time.Time) int {
	if w.trialLoads++; w.trialLoads > 1 {
		w.trialResult.add(l)
	}
	over := w.trialLoads == trialLoads
	switch {
	case w.trial.gain(l) >= clearGain, over && w.trial.gain(w.trialResult) >= fairGain:
		w.kept, w.trial = append(w.kept, *w.trial), nil
		w.pause, w.neededAt = 0, now
	case over:
		return w.giveUp(now)
	}
	return width
}

// giveUp ends the trial, or else the latest step, and returns the width before it.
func (w *widener) giveUp(now time.Time) int {
	w.pause = min(max(2*w.pause, leastTrialPause), mostTrialPause)
	w.notBefore = now.Add(w.pause)
	return w.stepBack(now)
}

func (w *widener) stepBack(now time.Time) (width int) {
	w.pressedFor, w.neededAt = 0, now
	switch n := len(w.kept); {
	case w.trial != nil:
		width, w.trial = w.trial.from, nil
	case n > 0:
		width, w.kept = w.kept[n-1].from, w.kept[:n-1]
	default:
		width = 1
	}
	return width
}

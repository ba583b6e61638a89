package flow

import "time"

const (
	// widenBy is the factor of one step. Moving a partition means draining it, so
	// few large steps beat many small ones.
	scaleFactor = 4
	// widenAfter is how long one width must have been the limit.
	growAfter  = 500 * time.Millisecond
	longSample = 2 * growAfter
	// Latency varies more than throughput, and a broker that is short of CPU looks
	// slow for moments. More connections would only add to its load.
	growForLatencyAfter = 2 * time.Second
	// A trial lasts this many loads. The first, in which TCP and the windows are
	// still opening, counts only if it is a clear gain.
	trialSamples = 4
	clearGain    = 1.6
	fairGain     = 1.18
	// After a trial that did not help, the next waits for a time that doubles
	// between these bounds.
	minHoldoff = 10 * time.Second
	maxHoldoff = 10 * time.Minute
	// narrowAfter is how long a step must have been needless to be taken back.
	shrinkAfter = 30 * time.Second
)

// Scaler decides how many connections a broker gets. Depth hides the network,
// but only more connections hide the broker's service time and its TCP window.
// Whether they will is not known beforehand, so each step is a trial.
type Scaler struct {
	kept []step

	saturatedFor time.Duration
	best         Sample // of those under pressure

	trial        *step
	trialSamples int
	trialResult  Sample
	holdoff      time.Duration
	notBefore    time.Time

	neededAt time.Time // the last time that the latest step was
}

// step is one widening, with the load that the width before it could bear.
type step struct {
	from   int
	before Sample
}

// gain is in throughput under a backlog, and otherwise in latency.
func (s step) gain(after Sample) float64 {
	if s.before.IsBacklog() {
		return after.bytesPerSecond() / s.before.bytesPerSecond()
	}
	return float64(s.before.latency()) / float64(max(after.latency(), 1))
}

func (s step) isNeededFor(l Sample) bool {
	brokerRecovered := !s.before.IsBacklog() && !l.IsBacklog() && 2*l.RoundTrip() < s.before.RoundTrip()
	return 2*l.bytesPerSecond() > s.before.bytesPerSecond() && !brokerRecovered
}

// Observe takes a load measured at the given width, and returns the width to have.
// usable says how many connections could be given work.
func (w *Scaler) Observe(l Sample, saturated bool, conns int, usable func() int, now time.Time) int {
	if w.trial != nil {
		if conns = w.observeTrial(l, conns, now); w.trial != nil || now.Before(w.notBefore) {
			return conns
		}
	}
	if n := len(w.kept); n > 0 && (saturated || w.kept[n-1].isNeededFor(l)) {
		w.neededAt = now
	}
	if !saturated || now.Before(w.notBefore) {
		w.saturatedFor, w.best = 0, Sample{}
		return conns
	}

	if w.saturatedFor == 0 || l.IsBacklog() != w.best.IsBacklog() || (step{before: w.best}).gain(l) > 1 {
		w.best = l
	}
	// One load, unless it is a long one, may show no more than a window that is still opening.
	first := w.saturatedFor == 0
	if w.saturatedFor += l.Span; w.saturatedFor < growDelayFor(l) || first && (l.Span < longSample || !l.IsBacklog()) {
		return conns
	}
	w.saturatedFor = 0
	wider := min(scaleFactor*conns, usable())
	if wider <= conns {
		return conns
	}
	w.trial, w.trialSamples, w.trialResult = &step{from: conns, before: w.best}, 0, Sample{}
	return wider
}

func growDelayFor(l Sample) time.Duration {
	if l.IsBacklog() {
		return growAfter
	}
	return growForLatencyAfter
}

func (w *Scaler) observeTrial(l Sample, conns int, now time.Time) int {
	if w.trialSamples++; w.trialSamples > 1 {
		w.trialResult.add(l)
	}
	over := w.trialSamples == trialSamples
	switch {
	case w.trial.gain(l) >= clearGain, over && w.trial.gain(w.trialResult) >= fairGain:
		w.kept, w.trial = append(w.kept, *w.trial), nil
		w.holdoff, w.neededAt = 0, now
	case over:
		return w.GiveUp(now)
	}
	return conns
}

// GiveUp ends the trial, or else the latest step, and returns the width before it.
func (w *Scaler) GiveUp(now time.Time) int {
	w.holdoff = min(max(2*w.holdoff, minHoldoff), maxHoldoff)
	w.notBefore = now.Add(w.holdoff)
	return w.Shrink(now)
}

// Shrink takes back the trial or the latest step, and returns the connections before it.
func (w *Scaler) Shrink(now time.Time) (conns int) {
	w.saturatedFor, w.neededAt = 0, now
	switch n := len(w.kept); {
	case w.trial != nil:
		conns, w.trial = w.trial.from, nil
	case n > 0:
		conns, w.kept = w.kept[n-1].from, w.kept[:n-1]
	default:
		conns = 1
	}
	return conns
}

// OnGrown notes that more connections are wanted from now on.
func (w *Scaler) OnGrown(now time.Time) { w.neededAt = now }

// ShrinkAt returns when [Scaler.Shrink] is due, unless the load needs the latest step again.
func (w *Scaler) ShrinkAt() time.Time { return w.neededAt.Add(shrinkAfter) }

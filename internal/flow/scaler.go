package flow

import "time"

const (
	// LargeBatchBytes is the mean size from which the batches of full requests count as
	// a backlog though none is full; it is Java's batch.size. Smaller ones cost a broker
	// by their number, and more connections would only make more of them.
	LargeBatchBytes = 16 << 10
	// scaleFactor is the size of one step. Moving a partition means draining it, so
	// few large steps beat many small ones.
	scaleFactor = 4
	// growAfter is how long full batches must have stayed queued.
	growAfter = 500 * time.Millisecond
	// A trial lasts this many samples. It is kept at once if throughput rises by
	// clearGain, or at its end if that of all but the first, in which TCP is still
	// speeding up, has risen by fairGain, which is above a sample's noise.
	trialSamples = 4
	clearGain    = 1.6
	fairGain     = 1.18
	// After a trial that did not help, the next waits for a time that doubles
	// between these bounds.
	minHoldoff = 10 * time.Second
	maxHoldoff = 10 * time.Minute
	// shrinkAfter is how long a step must have been needless to be taken back.
	shrinkAfter = 30 * time.Second
)

// Scaler decides how many connections a broker gets. Depth hides the network,
// but only more connections hide the broker's service time and its TCP window.
// Whether they will is not known beforehand, so each step is a trial. It acts
// only on a backlog: a light load never gets more connections than from sarama.
type Scaler struct {
	kept     []step
	neededAt time.Time // when the load last needed the latest of them

	backlogFor time.Duration
	best       float64 // bytes a second, during that backlog

	trial        *step
	trialSamples int
	trialResult  Sample
	holdoff      time.Duration
	notBefore    time.Time
}

// step is one rise in the number of connections.
type step struct {
	from   int
	before float64 // the bytes a second that those carried
}

// Observe takes a sample from so many connections, and returns how many to have.
// usable says how many could be given work.
func (s *Scaler) Observe(sample Sample, conns int, usable func() int, now time.Time) int {
	if s.trial != nil {
		if conns = s.observeTrial(sample, conns, now); s.trial != nil || now.Before(s.notBefore) {
			return conns
		}
	}
	rate := sample.bytesPerSecond()
	if n := len(s.kept); n > 0 && (sample.IsBacklog() || rate > s.kept[n-1].before/2) {
		s.neededAt = now
	}
	if !sample.IsBacklog() || now.Before(s.notBefore) {
		s.backlogFor, s.best = 0, 0
		return conns
	}

	// One sample, unless it is a long one, may show no more than a window that is still opening.
	short := s.backlogFor == 0 && sample.Span < 2*growAfter
	s.backlogFor, s.best = s.backlogFor+sample.Span, max(s.best, rate)
	if s.backlogFor < growAfter || short {
		return conns
	}
	more := min(scaleFactor*conns, usable())
	if more > conns {
		s.trial, s.trialSamples, s.trialResult, s.neededAt = &step{from: conns, before: s.best}, 0, Sample{}, now
	}
	s.backlogFor, s.best = 0, 0
	return max(more, conns)
}

func (s *Scaler) observeTrial(sample Sample, conns int, now time.Time) int {
	if s.trialSamples++; s.trialSamples > 1 {
		s.trialResult.add(sample)
	}
	over := s.trialSamples == trialSamples
	switch {
	case sample.bytesPerSecond() >= clearGain*s.trial.before, over && s.trialResult.bytesPerSecond() >= fairGain*s.trial.before:
		s.kept, s.trial = append(s.kept, *s.trial), nil
		s.holdoff, s.neededAt = 0, now
	case over:
		return s.GiveUp(now)
	}
	return conns
}

// GiveUp is [Scaler.Shrink] that also puts off the next trial.
func (s *Scaler) GiveUp(now time.Time) int {
	s.holdoff = min(max(2*s.holdoff, minHoldoff), maxHoldoff)
	s.notBefore = now.Add(s.holdoff)
	return s.Shrink(now)
}

// Shrink takes back the trial or the latest step, and returns the connections before it.
func (s *Scaler) Shrink(now time.Time) (conns int) {
	s.backlogFor, s.best, s.neededAt = 0, 0, now
	switch n := len(s.kept); {
	case s.trial != nil:
		conns, s.trial = s.trial.from, nil
	case n > 0:
		conns, s.kept = s.kept[n-1].from, s.kept[:n-1]
	default:
		conns = 1
	}
	return conns
}

// ShrinkAt returns when [Scaler.Shrink] is due, unless the load needs the latest step again.
func (s *Scaler) ShrinkAt() time.Time { return s.neededAt.Add(shrinkAfter) }

package flow

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Scaler decides how many connections a broker gets. Depth hides the network, but only more
// connections hide the broker's service time and its TCP window. Whether they will is not
// known beforehand, so each step is a trial:
//
//   - It begins after two samples of a backlog, unless the rate has doubled between them, as
//     it does while a window opens. Nothing else measures what the connections can carry.
//   - Its lead is the bytes acknowledged since, less minGain times what the old rate would
//     have carried. One sample's bytes ahead, it is kept, and the next step may follow at
//     once. widthStep times as far behind, or undecided after MinHold, it is given up. So a
//     clear result comes soon, and a close one has time to rise above the noise.
//   - A step is taken back when the load has not needed it for MinHold, or when the
//     measurement behind it has grown old.
type Scaler struct {
	// Base is the connections before the first step. Fixed says that steps add only spares.
	Base  int
	Fixed bool
	// Timeout is the time within which a request has to be answered.
	Timeout time.Duration

	steps    []step
	trying   bool    // the latest step is on trial
	lead     float64 // of that trial, in bytes
	previous float64 // the rate of the latest sample, if that was a backlog
	transfer transfer

	holdoff, uploadTerm          time.Duration
	notBefore, neededAt, staleAt mono.Time
}

// step is one rise in the number of connections.
type step struct {
	from Width
	// before is what from carried, and promised what the step would if no connection took from another.
	before, promised Sample
}

// Broker is what a [Scaler] is told with each response.
type Broker struct {
	Width Width
	// RoundTrip is that of a request which no window holds up.
	RoundTrip time.Duration
	// Sample is zero unless the response has completed one.
	Sample Sample
	// Backlog is asked only before a step.
	Backlog func() Backlog
}

// OnResponse returns the width to have after a response.
func (s *Scaler) OnResponse(response Sample, b Broker, now mono.Time) Width {
	s.transfer.roundTrip = b.RoundTrip
	sample, previous := b.Sample, s.previous
	if sample.IsBacklog() {
		s.previous = sample.rate()
	} else if sample.Responses > 0 {
		s.previous = 0
	}
	if s.trying {
		return s.judge(response, b, now)
	}

	if n := len(s.steps); n > 0 && (sample.IsBacklog() || minGain*sample.rate() > s.steps[n-1].before.rate()) {
		s.neededAt = now
	}
	switch {
	case !sample.IsBacklog():
		return b.Width
	case b.Width.Spares == 0:
		s.staleAt = now.Add(maxHoldoff)
	case 2*sample.Uploaded < sample.Bytes: // The backlog has moved to partitions without full batches.
		return s.back(0, now)
	}
	if sample.rate() >= 2*previous || now.Before(s.notBefore) {
		return b.Width
	}
	return s.widen(sample.atRate(max(sample.rate(), previous)), b, now)
}

func (s *Scaler) judge(response Sample, b Broker, now mono.Time) Width {
	trial := s.steps[len(s.steps)-1]
	s.lead += response.credit(trial.before) - minGain*trial.before.rate()*response.Span.Seconds()
	switch margin := float64(trial.before.Bytes); {
	case s.lead < -widthStep*margin:
		return s.GiveUp(now)
	case s.lead < margin:
		return b.Width
	}
	s.trying, s.holdoff, s.neededAt = false, 0, now
	if response.IsBacklog() {
		// What was acknowledged includes the dials and slow start, and would flatter the next step.
		return s.widen(trial.promised, b, now)
	}
	return b.Width
}

// widen begins the next trial, if there is one. The sample is what the present width carries.
func (s *Scaler) widen(sample Sample, b Broker, now mono.Time) Width {
	to, gain := s.wider(b.Width, sample, b.Backlog())
	if to == b.Width {
		return to
	}
	if to.Spares > 0 && b.Width.Spares == 0 {
		// Uploads move one batch a round trip, and would hide a window that has opened further.
		s.uploadTerm = min(2*max(s.uploadTerm, MinHold), maxHoldoff)
		s.staleAt = now.Add(s.uploadTerm)
	}
	s.steps = append(s.steps, step{from: b.Width, before: sample, promised: sample.atRate(gain * sample.rate())})
	s.trying, s.lead, s.neededAt = true, 0, now
	return to
}

// GiveUp takes back the latest step and puts off the next trial, for longer each time that a backlog is left.
func (s *Scaler) GiveUp(now mono.Time) Width {
	if s.previous > 0 {
		s.holdoff *= 2
	}
	s.holdoff = min(max(s.holdoff, MinHold), maxHoldoff)
	s.notBefore = now.Add(s.holdoff)
	return s.back(len(s.steps)-1, now)
}

// back keeps only so many steps, and returns the width that they lead to.
func (s *Scaler) back(steps int, now mono.Time) Width {
	w := Width{Conns: s.Base}
	if steps > 0 {
		w = s.steps[steps].from
	}
	s.steps, s.trying, s.previous, s.neededAt = s.steps[:max(steps, 0)], false, 0, now
	return w
}

// ExpiresAt returns when [Scaler.Expire] is due, unless the load needs the latest step again.
func (s *Scaler) ExpiresAt() mono.Time {
	if needless := s.neededAt.Add(MinHold); s.staleAt.IsZero() || needless.Before(s.staleAt) {
		return needless
	}
	return s.staleAt
}

// Expire takes back what has had its time, from the present width.
func (s *Scaler) Expire(w Width, now mono.Time) Width {
	switch stale := !now.Before(s.staleAt); {
	case stale && w.Spares > 0: // Only a connection without spares shows its window.
		return s.back(0, now)
	case stale: // One step at a time, since a load that still needs them all would stall.
		s.staleAt = now.Add(maxHoldoff)
	case s.trying:
		return s.GiveUp(now)
	}
	return s.back(len(s.steps)-1, now)
}

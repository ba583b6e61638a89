package flow

import (
	"cmp"
	"time"
)

const (
	// growAfter is how long full batches must have stayed queued.
	growAfter = 500 * time.Millisecond
	// A trial lasts this many samples. It is kept at once if throughput rises by
	// clearGain, or at its end if that of all but the first, in which TCP is still
	// speeding up, has risen by minGain, which is above a sample's noise.
	trialSamples = 4
	clearGain    = 1.6
	// After a trial that did not help, the next waits for a time that doubles
	// between these bounds.
	minHoldoff = 10 * time.Second
	// Uploads move one batch a round trip, and would hide a window that has opened
	// further. So they pause for a new measurement, after a time that doubles from
	// this to maxHoldoff.
	minUploadSpell = time.Minute
	// minUploadShare is the part of a backlog's bytes below which spares are not worth
	// having the partitions on one connection.
	minUploadShare = 8
	// Uploads have stalled when their partition has had no acknowledgement for as long as
	// stallBatches took before, and at least for minStall.
	stallBatches = 4
	minStall     = time.Second
)

// Scaler decides how many connections a broker gets, and for what. Depth hides the
// network, but only more connections hide the broker's service time and its TCP window.
// Whether they will is not known beforehand, so each step is a trial. It acts
// only on a backlog: a light load never gets more connections than from sarama.
type Scaler struct {
	// Base is the connections before the first step. Fixed says that steps add only spares.
	Base  int
	Fixed bool
	// Timeout is the time within which a request has to be answered.
	Timeout time.Duration

	kept     []step
	neededAt time.Time // when the load last needed the latest of them

	backlogFor time.Duration
	best       float64 // bytes a second, during that backlog
	// The latest requests in a row that were held up: their time, and the quickest of them.
	slowFor  time.Duration
	quickest Sample

	trial     *trial
	holdoff   time.Duration
	notBefore time.Time

	transfer    transfer // as measured last without spares
	uploadSpell time.Duration
	remeasureAt time.Time
}

// step is one rise in the number of connections.
type step struct {
	from   Width
	before float64 // the bytes a second that those carried
}

type trial struct {
	step
	began    time.Time
	promised float64 // the bytes a second if each connection has a window of its own
	acked    Sample  // since it began
	direct   Sample  // the part of that which was not uploaded
	samples  int
	result   Sample
}

// Broker is what a [Scaler] is told with each observation.
type Broker struct {
	Width Width
	// RoundTrip is that of a request which the window does not hold up.
	RoundTrip time.Duration
	// Backlog is asked only before a step.
	Backlog func() Backlog
}

// OnResponse returns the width to have after one response. A sample of full requests takes
// seconds behind a small window, so two things are told from single responses: the limit,
// and a clear gain.
func (s *Scaler) OnResponse(response Sample, b Broker, now time.Time) Width {
	if t := s.trial; t != nil {
		if t.add(response, b.Width, now); !t.proven(b) {
			return b.Width
		}
		if s.keep(now); !t.acked.IsBacklog() {
			return b.Width
		}
		// What was acknowledged includes the dials and slow start, and would flatter the next step.
		return s.widen(t.acked, t.promised, b, now)
	}

	// An opening window doubles in each round trip, and a broker's pause is followed by quick
	// responses. So the second request in a row to take several round trips has met a limit.
	if response.Backlogged == 0 || !response.IsHeldUp(b.RoundTrip) || len(s.kept) > 0 || s.Base > 1 {
		s.slowFor = 0
		return b.Width
	}
	first := s.slowFor == 0
	if response.Span = response.Busy; first || response.bytesPerSecond() > s.quickest.bytesPerSecond() {
		s.quickest = response
	}
	if s.slowFor += response.Busy; first || s.slowFor < growAfter || now.Before(s.notBefore) {
		return b.Width
	}
	return s.widen(s.quickest, s.quickest.bytesPerSecond(), b, now)
}

// IsHeldUp reports whether one large request had its connection to itself for several round trips.
func (s Sample) IsHeldUp(roundTrip time.Duration) bool {
	return s.Bytes >= LargeBatchBytes && roundTrip >= minWindowRoundTrip && s.Busy >= sampleRoundTrips*roundTrip
}

func (t *trial) add(response Sample, w Width, now time.Time) {
	t.acked.add(response)
	t.acked.Span = now.Sub(t.began)
	if t.from.total() > 1 || w.Spares == 0 {
		return
	}
	// What was in flight before the first upload is a second measurement of the one connection.
	if response.Uploaded == 0 {
		t.direct.add(response)
	} else if t.direct.Span = t.direct.Busy; t.direct.Responses > 0 {
		t.before = max(t.before, t.direct.bytesPerSecond())
	}
}

// proven reports whether clearGain*before has been acknowledged since the trial began, in a
// response for each connection. It began with one connection's response, so each of the
// others may have been a request ahead.
func (t *trial) proven(b Broker) bool {
	acked, ahead := t.acked, t.from.total()-1
	return acked.Responses >= b.Width.total() && acked.Span >= max(minSample, sampleRoundTrips*b.RoundTrip) &&
		acked.bytesPerSecond()*(1-float64(ahead)/float64(acked.Responses)) >= clearGain*t.before
}

// OnSample returns the width to have after a sample.
func (s *Scaler) OnSample(sample Sample, b Broker, now time.Time) Width {
	if s.trial != nil {
		if b.Width = s.observeTrial(sample, b.Width, now); s.trial != nil || now.Before(s.notBefore) {
			return b.Width
		}
	}
	rate := sample.bytesPerSecond()
	if n := len(s.kept); n > 0 && (sample.IsBacklog() || rate > s.kept[n-1].before/2) {
		s.neededAt = now
	}
	if b.Width.Spares > 0 && sample.IsBacklog() && (sample.Uploaded < sample.Bytes/minUploadShare || now.After(s.remeasureAt)) {
		for b.Width.Spares > 0 {
			b.Width = s.shrink(now)
		}
		return b.Width
	}
	if !sample.IsBacklog() || now.Before(s.notBefore) {
		s.backlogFor, s.best = 0, 0
		return b.Width
	}

	// One sample, unless it is a long one, may show no more than a window that is still opening.
	short := s.backlogFor == 0 && sample.Span < 2*growAfter
	s.backlogFor, s.best = s.backlogFor+sample.Span, max(s.best, rate)
	if s.backlogFor < growAfter || short {
		return b.Width
	}
	return s.widen(sample, s.best, b, now)
}

// widen begins the next trial, if there is one. The present width carries rate bytes a second.
func (s *Scaler) widen(sample Sample, rate float64, b Broker, now time.Time) Width {
	s.backlogFor, s.best, s.slowFor = 0, 0, 0
	from, backlog := b.Width, b.Backlog()
	if s.transfer.roundTrip = b.RoundTrip; from.Spares == 0 {
		s.transfer.batchTime = scale(sample.Busy, float64(backlog.BatchBytes)/float64(sample.Bytes))
		// However its bytes are shared, it has kept Busy/Span connections at work.
		backlog.Partitions = max(backlog.Partitions, int((sample.Busy+sample.Span/2)/sample.Span))
	}
	to := s.wider(from, sample, rate, backlog)
	if to == from {
		return from
	}
	gain := s.transfer.worth(to, backlog.Partitions) / s.transfer.worth(from, backlog.Partitions)
	s.trial, s.neededAt = &trial{step: step{from: from, before: rate}, began: now, promised: gain * rate}, now
	return to
}

func (s *Scaler) observeTrial(sample Sample, w Width, now time.Time) Width {
	t := s.trial
	if t.samples++; t.samples > 1 {
		t.result.add(sample)
	}
	over := t.samples == trialSamples
	switch {
	case sample.bytesPerSecond() >= clearGain*t.before, over && t.result.bytesPerSecond() >= minGain*t.before:
		s.keep(now)
	case over:
		return s.GiveUp(now)
	}
	return w
}

func (s *Scaler) keep(now time.Time) {
	if s.trial.from.Spares == 0 {
		s.uploadSpell = min(max(2*s.uploadSpell, minUploadSpell), maxHoldoff)
		s.remeasureAt = now.Add(s.uploadSpell)
	}
	s.kept, s.trial = append(s.kept, s.trial.step), nil
	s.holdoff, s.neededAt = 0, now
}

// GiveUp takes back the trial or the latest step, and puts off the next trial.
func (s *Scaler) GiveUp(now time.Time) Width {
	s.holdoff = min(max(2*s.holdoff, minHoldoff), maxHoldoff)
	s.notBefore = now.Add(s.holdoff)
	return s.shrink(now)
}

// shrink takes back the trial or the latest step, and returns the width before it.
func (s *Scaler) shrink(now time.Time) (w Width) {
	s.backlogFor, s.best, s.slowFor, s.neededAt = 0, 0, 0, now
	switch n := len(s.kept); {
	case s.trial != nil:
		w, s.trial = s.trial.from, nil
	case n > 0:
		w, s.kept = s.kept[n-1].from, s.kept[:n-1]
	}
	return cmp.Or(w, Width{Conns: s.Base})
}

// ExpiresAt returns when [Scaler.Expire] is due, unless the load needs the latest step again.
func (s *Scaler) ExpiresAt() time.Time { return s.neededAt.Add(minHold) }

// Expire takes back a step that is no longer needed, or a trial that has shown nothing in all that time.
func (s *Scaler) Expire(now time.Time) Width {
	if s.trial != nil {
		return s.GiveUp(now)
	}
	return s.shrink(now)
}

// UploadTime returns how long a new upload may take to be answered, behind so many others of
// its partition and so many batches in flight: its own transfer, or their turns if those
// take longer, and then a round trip.
func (s *Scaler) UploadTime(uploads, inFlight int) time.Duration {
	t := s.transfer
	ahead := time.Duration(max(inFlight-1, 0))*t.batchTime + time.Duration(uploads)*t.roundTrip
	return drainMargin * (max(t.batchTime, ahead) + t.roundTrip)
}

// DirectTime returns how long so many batches may take on one connection.
func (s *Scaler) DirectTime(batches int) time.Duration {
	return drainMargin * time.Duration(batches) * s.transfer.batchTime
}

// StallLimit returns how long uploads may be held while their partition makes no progress.
// It leaves the request that they may be starving half of its time.
func (s *Scaler) StallLimit() time.Duration {
	return min(max(stallBatches*s.transfer.batchTime, minStall), s.Timeout/2)
}

package flow

import (
	"slices"
	"time"
)

// serviceMemory is how long an estimate of the service time stands without news.
const serviceMemory = 2 * time.Second

// service estimates a broker's time for one request. When requests have queued
// there, say behind a pause, their answers come that far apart. Answers that a
// jittery link has held up come together instead.
type serviceTime struct {
	lastResponse time.Time
	peakRTT      time.Duration    // since the queue was last empty
	gaps         [9]time.Duration // newest first
	median       time.Duration
	measuredAt   time.Time
}

func (s *serviceTime) sample(rtt, baseRTT time.Duration, now time.Time) {
	gap := now.Sub(s.lastResponse)
	queued := rtt-baseRTT > gap // It was due before the previous answer came.
	if s.lastResponse = now; !queued || rtt > s.peakRTT {
		s.peakRTT = rtt
	}
	catchingUp := s.peakRTT-rtt > gap/6 // Otherwise the link may just have got slower.
	switch {
	case queued && catchingUp:
		copy(s.gaps[1:], s.gaps[:])
		s.gaps[0], s.measuredAt = gap, now
		sorted := s.gaps
		slices.Sort(sorted[:])
		s.median = sorted[len(sorted)/2]
	case now.Sub(s.measuredAt) > serviceMemory:
		s.gaps, s.median = [len(s.gaps)]time.Duration{}, 0
	}
}

package flow

import "time"

// service measures how long a request holds up the one behind it, at the broker or on a narrow
// link. Two requests leave back to back, and their responses come that far apart (Keshav's packet
// pair). Delay that is not of our making meets both alike, and so cancels out.
type service struct {
	time     time.Duration // the estimate
	measured time.Duration // by pairs alone
	pairs    int
	interval int // the requests between two pairs
	wait     int // those left of it
}

// add takes the time between a pair's requests, and that between their responses. Differences
// below floor do not matter. Nor does a closer estimate while requests go one at a time, and there each
// pair doubles the latency of some records.
func (s *service) add(sent, answered, floor time.Duration, oneAtATime bool) {
	sample := answered
	if answered <= scale(sent, 1+slight) {
		// The responses kept pace, so the time is somewhere below that between the requests.
		if sample = sent / 2; sample >= s.time {
			s.interval = min(pairStep*s.interval, maxPairInterval)
			return
		}
	}
	before := max(s.measured, floor)
	if s.pairs++; s.pairs > 1 {
		sample = min(sample, pairStep*before) // The link may have stalled between the two.
	}
	s.measured = average(s.measured, sample, 1/float64(min(s.pairs, pairStep)))
	switch seen := max(sample, floor); {
	case seen > 2*before || 2*seen < before:
		s.interval, s.wait = pairStep, min(s.wait, pairStep)
	case oneAtATime:
		s.interval, s.wait = maxPairInterval, maxPairInterval
	default:
		s.interval = min(pairStep*s.interval, maxPairInterval)
	}
}

// limit takes the part of the mean round trip that is not travel. The time is less than that,
// which is all that is known before the first pair. Pairs that said far more are out of date.
func (s *service) limit(most time.Duration) {
	s.measured = min(s.measured, pairStep*most)
	if s.time = most; s.pairs > 0 {
		s.time = min(s.time, s.measured)
	}
}

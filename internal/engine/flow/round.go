package flow

import (
	"cmp"
	"time"
)

// round is the responses over one round trip, to requests that were sent under one gap.
type round struct {
	id    int
	began time.Time
	last  time.Duration // the latest round trip
	// A lone request left while none was in flight, and so waited for none of ours.
	lone, pipelined roundTrips
	inFlight        int // summed over the pipelined requests
}

type roundTrips struct {
	count      int
	least, sum time.Duration
}

func (r *roundTrips) add(rtt time.Duration) {
	r.count, r.least, r.sum = r.count+1, min(cmp.Or(r.least, rtt), rtt), r.sum+rtt
}

func (r *roundTrips) mean() time.Duration { return r.sum / time.Duration(max(r.count, 1)) }

// add reports whether the round is complete.
func (r *round) add(t Token, rtt, baseRTT time.Duration, now time.Time) bool {
	if r.began.IsZero() {
		r.began = now
	}
	if r.last = rtt; t.requests == 1 {
		r.lone.add(rtt)
	} else {
		r.pipelined.add(rtt)
		r.inFlight += t.requests
	}
	if r.lone.count >= minRoundResponses*(1+r.pipelined.count) {
		r.pipelined, r.inFlight = roundTrips{}, 0 // Too few are coming to judge them.
	}
	return cmp.Or(r.pipelined.count, r.lone.count) >= minRoundResponses && now.Sub(r.began) >= baseRTT
}

func (r *round) isLone() bool { return r.pipelined.count == 0 }

func (r *round) least() time.Duration { return cmp.Or(r.pipelined.least, r.lone.least) }

func (r *round) mean() time.Duration {
	return (r.lone.sum + r.pipelined.sum) / time.Duration(r.lone.count+r.pipelined.count)
}

// spacing is the time between responses, by Little's law.
func (r *round) spacing() time.Duration { return r.pipelined.sum / time.Duration(max(r.inFlight, 1)) }

// queueing is how long pipelined requests waited: all of them beyond the given
// round trip, or on average beyond the lone ones.
func (r *round) queueing(unqueued time.Duration) time.Duration {
	if r.lone.count == 0 {
		return r.pipelined.least - unqueued
	}
	return max(r.pipelined.least-unqueued, r.pipelined.mean()-r.lone.mean())
}

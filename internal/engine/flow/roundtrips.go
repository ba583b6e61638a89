package flow

import (
	"cmp"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// recentLeast is the least of the values of the last one to two periods.
type recentLeast struct {
	value, next time.Duration // next is over the present period alone
	began       mono.Time
}

func (r *recentLeast) add(value, period time.Duration, now mono.Time) {
	if age := now.Sub(r.began); age > 2*period {
		*r = recentLeast{value, value, now}
	} else if age > period {
		*r = recentLeast{r.next, value, now}
	}
	r.lower(value)
}

func (r *recentLeast) lower(value time.Duration) {
	r.value, r.next = min(r.value, value), min(r.next, value)
}

// recentMost is the same for the greatest.
type recentMost struct{ negated recentLeast }

func (r *recentMost) add(value, period time.Duration, now mono.Time) {
	r.negated.add(-value, period, now)
}

func (r *recentMost) value() time.Duration { return -r.negated.value }

// roundTrips is what a connection's responses have taken. All are zero before the first.
type roundTrips struct {
	mean      time.Duration
	base      recentLeast   // the route's, with the least work for the broker
	standing  recentLeast   // of about the last round trip, so that a spike does not count
	handshake time.Duration // the route's alone, when the connection began
}

// add takes a round trip. One behind our own backlog cannot make the base rise.
func (r *roundTrips) add(rtt time.Duration, backlog bool, now mono.Time) {
	r.mean = average(cmp.Or(r.mean, rtt), rtt, meanWeight)
	r.standing.add(rtt, r.mean/2, now)
	if backlog && r.base.value > 0 {
		r.base.lower(rtt)
	} else {
		r.base.add(rtt, linkMemory/2, now)
	}
}

// excess is the delay that stands beyond the base, whoever has caused it.
func (r *roundTrips) excess() time.Duration { return max(r.standing.value-r.base.value, 0) }

// travel is the part of a round trip that the handshake has shown to be no work of the broker's.
func (r *roundTrips) travel() time.Duration { return min(r.handshake, r.base.value) }

func average(mean, sample time.Duration, weight float64) time.Duration {
	return mean + scale(sample-mean, weight)
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

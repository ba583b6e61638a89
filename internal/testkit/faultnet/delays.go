package faultnet

import (
	"math"
	"math/rand/v2"
	"time"
)

// Times in this file count from the link's start. Each delay is a function of that time and
// the seed alone, so clients meet the same delays whatever they send. For the same reason
// each function keeps order by itself: what leaves later never arrives earlier.

// LogNormal is a distribution of delays. From a Sigma of about 1 its tail is heavy.
type LogNormal struct {
	Median time.Duration
	Sigma  float64
}

// maxSigmas cuts the tail off, and so bounds how far back a delay can hold later bytes up.
const maxSigmas = 4

func (l LogNormal) at(sigmas float64) time.Duration {
	return time.Duration(float64(l.Median) * math.Exp(l.Sigma*min(sigmas, maxSigmas)))
}

// lastArrival returns when everything has arrived that left at the ticks up to the
// given one, each with a delay of its own.
func (l LogNormal) lastArrival(tick int64, every time.Duration, d dice) (last time.Duration) {
	for longest := l.at(maxSigmas); tick >= 0 && time.Duration(tick)*every+longest >= last; tick-- {
		last = max(last, time.Duration(tick)*every+l.draw(tick, d))
	}
	return last
}

func (l LogNormal) draw(tick int64, d dice) time.Duration { return l.at(d.at(tick).NormFloat64()) }

// dice are a series of random numbers that can be read at any place.
type dice uint64

func (d dice) at(tick int64) *rand.Rand { return rand.New(rand.NewPCG(uint64(d), uint64(tick))) }

// Each of these has dice of its own.
const (
	driftOut = iota
	driftBack
	stallTimes
	uploadTimes
	kindsOfDice
)

func (c Conditions) dice(kind uint64) dice { return dice(c.Seed*kindsOfDice + kind) }

// Drift is extra delay in each direction, as on a radio link. It moves in a straight
// line from one drawn value to the next.
type Drift struct {
	Every time.Duration // between draws; zero for no drift
	Delay LogNormal
}

func (d Drift) pass(t time.Duration, random dice) time.Duration {
	if d.Every <= 0 {
		return t
	}
	tick, share := int64(t/d.Every), float64(t%d.Every)/float64(d.Every)
	from, to := d.Delay.draw(tick, random), d.Delay.draw(tick+1, random)
	return max(t+from+time.Duration(share*float64(to-from)), d.Delay.lastArrival(tick, d.Every, random))
}

// Detour is a longer route, which the link takes and leaves in turn.
type Detour struct {
	Every time.Duration // between changes; zero for one route
	Extra time.Duration // there and back
}

func (d Detour) pass(t time.Duration) time.Duration {
	if d.Every <= 0 || t < d.Every {
		return t
	}
	if t/d.Every%2 == 1 {
		return t + d.Extra/2
	}
	return max(t, t.Truncate(d.Every)+d.Extra/2)
}

// Stalls are times in which nothing arrives in either direction, and nothing is lost. Their
// lengths follow Pareto's law: one in eight is four times the shortest, up to half of Every.
type Stalls struct {
	Every    time.Duration // each such period has one, at a random time; zero for none
	Shortest time.Duration
}

const paretoShape = 1.5

func (s Stalls) pass(t time.Duration, d dice) time.Duration {
	if s.Every <= 0 {
		return t
	}
	random, half := d.at(int64(t/s.Every)), float64(s.Every/2)
	start := t.Truncate(s.Every) + time.Duration(random.Float64()*half)
	if t < start {
		return t
	}
	return max(t, start+time.Duration(min(float64(s.Shortest)*math.Exp(random.ExpFloat64()/paretoShape), half)))
}

// Flush makes the broker one that writes to an object store. On a timer it uploads the
// Produce requests that it has, and answers them once that and all earlier uploads are done.
// The link only holds the responses, so a record is in the log before its flush.
type Flush struct {
	Every  time.Duration // zero for an ordinary broker
	Upload LogNormal
	// Serial takes a connection's next request only once the last is answered.
	Serial bool
}

// served returns when the broker answers a Produce request that it takes at t.
func (c Conditions) served(t time.Duration) time.Duration {
	if c.Flush.Every <= 0 {
		return t
	}
	return c.Flush.Upload.lastArrival(int64(t/c.Flush.Every)+1, c.Flush.Every, c.dice(uploadTimes))
}

// toBroker returns when what the client sends at t arrives.
func (c Conditions) toBroker(t time.Duration) time.Duration {
	return c.cross(t, c.RoundTrip/2, driftOut)
}

// toClient returns when what the broker sends at t arrives.
func (c Conditions) toClient(t time.Duration) time.Duration {
	return c.cross(t, c.RoundTrip-c.RoundTrip/2, driftBack)
}

func (c Conditions) cross(t, least time.Duration, drift uint64) time.Duration {
	t = c.Drift.pass(c.Detour.pass(t), c.dice(drift))
	return c.Stalls.pass(t+least, c.dice(stallTimes))
}

// Varies reports whether the time in which a request is answered depends on when it is sent.
func (c Conditions) Varies() bool {
	return max(c.Drift.Every, c.Detour.Every, c.Stalls.Every, c.Flush.Every) > 0
}

// Least returns how long a Produce request takes that is sent so long after the link's start,
// by the link's delays and the flush alone. No client's record can take less.
func (c Conditions) Least(sent time.Duration) time.Duration {
	return c.toClient(c.served(c.toBroker(sent))) - sent
}

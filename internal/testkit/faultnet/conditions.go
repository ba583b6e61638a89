package faultnet

import (
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// quantum is the most bytes that a connection sends in one turn on a limited
	// link, so that connections share it evenly and a new limit soon holds.
	quantum = 4 << 10
	// catchUp is how much of a late wake-up a limited link makes good.
	catchUp = time.Millisecond
)

// Conditions describe a link at one time. A zero field adds no delay.
type Conditions struct {
	RoundTrip time.Duration
	// Jitter varies the delay of each answer evenly by up to this much either
	// way. Answers stay in order.
	Jitter time.Duration
	// Bandwidth is the bytes a second that all connections together can send.
	// Answers are not limited.
	Bandwidth int
	// Window is the bytes that each connection can send in a round trip, as behind a
	// TCP window. It has no effect without a round trip.
	Window int
	// Service is the time that a Produce request takes at the broker, which
	// serves each connection's requests one at a time.
	Service time.Duration
}

// Set changes the conditions of whatever is sent from now on, on open connections too.
func (l *Link) Set(conditions Conditions) { l.conditions.Store(&conditions) }

// Conditions returns the current conditions.
func (l *Link) Conditions() Conditions { return *l.conditions.Load() }

// SetRoundTrip is Set for the round trip alone.
func (l *Link) SetRoundTrip(roundTrip time.Duration) {
	for {
		old := l.conditions.Load()
		changed := *old
		changed.RoundTrip = roundTrip
		if l.conditions.CompareAndSwap(old, &changed) {
			return
		}
	}
}

// RoundTrip returns the current delay, there and back.
func (l *Link) RoundTrip() time.Duration { return l.Conditions().RoundTrip }

func (l *Link) requestDelay() time.Duration {
	if l.streaming {
		return 0
	}
	return l.RoundTrip() / 2
}

func (l *Link) answerDelay() time.Duration {
	conditions := l.Conditions()
	delay := conditions.RoundTrip
	if !l.streaming {
		delay -= delay / 2
	}
	if conditions.Jitter > 0 {
		delay += rand.N(2*conditions.Jitter+1) - conditions.Jitter
	}
	return delay
}

// uplink shares a bandwidth among connections, first come, first served.
type uplink struct {
	mu     sync.Mutex
	freeAt time.Time // when it has sent all that it was given
}

// reserve returns when so many more bytes will have been sent:
// freeAt + bytes/bandwidth, where an idle link is free now.
func (u *uplink) reserve(bytes, bandwidth int, now time.Time) time.Time {
	u.mu.Lock()
	defer u.mu.Unlock()
	if now.Sub(u.freeAt) > catchUp {
		u.freeAt = now
	}
	u.freeAt = u.freeAt.Add(time.Duration(bytes) * time.Second / time.Duration(bandwidth))
	return u.freeAt
}

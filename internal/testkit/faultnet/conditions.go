package faultnet

import (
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
	// RoundTrip is the least delay, there and back. The next four add to it, by
	// amounts that follow from Seed and the time since the link's start.
	RoundTrip time.Duration
	Drift     Drift
	Detour    Detour
	Stalls    Stalls
	Flush     Flush
	Seed      uint64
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

// RoundTrip returns the current least delay, there and back.
func (l *Link) RoundTrip() time.Duration { return l.Conditions().RoundTrip }

// Restart makes now the link's start, from which its delays take their course again.
// Call it as a load begins, with nothing in flight.
func (l *Link) Restart() {
	now := time.Now()
	l.start.Store(&now)
}

// clock returns the link's start, and the time since.
func (l *Link) clock() (start time.Time, now time.Duration) {
	start = *l.start.Load()
	return start, time.Since(start)
}

// handshakeDue returns when a dial that begins now is answered.
func (l *Link) handshakeDue() time.Time {
	conditions := l.Conditions()
	start, now := l.clock()
	return start.Add(conditions.toClient(conditions.toBroker(now)))
}

// requestDue returns when what the client has just sent reaches the broker.
func (l *Link) requestDue() time.Time {
	start, now := l.clock()
	if !l.streaming {
		now = l.Conditions().toBroker(now)
	}
	return start.Add(now)
}

// answerDue returns when what the broker has just sent reaches the client. served is
// nil unless that answers a Produce request, and holds when the connection's last one was served.
func (l *Link) answerDue(served *time.Time) time.Time {
	conditions := l.Conditions()
	start, now := l.clock()
	if l.streaming { // The request has yet to pay for its way.
		now = conditions.toBroker(now)
	}
	if served != nil {
		if conditions.Flush.Serial {
			now = max(now, served.Sub(start))
		}
		now = conditions.served(now)
		*served = start.Add(now)
	}
	return start.Add(conditions.toClient(now))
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

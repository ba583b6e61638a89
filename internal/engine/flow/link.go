package flow

import (
	"cmp"
	"time"
)

// link bounds the bytes in flight, so that a backlog waits in the producer's
// buffer and not against a deadline.
type link struct {
	minRTT, nextMinRTT time.Duration // over the last two periods, and over the present one
	periodBegan        time.Time
	leastRTT           time.Duration // of all time
	holdoff            time.Duration // by which the period was last put off

	// rate is the delivery rate in bytes a second. Unless the link is saturated,
	// it is only what the link is known to carry at least.
	rate        float64
	saturatedAt time.Time // zero unless the latest round trip was a long one
	// standing says that a request sent since then was slow too, which a broker's
	// single pause does not bring about.
	standing bool
}

func (l *link) noteRTT(rtt time.Duration, now time.Time) {
	if now.Sub(l.periodBegan) > minRTTMemory {
		l.minRTT, l.nextMinRTT, l.periodBegan = cmp.Or(l.nextMinRTT, rtt), rtt, now
	}
	l.minRTT, l.nextMinRTT = min(l.minRTT, rtt), min(l.nextMinRTT, rtt)
	l.leastRTT = min(cmp.Or(l.leastRTT, rtt), rtt)
}

// onExpired takes back a rise of minRTT if requests queue all the same, and puts off the next.
// In a lasting overload our own queue passes for a longer route, and the link seems to have room.
func (l *link) onExpired(lastRTT time.Duration, now time.Time) {
	if l.minRTT > overloadRTT*l.leastRTT && lastRTT > scale(l.minRTT, loadedRTT) {
		l.holdoff = min(4*max(l.holdoff, minRTTMemory), maxHoldoff)
		l.minRTT, l.nextMinRTT, l.periodBegan = l.leastRTT, l.leastRTT, now.Add(l.holdoff)
	}
}

// onResponse takes a request's round trip, within which all the bytes that were
// in flight with it have been delivered.
func (l *link) onResponse(t Token, slow bool, now time.Time) {
	rate := float64(t.bytes) / max(now.Sub(t.sentAt), time.Nanosecond).Seconds()
	switch {
	case !slow:
		l.rate, l.saturatedAt, l.standing = max(l.rate, rate), time.Time{}, false
	case l.saturatedAt.IsZero():
		l.rate, l.saturatedAt = rate, now
	default:
		l.rate, l.standing = rate, !t.sentAt.Before(l.saturatedAt)
	}
}

// maxBytes is linkGain*rate*minRTT plus two requests, so that one is travelling
// while the other is served; but on a saturated link at most rate*horizon.
func (l *link) maxBytes(horizon time.Duration, requestBytes int) int {
	limit := int(linkGain*l.rate*l.minRTT.Seconds()) + 2*requestBytes
	if !l.saturatedAt.IsZero() {
		limit = min(limit, int(l.rate*horizon.Seconds()))
	}
	return limit
}

func (l *link) drain(bytes int) time.Duration {
	if !l.standing {
		return l.minRTT
	}
	return time.Duration(drainMargin * float64(bytes) / l.rate * float64(time.Second))
}

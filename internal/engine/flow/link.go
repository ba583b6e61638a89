package flow

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// link bounds the bytes in flight, so that a backlog waits in the producer's
// buffer and not against a deadline.
type link struct {
	// rate is the delivery rate in bytes a second. Unless the link is saturated,
	// it is only what the link has lately been seen to carry at least.
	rate      float64
	rateAt    mono.Time
	saturated bool // the latest round trip was a long one behind a backlog
	// backlog says that the link has had many bytes, and that full batches have waited ever since.
	// overloaded lasts from a record that was too late until the first response without a backlog,
	// or until a request goes alone when no record has been late for linkMemory.
	backlog, overloaded bool
	// stall is how long a recent response was held up by anything but our own bytes: by a flush,
	// a radio link or a new route. The window has to last through that, as with BBR's extra_acked.
	stall recentMost
}

// onResponse takes a request's round trip, within which all the bytes that were
// in flight with it have been delivered.
func (l *link) onResponse(t Token, slow bool, now mono.Time) {
	rate := float64(t.bytes) / max(now.Sub(t.sentAt), time.Nanosecond).Seconds()
	if slow || rate >= l.rate || now.Sub(l.rateAt) > linkMemory {
		l.rate, l.rateAt = rate, now
	}
	l.backlog = slow || t.backlog && (l.backlog || t.bytes >= LargeBatchBytes)
	l.overloaded = l.overloaded && l.backlog
	l.saturated = slow
}

// maxBytes is linkGain*rate*roundTrip plus two requests, so that one is travelling
// while the other is served; but behind a backlog at most rate*horizon.
func (l *link) maxBytes(roundTrip, horizon time.Duration, requestBytes int) int {
	limit := int(linkGain*l.rate*roundTrip.Seconds()) + 2*requestBytes
	if l.backlog {
		limit = min(limit, int(l.rate*horizon.Seconds()))
	}
	return limit
}

// transferTime is what so many bytes take at the measured rate.
func (l *link) transferTime(bytes int) time.Duration {
	return time.Duration(float64(bytes) / l.rate * float64(time.Second))
}

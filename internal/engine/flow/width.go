package flow

import (
	"cmp"
	"math"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Width is the connections to one broker.
type Width struct {
	// Conns have partitions of their own.
	Conns int
	// Spares take uploads: full batches without their last byte.
	Spares int
}

// Backlog is what waits for one broker, and the most that it could be given.
type Backlog struct {
	// Max has the most connections that could be given work of each kind.
	Max Width
	// Partitions is how many share the backlog: its bytes over those of the largest share.
	Partitions int
	// BatchBytes is the size of that share's next batch, or 0 if it is not full.
	BatchBytes int
}

// transfer is how one connection carries the backlog's batches.
type transfer struct {
	batchTime, roundTrip time.Duration
}

// rounds is the round trips that a batch takes to pass the window.
func (t transfer) rounds() float64 { return float64(t.batchTime) / float64(max(t.roundTrip, 1)) }

// worth is what w carries, in windows. A spare uploads for r round trips and then waits
// one for its response, and a partition has one batch released in each, so n spares carry
// min(n*r/(r+1), partitions*r).
func (t transfer) worth(w Width, partitions int) float64 {
	if w.Spares == 0 {
		return float64(min(w.Conns, partitions))
	}
	r := t.rounds()
	return min(float64(w.Spares)*r/(r+1), float64(partitions)*r)
}

// usefulSpares returns how many spares a backlog could keep busy, even if slow start doubles
// each upload's time. That is none unless they would gain twice over on a connection
// for each partition, which holds nothing on the broker.
func (t transfer) usefulSpares(b Backlog) int {
	if !IsHeldUp(b.BatchBytes, t.batchTime, t.roundTrip) {
		return 0
	}
	spares := int(min(float64(b.Max.Spares), math.Ceil(float64(b.Partitions)*(2*t.rounds()+1))))
	if t.worth(Width{Spares: spares}, b.Partitions) < minGain*minGain*t.worth(Width{Conns: b.Max.Conns}, b.Partitions) {
		return 0
	}
	return spares
}

// IsHeldUp reports whether so many bytes, which had a connection to themselves for a time, may have waited for its window.
func IsHeldUp(bytes int, busy, roundTrip time.Duration) bool {
	return bytes >= LargeBatchBytes && busy >= max(minWindowTime, 2*roundTrip)
}

// wider returns the step that follows w, or w if there is none, and the most that it can gain.
// The sample is what w carries.
//
// If the connections turn out to share a narrow link, a round trip grows with their number,
// or by the time for every spare's batch. It has to stay within half of the timeout.
func (s *Scaler) wider(w Width, sample Sample, b Backlog) (to Width, gain float64) {
	t, allowed := &s.transfer, s.Timeout/2
	if to = w; w.Spares == 0 {
		t.batchTime = time.Duration(float64(sample.Busy) * float64(b.BatchBytes) / float64(sample.Bytes))
		// However its bytes are shared, it has kept Busy/Span connections at work.
		b.Partitions = max(b.Partitions, int((sample.Busy+sample.Span/2)/sample.Span))
		if affordable := int(time.Duration(w.Conns) * allowed / max(sample.RoundTrip(), 1)); !s.Fixed {
			to.Conns = max(min(widthStep*w.Conns, b.Max.Conns, affordable), w.Conns)
		}
	}
	inUse := min(w.Conns, b.Max.Conns) + w.Spares
	affordable := int((allowed - sample.RoundTrip()).Seconds() * sample.rate() / float64(max(b.BatchBytes, 1)))
	uploads := Width{Conns: s.Base, Spares: min(widthStep*inUse-1, t.usefulSpares(b), affordable)}
	if uploads.Spares > 0 && !sample.IsPriced() && t.worth(uploads, b.Partitions) > minGain*t.worth(to, b.Partitions) {
		to = uploads
	}
	return to, t.worth(to, b.Partitions) / t.worth(w, b.Partitions)
}

// UploadTime returns how long a new upload may take to be answered, behind so many others of
// its partition and so many batches in flight: its own transfer, or their turns if those
// take longer, and then a round trip. It allows for a rate that halves.
func (s *Scaler) UploadTime(uploads, inFlight int) time.Duration {
	t := s.transfer
	ahead := time.Duration(max(inFlight-1, 0))*t.batchTime + time.Duration(uploads)*t.roundTrip
	return 2 * (max(t.batchTime, ahead) + t.roundTrip)
}

// DirectTime returns how long so many batches may take on one connection, with the same allowance.
func (s *Scaler) DirectTime(batches int) time.Duration {
	return 2 * time.Duration(batches) * s.transfer.batchTime
}

// StallLimit returns how long uploads may be held while their partition makes no progress: for
// as long as a batch takes if a step's connections only share the link. It leaves the request
// that they may be starving half of its time.
func (s *Scaler) StallLimit() time.Duration {
	return min(widthStep*max(s.transfer.batchTime, minSample), s.Timeout/2)
}

// LeastRoundTrip is the least of recent round trips. One that is too short costs a trial, but one
// that is too long prevents it. So a longer one counts only once the next period has shown no better.
type LeastRoundTrip struct {
	least, next time.Duration // over the last two periods, and over the present one
	began       mono.Time     // the present period
}

// Note takes a round trip.
func (l *LeastRoundTrip) Note(rtt time.Duration, now mono.Time) {
	l.least, l.next = min(cmp.Or(l.least, rtt), rtt), min(cmp.Or(l.next, rtt), rtt)
	if now.Sub(l.began) > MinHold/2 {
		l.least, l.next, l.began = l.next, rtt, now
	}
}

// Get returns zero if there is none, or only an old one.
func (l *LeastRoundTrip) Get(now mono.Time) time.Duration {
	if now.Sub(l.began) > maxHoldoff {
		return 0
	}
	return l.least
}

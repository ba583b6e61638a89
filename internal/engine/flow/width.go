package flow

import (
	"math"
	"time"
)

const (
	// minWindowBytes is TCP's initial window of ten segments. A connection that carries
	// less in a round trip is held by its link, which spares would only share.
	minWindowBytes = 14_600
	// minWindowRoundTrip is the round trip below which a broker's time to append a full
	// batch exceeds it, so that a slow request says nothing of the window.
	minWindowRoundTrip = 2 * time.Millisecond
	// spareMargin covers TCP's slow start, which a connection repeats after a pause.
	spareMargin = 1.5
	// MaxUploadBytes bounds the uploads that one broker holds for us. It is a third of
	// the least queued.max.request.bytes that Kafka accepts with its default request size.
	MaxUploadBytes = 32 << 20
)

// Width is the connections to one broker.
type Width struct {
	// Conns have partitions of their own.
	Conns int
	// Spares take uploads: full batches without their last byte.
	Spares int
}

func (w Width) total() int { return w.Conns + w.Spares }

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

// usefulSpares returns how many spares a backlog could keep busy. That is none unless
// they would carry clearly more than a connection for each partition, which holds nothing
// on the broker.
func (t transfer) usefulSpares(b Backlog) int {
	if t.roundTrip < minWindowRoundTrip || float64(b.BatchBytes) < minWindowBytes*max(t.rounds(), 1) {
		return 0
	}
	spares := min(b.Max.Spares, int(math.Ceil(spareMargin*float64(b.Partitions)*(t.rounds()+1))))
	if t.worth(Width{Spares: spares}, b.Partitions) < clearGain*t.worth(Width{Conns: b.Max.Conns}, b.Partitions) {
		return 0
	}
	return spares
}

// wider returns the step that follows w, or w if there is none. The sample is what w carries.
//
// If the connections turn out to share a narrow link, a round trip grows with their number,
// or by the time for every spare's batch. It has to stay within half of the timeout.
func (s *Scaler) wider(w Width, sample Sample, rate float64, b Backlog) Width {
	inUse, allowed := min(w.Conns, b.Max.Conns)+w.Spares, s.Timeout/2
	spread := w
	if affordable := int(time.Duration(w.Conns) * allowed / max(sample.RoundTrip(), 1)); w.Spares == 0 && !s.Fixed {
		spread.Conns = max(min(widthStep*w.Conns, b.Max.Conns, affordable), w.Conns)
	}
	affordable := int((allowed - sample.RoundTrip()).Seconds() * rate / float64(max(b.BatchBytes, 1)))
	uploads := Width{Conns: s.Base, Spares: min(widthStep*inUse-1, s.transfer.usefulSpares(b), affordable)}
	if uploads.Spares > 0 && !sample.IsPriced() && s.transfer.worth(uploads, b.Partitions) > minGain*s.transfer.worth(spread, b.Partitions) {
		return uploads
	}
	return spread
}

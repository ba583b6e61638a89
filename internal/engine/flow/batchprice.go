package flow

import (
	"math"
	"math/bits"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// batchHeaderBytes is the size of a record batch without records.
const batchHeaderBytes = 61

// BatchPrice learns how a topic's stored bytes follow from the size of its
// batches. Each batch costs a header, and its codec has to learn the data anew.
type BatchPrice struct {
	// Compressed says that batches have a codec. Without one there is nothing to learn.
	Compressed bool

	sizes [32]storedSize // by the bit length of the raw size
}

// storedSize is a moving average over batches of about one size.
type storedSize struct {
	raw, stored float64
	at          mono.Time
}

// OnEncoded takes a batch's bytes before and after encoding.
func (b *BatchPrice) OnEncoded(raw, stored int, now mono.Time) {
	if !b.Compressed {
		return
	}
	s, weight := &b.sizes[min(bits.Len(uint(raw)), len(b.sizes)-1)], meanWeight
	if now.Sub(s.at) > sizeMemory {
		weight = 1
	}
	s.raw += weight * (float64(raw) - s.raw)
	s.stored += weight * (float64(stored) - s.stored)
	s.at = now
}

// Gap returns the least time between the batches of a partition that gets so many
// bytes and records in a round trip. It is rtt/k for the largest k with
//
//	k * stored(bytes/k) <= storedBound * stored(bytes)
//
// and zero if that leaves room for a batch for each record.
func (b *BatchPrice) Gap(bytes, records float64, rtt time.Duration, now mono.Time) time.Duration {
	if records <= storedBound {
		return 0
	}
	budget := storedBound * b.stored(bytes, now)
	fits := func(k float64) bool { return k*b.stored(bytes/k, now) <= budget }
	if fits(records) {
		return 0
	}
	low, high := 1.0, records
	for high > 1.02*low {
		if mid := math.Sqrt(low * high); fits(mid) {
			low = mid
		} else {
			high = mid
		}
	}
	return time.Duration(float64(rtt) / low)
}

// stored interpolates between the measured sizes. It follows the last slope to
// twice the largest of them, and no further. That is too low, so that Gap makes
// larger batches, which are then measured.
func (b *BatchPrice) stored(raw float64, now mono.Time) float64 {
	if !b.Compressed {
		return batchHeaderBytes + raw
	}
	below, above := storedSize{}, storedSize{stored: batchHeaderBytes}
	for i := range b.sizes {
		if s := &b.sizes[i]; s.raw > above.raw && now.Sub(s.at) <= sizeMemory {
			if below, above = above, *s; s.raw >= raw {
				break
			}
		}
	}
	if above.raw == 0 {
		return batchHeaderBytes
	}
	slope := max(above.stored-below.stored, 0) / (above.raw - below.raw)
	return above.stored + slope*(min(raw, 2*above.raw)-above.raw)
}

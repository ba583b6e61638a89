package flow

import (
	"math"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Sample is what one broker has acknowledged over a stretch without failures.
type Sample struct {
	// Span is, for a single response, the time since the one before in which there was work.
	// Backlogged is the part of it that ended with a backlog.
	Span, Backlogged time.Duration
	Responses        int
	Priced           int // responses to requests that had waited for their price
	Bytes            int
	Uploaded         int // those of the bytes that went ahead on spare connections
	Records          int
	// Waiting and Travelling are sums over the records, before and after the send.
	Waiting, Travelling time.Duration
	// Busy is a sum over the requests, of the time that each had its connection to itself.
	Busy time.Duration
}

func (s *Sample) add(other Sample) {
	s.Responses += other.Responses
	s.Backlogged += other.Backlogged
	s.Priced += other.Priced
	s.Bytes += other.Bytes
	s.Uploaded += other.Uploaded
	s.Records += other.Records
	s.Busy += other.Busy
	s.Waiting += other.Waiting
	s.Travelling += other.Travelling
}

// rate is in bytes a second.
func (s Sample) rate() float64 { return float64(s.Bytes) / max(s.Span, 1).Seconds() }

// atRate returns the sample as if more connections, each as fast, made up a rate.
func (s Sample) atRate(rate float64) Sample {
	factor := rate / s.rate()
	s.Responses, s.Bytes = int(math.Round(factor*float64(s.Responses))), int(factor*float64(s.Bytes))
	s.Busy = time.Duration(factor * float64(s.Busy))
	return s
}

// credit is the bytes that a response counts for in a trial. A request that has become smaller
// but no quicker has waited in a queue that all connections share. What it gains is taken from
// other clients, at more cost to the broker, so it counts for as much less.
func (s Sample) credit(before Sample) float64 {
	bytes := float64(s.Bytes)
	size := bytes * float64(before.Responses) / float64(before.Bytes)
	speed := bytes * float64(before.Busy) / float64(before.Bytes) / float64(max(s.Busy, 1))
	return bytes * min(max(size, speed), 1)
}

func (s Sample) mean(sum time.Duration) time.Duration { return sum / time.Duration(max(s.Records, 1)) }

// RoundTrip is the mean over the records.
func (s Sample) RoundTrip() time.Duration { return s.mean(s.Travelling) }

// IsBacklog reports whether a backlog stood for most of the time.
func (s Sample) IsBacklog() bool { return 2*s.Backlogged > s.Span }

// IsPriced reports whether one request in four had waited for its price.
func (s Sample) IsPriced() bool { return s.Responses > 0 && 4*s.Priced >= s.Responses }

// IsSaturated reports whether records wait at least as long as behind a window of
// two, which is about rtt/5 on average, for another reason than their price.
func (s Sample) IsSaturated() bool {
	return s.mean(s.Waiting) > max(time.Millisecond, s.RoundTrip()/5) && !s.IsPriced()
}

// Sampler cuts a broker's responses into samples. Each ends with a response, so that a few
// large requests still give a true rate.
type Sampler struct {
	began        mono.Time // zero until a response starts the next sample
	current      Sample
	latest       Sample
	lastResponse mono.Time
}

// Record takes one response, and returns the sample that it has completed, if any. That takes
// minSample, a round trip in which a window could double, and a response for each connection.
func (s *Sampler) Record(response Sample, roundTrip time.Duration, conns int, now mono.Time) Sample {
	s.lastResponse = now
	// The time before a backlog would lower its rate.
	if s.began.IsZero() || response.IsBacklog() && s.current.Backlogged == 0 {
		s.began, s.current = now.Add(-response.Span), Sample{}
	}
	s.current.add(response)
	if s.current.Span = now.Sub(s.began); s.current.Span < minSample+roundTrip || s.current.Responses < conns {
		return Sample{}
	}
	s.latest, s.current, s.began = s.current, Sample{}, now
	return s.latest
}

// Restart drops a sample that something has disturbed.
func (s *Sampler) Restart() { s.began, s.current = 0, Sample{} }

// Latest returns the last sample that was completed.
func (s *Sampler) Latest() Sample { return s.latest }

// LastResponse returns the time of the latest response.
func (s *Sampler) LastResponse() mono.Time { return s.lastResponse }

package flow

import "time"

const (
	// A sample covers at least this long, this many round trips, and this many
	// responses for each connection.
	sampleRoundTrips    = 4
	minResponsesPerConn = 2
)

// Sample is what one broker has acknowledged over a stretch without failures.
type Sample struct {
	Span       time.Duration
	Responses  int
	Backlogged int // responses that found full batches queued
	Priced     int // responses to requests that had waited for their price
	Bytes      int
	Uploaded   int // those of the bytes that went ahead on spare connections
	Records    int
	// Waiting and Travelling are sums over the records, before and after the send.
	Waiting, Travelling time.Duration
	// Busy is a sum over the requests, of the time that each had its connection to itself.
	Busy time.Duration
}

func (s *Sample) add(other Sample) {
	s.Span += other.Span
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

func (s Sample) bytesPerSecond() float64 { return float64(s.Bytes) / max(s.Span.Seconds(), 1e-9) }

func (s Sample) mean(sum time.Duration) time.Duration { return sum / time.Duration(max(s.Records, 1)) }

// RoundTrip is the mean over the records.
func (s Sample) RoundTrip() time.Duration { return s.mean(s.Travelling) }

// IsBacklog reports whether full batches were queued at three responses in four.
func (s Sample) IsBacklog() bool { return s.Responses > 0 && 4*s.Backlogged >= 3*s.Responses }

// IsPriced reports whether one request in four had waited for its price.
func (s Sample) IsPriced() bool { return s.Responses > 0 && 4*s.Priced >= s.Responses }

// IsSaturated reports whether records wait at least as long as behind a window of
// two, which is about rtt/5 on average, for another reason than their price.
func (s Sample) IsSaturated() bool {
	return s.mean(s.Waiting) > max(MinGap, s.RoundTrip()/5) && !s.IsPriced()
}

// Sampler cuts a broker's responses into samples. Each begins and ends with a
// response, so that a few large requests still give a true rate.
type Sampler struct {
	began        time.Time // zero until a response starts the next sample
	current      Sample
	latest       Sample
	lastResponse time.Time
}

// Record takes one response, and reports whether that has completed a sample.
func (s *Sampler) Record(response Sample, baseRTT time.Duration, conns int, now time.Time) (completed bool) {
	s.lastResponse = now
	if s.began.IsZero() {
		s.began = now
		return false
	}
	s.current.add(response)
	s.current.Span = now.Sub(s.began)
	if s.current.Span < max(minSample, sampleRoundTrips*baseRTT) || s.current.Responses < minResponsesPerConn*conns {
		return false
	}
	s.latest, s.current, s.began = s.current, Sample{}, now
	return true
}

// Restart drops a sample that something has disturbed.
func (s *Sampler) Restart() { s.began, s.current = time.Time{}, Sample{} }

// Latest returns the last sample that was completed.
func (s *Sampler) Latest() Sample { return s.latest }

// Began returns the start of the sample under way.
func (s *Sampler) Began() time.Time { return s.began }

// LastResponse returns the time of the latest response.
func (s *Sampler) LastResponse() time.Time { return s.lastResponse }

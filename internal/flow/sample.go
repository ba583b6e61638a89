package flow

import "time"

const (
	// A load is measured over at least this long, this many round trips, and this
	// many answers for each connection.
	minSampleSpan       = 200 * time.Millisecond
	sampleRoundTrips    = 4
	minResponsesPerConn = 2
)

// Sample is what one broker has acknowledged over a stretch without failures.
type Sample struct {
	Span       time.Duration
	Responses  int
	Backlogged int // answers that found full batches queued
	Coalesced  int // answers to requests that had waited for a rest
	Bytes      int
	Records    int
	// waiting and travelling are sums over the records, before and after the send.
	Waiting, Travelling time.Duration
}

func (l *Sample) add(other Sample) {
	l.Span += other.Span
	l.Responses += other.Responses
	l.Backlogged += other.Backlogged
	l.Coalesced += other.Coalesced
	l.Bytes += other.Bytes
	l.Records += other.Records
	l.Waiting += other.Waiting
	l.Travelling += other.Travelling
}

func (l Sample) bytesPerSecond() float64 { return float64(l.Bytes) / max(l.Span.Seconds(), 1e-9) }

func (l Sample) mean(sum time.Duration) time.Duration { return sum / time.Duration(max(l.Records, 1)) }

// RoundTrip is the mean over the records.
func (l Sample) RoundTrip() time.Duration { return l.mean(l.Travelling) }
func (l Sample) latency() time.Duration   { return l.mean(l.Waiting + l.Travelling) }

// IsBacklog reports whether full batches stayed queued nearly throughout.
func (l Sample) IsBacklog() bool { return l.Responses > 0 && 4*l.Backlogged >= 3*l.Responses }

// WaitsAsBehindWindow reports whether records wait as long as they do behind so small
// a window. A window of one is all that a broker allows whose service time
// dominates. A wait beyond the round trip, or for a rest, has other causes.
func (l Sample) WaitsAsBehindWindow(window int) bool {
	wait := l.mean(l.Waiting)
	return wait > max(MinGap, l.RoundTrip()/time.Duration(2*window+1)) && wait < l.RoundTrip() && 4*l.Coalesced < l.Responses
}

// Sampler cuts a broker's answers into loads. Each begins and ends with an answer,
// so that a few large requests still give a true rate.
type Sampler struct {
	began        time.Time // zero until an answer starts the next load
	current      Sample
	latest       Sample
	lastResponse time.Time
}

// Record takes one answer, and reports whether that has completed latest.
func (g *Sampler) Record(answer Sample, baseRTT time.Duration, lanes int, now time.Time) (completed bool) {
	g.lastResponse = now
	if g.began.IsZero() {
		g.began = now
		return false
	}
	g.current.add(answer)
	g.current.Span = now.Sub(g.began)
	if g.current.Span < max(minSampleSpan, sampleRoundTrips*baseRTT) || g.current.Responses < minResponsesPerConn*lanes {
		return false
	}
	g.latest, g.current, g.began = g.current, Sample{}, now
	return true
}

// Restart drops a sample that something has disturbed.
func (g *Sampler) Restart() { g.began, g.current = time.Time{}, Sample{} }

// Latest returns the last sample that was completed.
func (g *Sampler) Latest() Sample { return g.latest }

// Began returns the start of the sample under way.
func (g *Sampler) Began() time.Time { return g.began }

// LastResponse returns the time of the latest response.
func (g *Sampler) LastResponse() time.Time { return g.lastResponse }

package flow

import "github.com/saramapipe/saramapipe/internal/syncx/mono"

// Senders counts one broker's unanswered records, and tells from that when every
// sender is waiting for a result: callers that send one record at a time bring
// the count back to the same peak again and again.
type Senders struct {
	records    int
	peak, next int // over the last two periods, and over the present one
	began      mono.Time
}

// Records returns the count.
func (s *Senders) Records() int { return s.records }

// Add changes the count, and reports whether that has brought it back to its peak.
func (s *Senders) Add(records int) (atPeak bool) {
	s.records += records
	atPeak = s.records == s.peak
	s.peak, s.next = max(s.peak, s.records), max(s.next, s.records)
	return atPeak
}

// Age forgets an old peak, since callers may have left.
func (s *Senders) Age(now mono.Time) {
	if now.Sub(s.began) > peakMemory {
		s.peak, s.next, s.began = s.next, s.records, now
	}
}

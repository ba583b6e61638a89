// Package load is the open-loop load of every tool, whatever its Kafka client.
//
// Records fall due at a fixed rate whether or not the producer keeps up, and
// latency runs from then. So a producer that blocks its caller is charged for
// the wait, and not only for the records that it did accept.
package load

import (
	"context"
	"iter"
	"time"

	"github.com/saramapipe/saramapipe/internal/testkit/sleep"
)

// Stream describes a load.
type Stream struct {
	Rate     int           // records a second
	Size     int           // bytes in each value
	WarmUp   time.Duration // sent and audited, but not measured
	Duration time.Duration // measured, after the warm-up
}

// Length is the time in which all records fall due.
func (s Stream) Length() time.Duration { return s.WarmUp + s.Duration }

// Through returns the latencies of the measured records, if each took the delay of
// the time at which it fell due.
func (s Stream) Through(delay func(sinceStart time.Duration) time.Duration) Latencies {
	schedule := Schedule{Rate: s.Rate}
	var samples []time.Duration
	for record := schedule.RecordsIn(s.WarmUp); record < schedule.RecordsIn(s.Length()); record++ {
		samples = append(samples, delay(schedule.Offset(record)))
	}
	return NewLatencies(samples)
}

// Schedule says when records fall due: record i at Start + i/Rate seconds.
type Schedule struct {
	Start time.Time
	Rate  int
}

// Offset returns how long after Start a record falls due.
func (s Schedule) Offset(record int) time.Duration {
	return time.Duration(record) * time.Second / time.Duration(s.Rate)
}

// RecordsIn returns how many whole intervals between records the span holds.
func (s Schedule) RecordsIn(span time.Duration) int {
	return int(span * time.Duration(s.Rate) / time.Second)
}

// Pace yields the first count records, each with its due time and once that has
// come, until ctx ends. A caller that has fallen behind gets them without a
// wait. It allocates nothing for a record.
func (s Schedule) Pace(ctx context.Context, count int) iter.Seq2[int, time.Time] {
	return func(yield func(int, time.Time) bool) {
		var sleeper sleep.Sleeper
		defer sleeper.Close()
		for record := range count {
			due := s.Start.Add(s.Offset(record))
			if !sleeper.Until(due, ctx.Done()) || !yield(record, due) {
				return
			}
		}
	}
}

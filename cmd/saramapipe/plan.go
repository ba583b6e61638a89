package main

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

// A long stream is cut into more runs, since longer ones would not narrow what differs from run to run.
const (
	shortestPair = 10 * time.Second
	maxRuns      = 16
)

// pass is one stream, which some contenders send in turn.
type pass struct {
	contenders []int // by index
	stream     load.Stream
	measured   bool
}

// plan orders the runs so that none is favoured. First sarama and saramapipe send for
// a warm-up each, unmeasured, since a cold broker is slow. Then the contenders take
// turns, in order and in reverse order, so that a steady drift in the cluster's speed
// costs all the same.
func plan(contenders int, stream load.Stream) (passes []pass) {
	records := load.Schedule{Rate: stream.Rate}.RecordsIn
	if records(stream.WarmUp) > 0 {
		passes = append(passes, pass{contenders: []int{0, 1}, stream: load.Stream{Rate: stream.Rate, Size: stream.Size, Duration: stream.WarmUp}})
	}
	forward := make([]int, contenders)
	for i := range forward {
		forward[i] = i
	}
	runs := min(max(2*int(stream.Duration/shortestPair), report.MinRuns), maxRuns)
	each := records(stream.Duration) / runs
	if each == 0 {
		return append(passes, pass{forward, measuring(records(stream.Duration), stream), true})
	}
	backward := slices.Clone(forward)
	slices.Reverse(backward)
	stream = measuring(each, stream)
	for range runs / 2 {
		passes = append(passes, pass{forward, stream, true}, pass{backward, stream, true})
	}
	return passes
}

// measuring cuts a stream to that many records after its warm-up. Both parts hold whole
// records, or a run's rate would fall short.
func measuring(records int, stream load.Stream) load.Stream {
	schedule, rate := load.Schedule{Rate: stream.Rate}, time.Duration(stream.Rate)
	warming := schedule.RecordsIn(stream.WarmUp)
	stream.WarmUp = schedule.Offset(warming)
	stream.Duration = (time.Duration(records)*time.Second + rate - 1) / rate
	if schedule.RecordsIn(stream.Length()) < warming+records { // Offset rounds down.
		stream.Duration++
	}
	return stream
}

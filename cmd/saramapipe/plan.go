package main

import (
	"slices"

	"github.com/saramapipe/saramapipe/internal/load"
)

// pass is one stream, which some contenders send in turn.
type pass struct {
	contenders []int // by index
	stream     load.Stream
	measured   bool
}

// plan orders the runs so that none is favoured. First sarama and saramapipe send for
// a warm-up each, unmeasured, since a cold broker is slow. Then each contender sends
// half of the stream in order and half in reverse order, so that a steady drift in the
// cluster's speed costs all the same.
func plan(contenders int, stream load.Stream) (passes []pass) {
	records := load.Schedule{Rate: stream.Rate}.RecordsIn
	if records(stream.WarmUp) > 0 {
		passes = append(passes, pass{contenders: []int{0, 1}, stream: load.Stream{Rate: stream.Rate, Size: stream.Size, Duration: stream.WarmUp}})
	}
	forward := make([]int, contenders)
	for i := range forward {
		forward[i] = i
	}
	if records(stream.Duration/2) == 0 {
		return append(passes, pass{forward, stream, true})
	}
	backward := slices.Clone(forward)
	slices.Reverse(backward)
	stream.Duration /= 2
	return append(passes, pass{forward, stream, true}, pass{backward, stream, true})
}

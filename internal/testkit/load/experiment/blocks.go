package experiment

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

const blocksInRun = 5

// blocks divides the measured span into equal stretches, and keeps the latencies of each.
type blocks struct {
	from    time.Time
	span    time.Duration
	samples [blocksInRun][]time.Duration
}

func (b *blocks) add(due, now time.Time) {
	if !due.Before(b.from) {
		at := min(due.Sub(b.from)*blocksInRun/b.span, blocksInRun-1)
		b.samples[at] = append(b.samples[at], now.Sub(due))
	}
}

// sorted leaves out the empty blocks.
func (b *blocks) sorted() (all []load.Latencies) {
	for _, samples := range b.samples {
		if len(samples) > 0 {
			all = append(all, load.NewLatencies(samples))
		}
	}
	return all
}

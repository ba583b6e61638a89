package main

import (
	"iter"
	"math/rand/v2"
	"slices"
	"time"
)

type faultKind string

const (
	kill     faultKind = "kill"
	restart  faultKind = "restart"
	pause    faultKind = "pause"
	election faultKind = "election"
	cut      faultKind = "cut"
	silence  faultKind = "silence"
)

var faultKinds = []faultKind{kill, restart, pause, election, cut, silence}

// track is a series of faults that happen one at a time. Tracks run side by side,
// so connections also break while a node is down.
type track struct {
	kinds       []faultKind
	gap, length span
}

// All faults of nodes share a track, which keeps two of the three up.
var tracks = []track{
	{[]faultKind{kill, restart, pause, election}, span{500 * time.Millisecond, 2 * time.Second}, span{500 * time.Millisecond, 6 * time.Second}},
	{[]faultKind{cut, silence}, span{time.Second, 7 * time.Second}, span{200 * time.Millisecond, 3 * time.Second}},
}

type span struct{ least, most time.Duration }

func (s span) draw(random *rand.Rand) time.Duration {
	return (s.least + time.Duration(random.Int64N(int64(s.most-s.least)))).Round(time.Millisecond)
}

// fault is one step of a track.
type fault struct {
	kind   faultKind
	gap    time.Duration // of calm before it
	length time.Duration // of a pause or a silence
	target int           // picks among the possible victims, modulo their number
}

// faults deals the track's kinds like a deck of cards, so that a short run has
// them all.
func (l track) faults(random *rand.Rand) iter.Seq[fault] {
	return func(yield func(fault) bool) {
		deck := slices.Clone(l.kinds)
		for {
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			for _, kind := range deck {
				if !yield(fault{kind, l.gap.draw(random), l.length.draw(random), random.IntN(1 << 20)}) {
					return
				}
			}
		}
	}
}

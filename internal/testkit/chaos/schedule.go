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
	lag      faultKind = "lag"
	cut      faultKind = "cut"
	silence  faultKind = "silence"
	expiry   faultKind = "expiry"
)

// track is a series of faults that happen one at a time. Tracks run side by side,
// so connections also break while a node is down.
type track struct {
	kinds       []faultKind
	gap, length span
}

// tracksFor puts all faults of nodes on one track, which keeps two of the three up. Producers
// expire for about half of the time, so that the other faults meet brokers with state and without.
func tracksFor(canExpire bool) []track {
	tracks := []track{
		{[]faultKind{kill, restart, pause, election, lag}, span{500 * time.Millisecond, 2 * time.Second}, span{500 * time.Millisecond, 6 * time.Second}},
		{[]faultKind{cut, silence}, span{time.Second, 7 * time.Second}, span{200 * time.Millisecond, 3 * time.Second}},
	}
	if canExpire {
		tracks = append(tracks, track{[]faultKind{expiry}, span{5 * time.Second, 15 * time.Second}, span{5 * time.Second, 10 * time.Second}})
	}
	return tracks
}

func kindsOf(tracks []track) (kinds []faultKind) {
	for _, track := range tracks {
		kinds = append(kinds, track.kinds...)
	}
	return kinds
}

type span struct{ least, most time.Duration }

func (s span) draw(random *rand.Rand) time.Duration {
	return (s.least + time.Duration(random.Int64N(int64(s.most-s.least)))).Round(time.Millisecond)
}

// fault is one step of a track.
type fault struct {
	kind   faultKind
	gap    time.Duration // of calm before it
	length time.Duration // of a pause, lag, silence or expiry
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

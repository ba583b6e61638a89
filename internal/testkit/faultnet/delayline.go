package faultnet

import (
	"sync"
	"time"
)

const (
	// maxQueuedBytes bounds one direction of one connection. It allows over
	// 400 MB/s at a 150 ms round trip.
	maxQueuedBytes  = 32 << 20
	segmentOverhead = 128
)

// segment is a piece of the stream, or its end, on its way.
type segment struct {
	piece
	due     time.Time
	verdict Verdict
	last    bool // the sender has closed
	settles bool // it answers a Produce request
}

func (p segment) cost() int { return len(p.wire) + segmentOverhead }

// delayLine is a queue, bounded in bytes, between one reader and one writer.
type delayLine struct {
	abort   <-chan struct{}
	filled  chan struct{}
	drained chan struct{}

	mu       sync.Mutex // guards the fields below
	segments []segment
	bytes    int
}

func newDelayLine(abort <-chan struct{}) *delayLine {
	return &delayLine{abort: abort, filled: make(chan struct{}, 1), drained: make(chan struct{}, 1)}
}

// push queues p and then waits while the line is over its bound, so that a
// frame of any size gets through.
func (d *delayLine) push(p segment) {
	p.piece = p.owned()
	d.mu.Lock()
	d.segments = append(d.segments, p)
	d.bytes += p.cost()
	d.mu.Unlock()
	signal(d.filled)

	for d.full() {
		select {
		case <-d.drained:
		case <-d.abort:
			return
		}
	}
}

// pop returns the oldest segment, or false on abort.
func (d *delayLine) pop() (segment, bool) {
	p, ok := d.take()
	for ; !ok; p, ok = d.take() {
		select {
		case <-d.filled:
		case <-d.abort:
			return segment{}, false
		}
	}
	return p, true
}

func (d *delayLine) take() (segment, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.segments) == 0 {
		return segment{}, false
	}
	p := d.segments[0]
	d.segments[0] = segment{}
	d.segments = d.segments[1:]
	d.bytes -= p.cost()
	signal(d.drained)
	return p, true
}

func (d *delayLine) full() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.bytes > maxQueuedBytes
}

func signal(event chan<- struct{}) {
	select {
	case event <- struct{}{}:
	default:
	}
}

package faultnet

import (
	"sync"
	"time"
)

const (
	// maxQueuedBytes bounds one direction of one connection. It allows over
	// 400 MB/s at a 150 ms round trip.
	maxQueuedBytes = 32 << 20
	parcelOverhead = 128
)

// parcel is a frame, or the end of the stream, on its way.
type parcel struct {
	wire    []byte
	due     time.Time
	verdict Verdict
	last    bool // the sender has closed
	settles bool // it answers a Produce request
}

func (p parcel) cost() int { return len(p.wire) + parcelOverhead }

// delayLine is a queue, bounded in bytes, between one reader and one writer.
type delayLine struct {
	abort   <-chan struct{}
	filled  chan struct{}
	drained chan struct{}

	mu      sync.Mutex // guards the fields below
	parcels []parcel
	bytes   int
}

func newDelayLine(abort <-chan struct{}) *delayLine {
	return &delayLine{abort: abort, filled: make(chan struct{}, 1), drained: make(chan struct{}, 1)}
}

// push queues p and then waits while the line is over its bound, so that a
// frame of any size gets through.
func (d *delayLine) push(p parcel) {
	d.mu.Lock()
	d.parcels = append(d.parcels, p)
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

// pop returns the oldest parcel once it is released and due, or false on abort.
func (d *delayLine) pop() (parcel, bool) {
	p, ok := d.take()
	for ; !ok; p, ok = d.take() {
		select {
		case <-d.filled:
		case <-d.abort:
			return parcel{}, false
		}
	}
	if p.verdict.release != nil {
		select {
		case <-p.verdict.release:
		case <-d.abort:
			return parcel{}, false
		}
	}
	if wait := time.Until(p.due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-d.abort:
			return parcel{}, false
		}
	}
	return p, true
}

func (d *delayLine) take() (parcel, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.parcels) == 0 {
		return parcel{}, false
	}
	p := d.parcels[0]
	d.parcels[0] = parcel{}
	d.parcels = d.parcels[1:]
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

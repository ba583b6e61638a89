package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"
)

// progress decides when a run has seen enough.
type progress struct {
	minRecords, minFaults int
	kinds                 int // of faults, which all have to occur
	start                 time.Time
	enough                context.Context // ends when no more faults should start
	finish                context.CancelFunc

	mu      sync.Mutex // guards the fields below
	records int
	faults  int
	byKind  map[faultKind]int
}

func newProgress(minRecords, minFaults, kinds int) *progress {
	p := &progress{minRecords: minRecords, minFaults: minFaults, kinds: kinds, start: time.Now(), byKind: map[faultKind]int{}}
	p.enough, p.finish = context.WithCancel(context.Background())
	return p
}

func (p *progress) sent(records int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.records += records
	p.finishIfEnough()
}

// inflicted counts and logs a fault that began at the given time and is over.
func (p *progress) inflicted(kind faultKind, detail string, began time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults++
	p.byKind[kind]++
	fmt.Fprintf(os.Stderr, "%6.1f-%6.1f s  %8d records  fault %3d  %-8s %s\n",
		began.Sub(p.start).Seconds(), p.elapsed().Seconds(), p.records, p.faults, kind, detail)
	p.finishIfEnough()
}

func (p *progress) finishIfEnough() {
	if p.records >= p.minRecords && p.faults >= p.minFaults && len(p.byKind) == p.kinds {
		p.finish()
	}
}

func (p *progress) elapsed() time.Duration { return time.Since(p.start) }

func (p *progress) faultCounts() map[faultKind]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.byKind)
}

package engine_test

import (
	"container/heap"
	"time"
)

var startOfTime = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// timeline is virtual time. It runs events by their time, and those of one time in the order of their making.
type timeline struct {
	elapsed time.Duration
	queue   eventHeap
	made    int
}

func (t *timeline) now() time.Time { return startOfTime.Add(t.elapsed) }

func (t *timeline) after(delay time.Duration, action func()) {
	t.made++
	heap.Push(&t.queue, &event{at: t.elapsed + max(delay, 0), order: t.made, action: action})
}

func (t *timeline) at(when time.Time, action func()) { t.after(when.Sub(t.now()), action) }

// step runs the next event, and reports whether there was one.
func (t *timeline) step() bool {
	if len(t.queue) == 0 {
		return false
	}
	next := heap.Pop(&t.queue).(*event)
	t.elapsed = next.at
	next.action()
	return true
}

type event struct {
	at     time.Duration
	order  int
	action func()
}

type eventHeap []*event

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *eventHeap) Push(e any)   { *h = append(*h, e.(*event)) }

func (h eventHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].order < h[j].order
}

func (h *eventHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

package engine

import "github.com/saramapipe/saramapipe/internal/syncx/mono"

// demand is how urgently a partition wants to send.
type demand uint8

const (
	demandNone      demand = iota
	demandPipelined        // a batch with room left, behind one in flight: waits for its price too
	demandIdle             // a batch with room left, and none in flight
	demandFull             // waits for the link only
	demandResend           // part of a resend pass: likewise
	demandRead             // has to read the log first, and waits only until the leader can be reached
)

// readyQueue holds the partitions that could send, in turn.
type readyQueue[M any] struct {
	first, last *Partition[M]
	ready       [demandRead + 1]int
	idleBytes   int       // of the batches that wait as demandIdle
	dueAt       mono.Time // set while every one of them waits for its batch's price
}

func (p *Partition[M]) isDue(now mono.Time) bool {
	return p.queuedAs != demandPipelined || !p.nextBatchAt.After(now)
}

// firstDue returns the first partition that may be taken now, or else sets dueAt.
func (q *readyQueue[M]) firstDue(now mono.Time) *Partition[M] {
	dueAt := mono.Never
	for p := q.first; p != nil; p = p.next {
		if p.isDue(now) {
			return p
		}
		if p.nextBatchAt.Before(dueAt) {
			dueAt = p.nextBatchAt
		}
	}
	q.dueAt = dueAt
	return nil
}

// demand is the most urgent demand among the ready partitions.
func (q *readyQueue[M]) demand() demand {
	d := demandRead
	for d > demandNone && q.ready[d] == 0 {
		d--
	}
	return d
}

// set changes p's demand. It keeps its place for as long as it has any.
func (q *readyQueue[M]) set(p *Partition[M], d demand) {
	if p.queuedAs == demandNone {
		q.push(p)
	} else {
		q.ready[p.queuedAs]--
	}
	if d == demandNone {
		q.remove(p)
	} else {
		q.ready[d]++
	}
	q.idleBytes -= p.idleBytes
	p.queuedAs, p.idleBytes = d, 0
}

func (q *readyQueue[M]) push(p *Partition[M]) {
	p.prev = q.last
	if q.last == nil {
		q.first = p
	} else {
		q.last.next = p
	}
	q.last = p
}

func (q *readyQueue[M]) remove(p *Partition[M]) {
	if p.prev == nil {
		q.first = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		q.last = p.prev
	} else {
		p.next.prev = p.prev
	}
	p.prev, p.next = nil, nil
}

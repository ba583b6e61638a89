package engine

// demand is how urgently a partition wants to send.
type demand uint8

const (
	demandNone    demand = iota
	demandPartial        // a batch with room left: waits for the window and the pace
	demandFull           // waits for the window only
	demandResend         // part of a resend pass: waits for neither
)

// readyQueue holds the partitions that could send, in turn.
type readyQueue[M any] struct {
	first, last *Partition[M]
	ready       [demandResend + 1]int
}

// demand is the most urgent demand among the ready partitions.
func (q *readyQueue[M]) demand() demand {
	d := demandResend
	for d > demandNone && q.ready[d] == 0 {
		d--
	}
	return d
}

// set changes p's demand. It keeps its place for as long as it has any.
func (q *readyQueue[M]) set(p *Partition[M], d demand) {
	if p.queuedAs == demandNone {
		q.link(p)
	} else {
		q.ready[p.queuedAs]--
	}
	if d == demandNone {
		q.unlink(p)
	} else {
		q.ready[d]++
	}
	p.queuedAs = d
}

func (q *readyQueue[M]) link(p *Partition[M]) {
	p.prev = q.last
	if q.last == nil {
		q.first = p
	} else {
		q.last.next = p
	}
	q.last = p
}

func (q *readyQueue[M]) unlink(p *Partition[M]) {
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

package saramapipe

// backlog accounts for every message from its acceptance until its callback has
// returned. Freeing memory any earlier would let a slow reader of results grow
// it without bound. The producer's lock guards it.
type backlog struct {
	limit    int
	bytes    int
	messages int
	// roomMade is closed, if anyone waits on it, when there is room again.
	roomMade chan struct{}
	// cohorts are the messages between one Flush and the next, oldest first.
	// The last one is open.
	cohorts []*cohort
}

type cohort struct {
	pending int
	// reported is closed when this cohort and all before it are; nil while it is open.
	reported chan struct{}
}

func newBacklog(limit int) backlog { return backlog{limit: limit, cohorts: []*cohort{{}}} }

// hasRoom lets in the message that crosses the limit, so that a large one
// cannot wait for ever behind small ones.
func (b *backlog) hasRoom() bool { return b.bytes < b.limit }

func (b *backlog) add(cost int) *cohort {
	open := b.cohorts[len(b.cohorts)-1]
	open.pending++
	b.bytes += cost
	b.messages++
	return open
}

// remove takes reported messages out.
func (b *backlog) remove(c *cohort, messages, cost int) {
	c.pending -= messages
	b.bytes -= cost
	b.messages -= messages
	b.notify()
}

func (b *backlog) notify() {
	for len(b.cohorts) > 1 && b.cohorts[0].pending == 0 {
		close(b.cohorts[0].reported)
		b.cohorts = b.cohorts[1:]
	}
	if b.hasRoom() {
		b.wakeWaiters()
	}
}

func (b *backlog) whenRoomIsMade() <-chan struct{} {
	if b.roomMade == nil {
		b.roomMade = make(chan struct{})
	}
	return b.roomMade
}

func (b *backlog) wakeWaiters() {
	if b.roomMade != nil {
		close(b.roomMade)
		b.roomMade = nil
	}
}

// whenReported returns a channel that is closed once all the messages accepted
// so far have been reported.
func (b *backlog) whenReported() <-chan struct{} {
	n := len(b.cohorts)
	open := b.cohorts[n-1]
	if open.pending == 0 && n > 1 {
		return b.cohorts[n-2].reported
	}
	open.reported = make(chan struct{})
	b.cohorts = append(b.cohorts, &cohort{})
	b.notify()
	return open.reported
}

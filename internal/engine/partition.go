package engine

import "time"

const (
	// rememberedBatches is how many of a producer's batches a broker recognises
	// when they come again.
	rememberedBatches = 5
	// idleLimit is the silence after which we no longer rely on the broker
	// having state for us.
	idleLimit = time.Minute
	// mostExpectedRecords bounds the room that a batch is given ahead of its records.
	mostExpectedRecords = 16
)

// phase is where a partition stands in recovery by proof; see recovery.go.
type phase uint8

const (
	// probing sends new batches one at a time. A broker without state for the
	// producer accepts any sequence, so a second batch could overtake a refused
	// first one. Unnumbered partitions never leave this phase.
	probing phase = iota
	// streaming sends new batches as fast as the lane allows.
	streaming
	// draining sends nothing and waits for the outstanding answers.
	draining
	// resendingOldest opens a round with the oldest unresolved batch, alone.
	resendingOldest
	// resendingRest sends the round's other batches.
	resendingRest
	// confirming follows a round refused throughout as out of order, and waits
	// for metadata to show that the leader was the true one.
	confirming
)

// Partition is the queue and the ordering state of one topic partition.
type Partition[M any] struct {
	engine *Engine[M]
	topic  *topic[M]
	index  int32

	unresolved  []*batch[M] // sent under the present numbers and without a result, in order
	unsent      []*batch[M] // waiting behind those
	outstanding int         // batches awaiting an answer, also those that have expired meanwhile
	cost        int
	usualCount  int // the records that the next batch is expected to get

	phase        phase
	numbers      numbers
	round        int  // counts rounds; a batch that carries this number was resent in the current one
	roundRefused bool // every answer of this round was "out of order"
	sentOld      bool // some batch had timestamps old enough for the broker to forget us
	// refusesNumbers says that the broker takes no numbered batches here, which the user did not ask for anyway.
	refusesNumbers bool
	lastAck        time.Time

	route   route
	trouble trouble

	lane        *Conn[M] // changes only while nothing is outstanding
	nextLane    *Conn[M] // set while it drains in order to move
	held        bool
	released    bool       // the linger is over for everything in unsent
	lingeringAt *broker[M] // the broker whose next trigger will release it

	// Its place in its lane's ready list.
	queuedAs   demand
	prev, next *Partition[M]
}

// Partition returns the state of a partition, which it creates on first use.
func (e *Engine[M]) Partition(name string, index int32) *Partition[M] {
	t := e.topic(name)
	p := t.byIndex[index]
	if p == nil {
		p = &Partition[M]{engine: e, topic: t, index: index, route: route{Leader: noLeader}}
		if leader, ok := t.leaders[index]; ok && leader.Err == nil {
			p.route.Leader, p.route.highestEpoch = leader, leader.Epoch
		}
		t.byIndex[index] = p
		t.partitions = append(t.partitions, p)
		e.partitions = append(e.partitions, p)
	}
	return p
}

// SetAwaitingTxn closes or opens the partition's gate. While it is closed, new batches
// wait and those already sent are resolved as usual.
func (e *Engine[M]) SetAwaitingTxn(p *Partition[M], held bool, now time.Time) {
	e.now = now
	p.held = held
	p.advance()
}

// advance makes whatever transition is due and updates the partition's place
// on its lane. Every event that touches a partition ends with it.
func (p *Partition[M]) advance() {
	if p.outstanding == 0 {
		p.pauseIfSetBack()
		p.nextPhase()
		p.moveIfDrained()
		p.followLeader()
	}
	if len(p.unsent) == 0 {
		p.released = false
	}
	if p.lane != nil {
		p.lane.list(p, p.demand())
	}
}

// demand says whether the partition could send now, and how urgently.
func (p *Partition[M]) demand() demand {
	if p.trouble.paused || p.route.ticket != 0 {
		return demandNone
	}
	switch p.phase {
	case resendingOldest, resendingRest:
		if p.nextResend() != nil {
			return demandResend
		}
	case probing, streaming:
		if !p.maySendNew() {
			break
		}
		if p.unsent[0].sealed {
			return demandFull
		}
		return demandPartial
	case draining, confirming:
	}
	return demandNone
}

func (p *Partition[M]) maySendNew() bool {
	switch {
	case len(p.unsent) == 0 || !p.released || p.held || p.nextLane != nil:
		return false
	case p.engine.opts.Relaxed:
		return true
	case p.phase == probing && p.outstanding > 0:
		return false
	case len(p.unresolved) >= rememberedBatches && (p.sentOld || p.unsent[0].isOld(p.engine.now)):
		// Proof needs a broker that keeps our state, so stay within what it
		// recognises by itself.
		return false
	}
	return !p.awaitsIdentity()
}

// nextResend returns the batch that the round would send now, or nil.
func (p *Partition[M]) nextResend() *batch[M] {
	if p.phase == resendingOldest && p.outstanding > 0 {
		return nil
	}
	for _, b := range p.unresolved {
		if b.round != p.round {
			return b
		}
	}
	return nil
}

// upcoming returns the batch that take would send. The partition must be ready.
func (p *Partition[M]) upcoming() *batch[M] {
	if p.queuedAs == demandResend {
		return p.nextResend()
	}
	return p.unsent[0]
}

// take puts the upcoming batch on a lane.
func (p *Partition[M]) take(l *Conn[M]) RequestBatch[M] {
	e := p.engine
	b := p.upcoming()
	if p.queuedAs == demandResend {
		b.round = p.round
	} else {
		if p.outstanding == 0 && e.now.Sub(p.lastAck) > idleLimit {
			p.phase = probing
		}
		p.number(b)
		p.usualCount = min(b.count, mostExpectedRecords)
		p.unsent = remove(p.unsent, 0)
		p.unresolved = append(p.unresolved, b)
	}
	if b.sent {
		e.counters.Retries++
	}
	if b.isOld(e.now) {
		p.sentOld = true
	}
	b.sent, b.sealed, b.pinned, b.lane = true, true, true, l
	p.outstanding++
	return RequestBatch[M]{
		Topic:     p.topic.name,
		TopicID:   p.topic.id,
		Partition: p.index,
		Header:    p.numbers.stamp(b.sequence),
		Records:   b.records,
		owner:     p,
		batch:     b,
	}
}

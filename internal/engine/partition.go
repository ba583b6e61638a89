package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/ordering"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// The room that a batch is given ahead of its records is at most its partition's share of
// expectedRecordsBudget, or minExpectedRecords.
const (
	expectedRecordsBudget = 1 << 13
	minExpectedRecords    = 16
)

// Partition is the queue of one topic partition. Its [ordering.Stream] holds the
// batches that have been sent, and says what may be sent next. Each other concern has a
// type of its own, and the partition joins them.
type Partition[M any] struct {
	// What each record touches comes first, since with many partitions every further
	// cache line is a miss.
	engine    *Engine[M]
	topic     *Topic[M]
	conn      *Conn[M]    // changes only while nothing is in flight
	unsent    []*batch[M] // waiting behind the stream's
	cost      int         // of its records; counted only for Options.MaxPartitionBytes
	records   int
	idleBytes int // its share of its ready queue's
	index     int32
	queuedAs  demand // in its connection's ready queue
	linger    lingerer[M]

	prev, next      *Partition[M] // in that queue
	nextBatchAt     mono.Time     // when a partial batch may follow one that is in flight
	expectedRecords int           // in the next batch
	stream          ordering.Stream[*batch[M]]

	route     route[M]
	mover     mover[M]
	retry     retrier[M]
	numbering numbering[M]
	splitter  splitter[M]
	reader    reader[M]
	trouble   trouble[M]
	blocked   blockedSpan
	stopper   stopper[M]

	latency time.Duration // see QueueState

	awaitingTxn bool
}

// Partition returns the state of a partition, which it creates on first use.
func (e *Engine[M]) Partition(topic string, index int32) *Partition[M] {
	return e.Topic(topic).Partition(index)
}

// Partition is [Engine.Partition] for one of the topic's.
func (t *Topic[M]) Partition(index int32) *Partition[M] {
	if p := t.byIndex.get(index); p != nil {
		return p
	}
	return t.addPartition(index)
}

func (t *Topic[M]) addPartition(index int32) *Partition[M] {
	e := t.engine
	p := &Partition[M]{
		engine: e, topic: t, index: index,
		stream: ordering.New[*batch[M]](e.opts.orderingMode()),
		route:  route[M]{Leader: noLeader},
	}
	p.route.p, p.retry.p, p.numbering.p, p.splitter.p, p.reader.p, p.trouble.p, p.linger.p, p.mover.p = p, p, p, p, p, p, p, p
	p.stopper = stopper[M]{p: p, stop: e.stoppedTopics[t.name]}
	if leader, ok := t.leaders[index]; ok && leader.Err == nil {
		p.route.Leader, p.route.highestEpoch = leader, leader.Epoch
	}
	t.byIndex.add(p)
	t.partitions = append(t.partitions, p)
	e.partitions = append(e.partitions, p)
	return p
}

// advance makes whatever transition is due and updates the partition's place in
// its ready queue. Every event that touches a partition ends with it.
func (p *Partition[M]) advance() {
	if p.splitter.oversized != nil && !p.splitter.oversized.InFlight() {
		p.splitter.oversized = nil
	}
	p.settle()
	if p.stream.InFlight() == 0 {
		if p.retry.backOffIfFailed() {
			p.settle()
		}
		p.advanceStream()
		p.mover.moveIfDrained()
		p.route.follow()
		p.numbering.failIfLackingSequences()
	}
	if p.stopper.failFollowers() {
		p.advance()
		return
	}
	if len(p.unsent) == 0 {
		p.linger.done = false
	}
	if p.oldest() == nil {
		p.splitter.loneRefusals = 0
	} else if p.splitter.needsCut() {
		p.splitter.cut()
	}
	p.engine.uploader.advance(p)
	p.reader.advance()
	p.blocked.set(p.blockedBy(), p.engine.now)
	if p.conn != nil {
		p.conn.setDemand(p, p.demand())
	}
}

func (p *Partition[M]) advanceStream() {
	switch p.stream.Advance() {
	case ordering.NeedNothing:
	case ordering.NeedRequeue:
		p.requeue()
	case ordering.NeedMetadata:
		p.route.awaitRefresh()
	case ordering.NeedEpoch:
		p.numbering.bumpEpoch()
	}
}

// requeue makes the unacked batches new ones again, ahead of all others.
func (p *Partition[M]) requeue() {
	if batches := p.stream.Requeue(); len(batches) > 0 {
		p.unsent, p.linger.done = append(batches, p.unsent...), true
	}
}

// demand says whether the partition could send now, and how urgently.
func (p *Partition[M]) demand() demand {
	if p.retry.pause.active || p.route.awaitedRefresh != 0 {
		return demandNone
	}
	switch _, resend := p.stream.NextResend(); {
	case resend:
		return demandResend
	case p.reader.wantsRead():
		return demandRead
	case !p.maySendNew() || p.engine.uploader.of(p.unsent[0]) != nil:
		return demandNone
	case p.unsent[0].sealed:
		return demandFull
	case p.stream.InFlight() == 0:
		return demandIdle
	case p.nextBatchAt == mono.Never:
		return demandNone
	}
	return demandPipelined
}

func (p *Partition[M]) maySendNew() bool {
	return len(p.unsent) > 0 && !p.unsent[0].pinned && p.linger.done && !p.awaitingTxn && p.mover.to == nil && p.splitter.oversized == nil &&
		p.stream.MaySend(p.topic.readBack.state == ReadBackAvailable) && !p.numbering.awaitsProducerID()
}

// upcoming returns the batch that take would send. The partition must be ready.
func (p *Partition[M]) upcoming() *batch[M] {
	if b, resend := p.stream.NextResend(); resend {
		return b
	}
	return p.unsent[0]
}

// take begins an attempt of the upcoming batch.
func (p *Partition[M]) take(b *batch[M]) RequestBatch[M] {
	e := p.engine
	var header BatchHeader
	if p.queuedAs == demandResend {
		header = p.stream.Resend(b)
	} else {
		offer := p.numbering.offer()
		if !p.stream.Numbered() {
			p.numbering.asIssued = offer == e.producerID.issued
		}
		header = p.stream.Send(b, offer, e.now)
		if !p.stream.Numbered() && e.opts.Sequencing != SequenceNever && e.producerID.state != producerIDKnown {
			e.effects.Unnumbered = true
		}
		if p.topic.sizeLimit.unproven(b.size, e.now) {
			p.splitter.oversized = b
		}
		p.expectedRecords = min(b.count, max(expectedRecordsBudget/len(e.partitions), minExpectedRecords))
		p.unsent = remove(p.unsent, 0)
	}
	if b.sent {
		e.counters.Retries++
	}
	b.sent, b.sealed, b.pinned, b.arrivals = true, true, true, nil
	return p.attempt(b, header)
}

func (p *Partition[M]) attempt(b *batch[M], header BatchHeader) RequestBatch[M] {
	return RequestBatch[M]{
		Topic:     p.topic.name,
		TopicID:   p.topic.id,
		Partition: p.index,
		Header:    header,
		Records:   b.records,
		Size:      b.size,
		owner:     p,
		batch:     b,
	}
}

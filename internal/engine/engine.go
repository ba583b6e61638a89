// Package engine decides what the producer sends, when, on which connection,
// and what each response means for the records involved.
//
// It does no I/O, reads no clock and takes no lock. The caller reports events,
// each with its time, and carries out the [Effects] that they leave behind. The
// same events therefore always lead to the same decisions, which is what lets a
// seeded simulation test it. Package ordering says what may be sent, and package
// flow when; the engine adds batching, leaders, retries and deadlines.
package engine

import (
	"errors"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

var (
	// ErrBufferFull fails a record whose partition is over Options.MaxPartitionBytes.
	ErrBufferFull = errors.New("saramapipe: the buffer is full")
	// ErrDeliveryTimeout fails a record that is older than Options.DeliveryTimeout.
	ErrDeliveryTimeout = errors.New("saramapipe: no result within DeliveryTimeout")
)

// Effects is the work that events have left for the caller.
type Effects[M any] struct {
	// Results are in the order in which they are to be reported.
	Results []Result[M]
	// Wake lists connections on which [Engine.Next] may now have a request.
	Wake []*Conn[M]
	// Close lists connections that are no longer needed, or whose upload is taken back.
	Close []*Conn[M]
	// Backoffs wait to be given their length by [Engine.SetBackoff].
	Backoffs []Backoff[M]
	// Reads are to be made, and each ended with [Engine.OnRead].
	Reads []Read
	// Events are for the operator, and ask for nothing.
	Events []Event
	// Refresh asks for [Engine.BeginRefresh].
	Refresh bool
	// InitProducerID asks for a producer ID; see [Engine.SetProducerID].
	InitProducerID bool
	// Unnumbered says that a partition began to send without a producer ID
	// although it wanted one.
	Unnumbered bool
	// TickAt, unless zero, replaces the time at which [Engine.Tick] is due.
	TickAt mono.Time
}

// Counters are totals since the engine was made.
type Counters struct {
	// Retries counts batches sent again.
	Retries int64
	// EpochBumps counts the times that a partition started its sequences afresh.
	EpochBumps int64
	// UploadsReleased and UploadsTakenBack count the batches that went ahead on spare
	// connections, by their end.
	UploadsReleased, UploadsTakenBack int64
}

// Engine is the state of one producer. M is the caller's message, which the
// engine only carries. It is not safe for concurrent use.
type Engine[M any] struct {
	opts     Options
	now      mono.Time // the time of the event being handled
	nextSlot mono.Time // the first that MaxRequestRate has not given away
	usedSlot mono.Time // that of the latest request, or its time if that was later than a timer explains
	// lateUntil is one DeliveryTimeout after the latest record failed for it.
	lateUntil mono.Time
	effects   Effects[M]
	counters  Counters

	// No map is iterated: what has to be is also in a slice, so that
	// map order never reaches a decision.
	topics     map[string]*Topic[M]
	topicList  []*Topic[M]
	partitions []*Partition[M]
	brokers    map[int32]*broker[M]
	brokerList []*broker[M]
	// stoppedTopics has the stops that a topic's partitions begin with.
	stoppedTopics map[string]*Stop[M]

	producerID producerIDSource
	stale      []*Topic[M] // what the next refresh will ask about
	refreshID  int         // the number of the next refresh
	timers     timers
	pool       pool[M]
	leaderless []*Partition[M] // those that linger without a broker
	uploader   uploader[M]

	flushing bool
	pushes   int // counts the reasons for Conn.mayPush
	closing  bool
	aborted  error
}

// New returns an engine with no partitions.
func New[M any](opts Options) *Engine[M] {
	e := &Engine[M]{
		opts:      opts,
		topics:    map[string]*Topic[M]{},
		brokers:   map[int32]*broker[M]{},
		refreshID: 1,

		stoppedTopics: map[string]*Stop[M]{},
	}
	e.uploader.engine = e
	if opts.Sequencing == SequenceNever {
		e.producerID.state = producerIDAbsent
	}
	return e
}

// Collect moves the pending effects into fx, whose slices it reuses.
func (e *Engine[M]) Collect(fx *Effects[M]) {
	clear(fx.Results)
	*fx, e.effects = e.effects, Effects[M]{Results: fx.Results[:0], Wake: fx.Wake[:0]}
}

// HasEffects reports whether there is anything to collect.
func (e *Engine[M]) HasEffects() bool { return !e.effects.isEmpty() }

func (fx *Effects[M]) isEmpty() bool {
	return len(fx.Results)+len(fx.Wake)+len(fx.Close)+len(fx.Backoffs)+len(fx.Reads)+len(fx.Events) == 0 &&
		!fx.Refresh && !fx.InitProducerID && !fx.Unnumbered && fx.TickAt.IsZero()
}

// Counters returns the totals so far.
func (e *Engine[M]) Counters() Counters { return e.counters }

// Append queues a record, which from here on gets exactly one [Result]. The time of its
// acceptance from the user may lag behind that of earlier events.
func (e *Engine[M]) Append(p *Partition[M], r *Record[M], accepted mono.Time) {
	e.now = accepted
	switch {
	case e.aborted != nil:
		p.stopper.refuse(r, e.aborted)
	case e.opts.Gapless && p.stopper.stop != nil:
		p.stopper.refuse(r, p.stopper.stop.Err)
	case p.isFull(r):
		p.stopper.refuse(r, ErrBufferFull)
	default:
		opened, filled := p.append(r, accepted)
		p.countRecords(1)
		p.countIdleBytes(r.Size)
		// What lingers beyond half of the limit would leave no room for the records of the next round trip.
		crowded := !p.linger.done && e.opts.MaxPartitionBytes > 0 && p.cost >= e.opts.MaxPartitionBytes/2
		p.linger.count(1, r.Size, filled || crowded)
		if opened || filled { // A record that joins an open batch changes nothing about what may be sent.
			p.advance()
		}
	}
}

// BeginClose says that the producer is on its way out. Records are still
// taken, but a partition that makes no progress now gives up as a whole, so that
// closing takes one retry budget whenever its records came.
func (e *Engine[M]) BeginClose() {
	if e.closing {
		return
	}
	e.closing = true
	for _, p := range e.partitions {
		p.retry.budget.rounds = 0 // It may date from an outage that is long over.
	}
}

// Abort fails every record, present and future, with cause.
func (e *Engine[M]) Abort(cause error, now mono.Time) {
	e.now = now
	e.aborted = cause
	for _, p := range e.partitions {
		p.expire()
		p.advance()
	}
}

func (e *Engine[M]) report(r Result[M]) {
	if r.Err != nil {
		r.Offset, r.AppendTime = -1, -1
	}
	e.effects.Results = append(e.effects.Results, r)
}

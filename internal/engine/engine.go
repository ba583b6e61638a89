// Package engine decides what the producer sends, when, on which connection,
// and what each answer means for the records involved.
//
// It does no I/O, reads no clock and takes no lock. The caller reports events,
// each with the current time, and carries out the [Effects] that they leave
// behind. The same events therefore always lead to the same decisions, which is
// what lets a seeded simulation test the ordering rules.
package engine

import (
	"errors"
	"time"
)

var (
	// ErrBufferFull fails a record whose partition is over Options.MaxPartitionBytes.
	ErrBufferFull = errors.New("saramapipe: the buffer is full")
	// ErrDeliveryTimeout fails a record that is older than Options.DeliveryTimeout.
	ErrDeliveryTimeout = errors.New("saramapipe: no result within DeliveryTimeout")
)

// Options are the engine's fixed settings.
type Options struct {
	// Sequencing says whether batches carry a producer ID and sequence numbers.
	Sequencing Sequencing
	// Transactional, with SequenceAlways, leaves epochs to the caller: after a sent
	// batch has failed, [Effects.Identify] asks for the next one.
	Transactional bool
	// Lanes is the number of connections to each broker, at least 1.
	Conns int
	// Widen makes Lanes a ceiling: a broker has one, and more while they help.
	Scale bool
	// Relaxed, with SequenceNever, lets any lane take any partition's next batch.
	Relaxed bool
	// MaxInFlight is the ceiling of a lane's window, at least 1.
	MaxInFlight int
	// MaxRTT is the round trip beyond which a lane's window shrinks even under
	// a backlog, so that requests do not queue until they expire.
	MaxRTT time.Duration

	// MaxBatchBytes closes a batch when the next record would reach it.
	MaxBatchBytes int
	// MaxRequestBytes bounds a request, unless its only batch is larger.
	MaxRequestBytes int
	// MaxRequestRecords bounds a request; 0 means no limit.
	MaxRequestRecords int
	// MaxPartitionBytes bounds the Cost that one partition holds; 0 means no limit.
	MaxPartitionBytes int
	// Linger holds new records back until one of its triggers fires.
	Linger Linger

	// Retries is how often a batch may fail and still be sent again.
	Retries int
	// Backoff gives the pause before a retry, counted from 1. If it is nil, or
	// LookupBackoff is, [Effects.Pauses] asks instead.
	Backoff func(retry int) time.Duration
	// CoordinatorRetries is how often, beyond that, a batch may find the previous
	// transaction still ending.
	CoordinatorRetries int
	// LookupRetries is how often a leader lookup is repeated before it costs a retry.
	LookupRetries int
	// LookupBackoff gives the pause before a repeated lookup, counted from 0.
	LookupBackoff func(retry int) time.Duration
	// DeliveryTimeout bounds the time from acceptance to result; 0 means no limit.
	DeliveryTimeout time.Duration
}

// Effects is the work that events have left for the caller.
type Effects[M any] struct {
	// Results are in the order in which they are to be reported.
	Results []Result[M]
	// Wake lists lanes on which [Engine.Next] may now have a flight.
	Wake []*Conn[M]
	// Retire lists lanes whose connections are no longer needed.
	Close []*Conn[M]
	// Pauses are backoffs that wait to be given their length by [Engine.SetBackoff].
	Backoffs []Backoff[M]
	// Refresh asks for [Engine.BeginRefresh].
	Refresh bool
	// Identify asks for a producer ID; see [Engine.Identify].
	InitProducerID bool
	// Unnumbered says that a partition began to send without a producer ID
	// although it wanted one.
	Unsequenced bool
	// TickAt, unless zero, replaces the time at which [Engine.Tick] is due.
	TickAt time.Time
}

// Counters are totals since the engine was made.
type Counters struct {
	// Retries counts batches sent again.
	Retries int64
	// EpochBumps counts the times that a partition started its numbers afresh.
	EpochBumps int64
}

// Engine is the state of one producer. M is the caller's message, which the
// engine only carries. It is not safe for concurrent use.
type Engine[M any] struct {
	opts       Options
	now        time.Time // the time of the event being handled
	lastRecord time.Time // when the latest one came
	effects    Effects[M]
	counters   Counters

	// Maps serve lookups only. Whatever is iterated is also in a slice, so that
	// map order never reaches a decision.
	topics     map[string]*topic[M]
	topicList  []*topic[M]
	partitions []*Partition[M]
	brokers    map[int32]*broker[M]
	brokerList []*broker[M]

	identity  identitySource
	stale     []*topic[M] // what the next refresh will ask about
	ticket    int         // the number of the next refresh
	clock     clock
	spares    spares[M]
	lastTopic *topic[M] // spares most records a lookup

	numbersRefused bool // by some partition
	hurried        bool
	closing        bool
	aborted        error
}

// New returns an engine with no partitions.
func New[M any](opts Options) *Engine[M] {
	e := &Engine[M]{
		opts:    opts,
		topics:  map[string]*topic[M]{},
		brokers: map[int32]*broker[M]{},
		ticket:  1,
	}
	if opts.Sequencing == SequenceNever {
		e.identity.state = identityAbsent
	}
	return e
}

// Collect moves the pending effects into fx, whose slices it reuses.
func (e *Engine[M]) Collect(fx *Effects[M]) {
	clear(fx.Results)
	*fx, e.effects = e.effects, Effects[M]{Results: fx.Results[:0], Wake: fx.Wake[:0]}
}

// HasEffects reports whether there is anything to collect.
func (e *Engine[M]) HasEffects() bool {
	fx := &e.effects
	return len(fx.Results)+len(fx.Wake)+len(fx.Close)+len(fx.Backoffs) > 0 ||
		fx.Refresh || fx.InitProducerID || fx.Unsequenced || !fx.TickAt.IsZero()
}

// Counters returns the totals so far.
func (e *Engine[M]) Counters() Counters { return e.counters }

// Append queues a record, accepted from the user at the given time. From here
// on it gets exactly one [Result].
func (e *Engine[M]) Append(p *Partition[M], r *Record[M], accepted, now time.Time) {
	e.now, e.lastRecord = now, now
	switch limit := e.opts.MaxPartitionBytes; {
	case e.aborted != nil:
		e.report(Result[M]{Records: []Record[M]{*r}, Err: e.aborted})
	case limit > 0 && p.cost > 0 && p.cost+r.Cost > limit:
		e.report(Result[M]{Records: []Record[M]{*r}, Err: ErrBufferFull})
	default:
		batches := len(p.unsent)
		filled := p.append(r, accepted)
		p.linger(1, r.Size, filled)
		// Most records join a batch that is ready anyway, which changes nothing.
		if p.queuedAs == demandNone || filled || len(p.unsent) != batches {
			p.advance()
		}
	}
}

// BeginClose says that the producer is on its way out. Records are still
// taken, but a partition that makes no progress now gives up as a whole, so that
// closing takes one retry budget and not one for each queued batch.
func (e *Engine[M]) BeginClose() {
	if e.closing {
		return
	}
	e.closing = true
	for _, p := range e.partitions {
		p.trouble.streak = 0 // It may date from an outage that is long over.
	}
}

// Abort fails every record, present and future, with cause.
func (e *Engine[M]) Abort(cause error, now time.Time) {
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

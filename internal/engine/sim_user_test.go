package engine_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
	"github.com/saramapipe/saramapipe/internal/testkit/timeline"
)

const longPause = 15 * time.Minute

var errAborted = errors.New("aborted")

// record is one message, with all that the simulation has seen happen to it.
type record struct {
	kafkamodel.Record // its ID is its position in its stream
	stream            *stream
	accepted          time.Duration
	last              bool // sent after the last fault
	unfit             bool // the shell has failed it
	overLimit         bool // it came when its partition had no room for it
	takenUnchecked    bool // by a broker without state for its producer
	inRefusedBatch    bool // for its contents, whether or not the response has arrived
	run               *run
	atEpochEnd        epochEnd

	attempts      int
	olderBy       time.Duration // than it, at most, was the first record of a batch that it was sent in
	uploads       int
	header        engine.BatchHeader // of its latest attempt
	holdsSequence bool               // an attempt under that header may have been written
	pinned        bool
	onWire        bool
	epochEnded    bool // since its latest attempt
	travelling    int  // copies that a broker may yet serve, also from closed connections
	lastCode      kafkamodel.Code
	maybeWritten  bool // an attempt may have been written, for all that the engine was told
	unnumbered    bool // an attempt had no sequence
	condemned     bool // an attempt drew an error that must fail it
	disowned      bool // while maybe written, it drew UNKNOWN_PRODUCER_ID
	found         bool // a read has shown its batch to the engine
	spared        bool // a read has shown a later batch, so that it has no need of a resend
	replicating   bool // an attempt drew an error for slow replication, and its sequence has not been refused since
	renumbered    bool
	dropped       bool // a broker acknowledged it and lost it, or under acks=0 never wrote it
	hazards       hazard
	setbacks      setbacks

	transaction         *transaction
	outlivedTransaction bool // a copy was served after its transaction was decided

	result         *outcome
	failureExcused bool // it succeeded when it could have failed without a violation
}

type outcome struct {
	err          error
	maybeWritten bool
	offset       int64
}

func (r *record) String() string { return fmt.Sprintf("%v#%d", r.stream, r.ID) }

func (r *record) bad() bool { return r.Invalid || r.Size > brokerBatchSize }

// stream is one partition as the user sees it, through every incarnation of its topic.
type stream struct {
	topic     *topic
	index     int32
	partition *engine.Partition[*record]

	records     []*record
	pending     int // records without a result
	pendingCost int
	lastSuccess int // the ID after the latest successful record's
	awaitingTxn bool

	link              *link // the connection of its in-flight batches
	inFlight          int
	drains            int // counts the times that a batch was sent with nothing in flight
	closingFailures   int
	lastServed        time.Duration
	unreplicatedUntil time.Duration
	refusesUntil      time.Duration

	history history
	run     *run // the present one
}

func (s *stream) String() string { return fmt.Sprintf("%s/%d", s.topic.name, s.index) }

// user is the state of the application that produces.
type user struct {
	submitted      int
	oldFrom, oldTo int // which records have old timestamps
	finished       bool
	aborted        bool
	abortedAt      time.Duration
}

func (w *world) startUser() {
	if w.plan.allows[oldTimestamps] {
		w.user.oldFrom = pick(w.dice, 0, 0, w.IntN(w.plan.records))
		w.user.oldTo = pick(w.dice, w.plan.records, w.plan.records, w.IntN(w.plan.records))
	}
	if w.plan.aborts {
		w.After(w.roundTrips(20), w.abort)
	}
	w.After(w.roundTrips(1), func() { w.inTransaction(w.burst) })
}

// burst submits some records, at once or in a trickle, and arranges what the user does next.
func (w *world) burst() {
	count := min(pick(w.dice, 1, 4, 12, 25, 50), w.plan.records-w.user.submitted)
	gap := pick(w.dice, 0, 0, w.plan.rtt/16)
	for i := range count {
		r := w.newRecord(w.user.submitted + i)
		w.After(time.Duration(i)*gap, func() { w.submit(pick(w.dice, w.streams...), r) })
	}
	w.user.submitted += count
	w.fiddle()

	w.After(time.Duration(count)*gap, func() {
		switch {
		case w.user.submitted == w.plan.records:
			w.finish()
			w.endTransaction(w.percent(80), func() {})
		case w.percent(60):
			w.endTransaction(w.percent(80), w.pause)
		default:
			w.pause()
		}
	})
}

// pause leads up to the next burst.
func (w *world) pause() {
	burst := func() { w.inTransaction(w.burst) }
	switch {
	case w.plan.allows[longPauses] && w.percent(40):
		w.After(longPause, w.expireQuietProducers)
		w.After(longPause, burst)
	case w.percent(25):
		idle := 10*w.plan.rtt + w.roundTrips(10)
		w.After(idle, w.strikeWhileIdle)
		w.After(idle+w.roundTrips(4), burst)
	default:
		w.After(w.roundTrips(pick(w.dice, 1, 4, 16)), burst)
	}
}

func (w *world) newRecord(position int) *record {
	r := &record{Record: kafkamodel.Record{Size: recordSize, Old: w.user.oldFrom <= position && position < w.user.oldTo}}
	if w.plan.allows[badRecords] && w.percent(w.plan.badChance) {
		if r.Invalid = w.percent(50); !r.Invalid {
			r.Size = brokerBatchSize + 1 + w.IntN(recordSize)
		}
	}
	return r
}

func (w *world) submit(s *stream, r *record) {
	if w.plan.options.Transactional && !w.include(s, r) {
		return
	}
	if w.failsWithoutPartition(s, r) {
		return
	}
	r.ID, r.stream, r.accepted = len(s.records), s, w.Elapsed
	s.records = append(s.records, r)
	s.pending++
	s.pendingCost += r.Size
	r.overLimit = w.plan.options.MaxPartitionBytes > 0 && s.pendingCost > w.plan.options.MaxPartitionBytes
	timestamp := w.Now()
	if r.Old {
		timestamp = timestamp.Add(-48 * time.Hour)
	}
	w.tracef("append %v %+v", r, &r.Record)
	if carried := (&engine.Record[*record]{Message: r, Size: r.Size, Cost: r.Size, Timestamp: timeline.Timestamp(timestamp)}); w.joinRun(r) {
		w.engine.Append(s.partition, carried, w.Now())
	} else {
		w.engine.Refuse(s.partition, carried, errUnfit, w.Now())
	}
	w.collect()
	if limit := w.plan.options.MaxPartitionBytes; limit > 0 && s.pendingCost > limit+s.run.overdraft() {
		w.violatef("%v holds %d bytes", s, s.pendingCost)
	}
}

// fiddle may hold a partition back or suspend lingering, for a while.
func (w *world) fiddle() {
	if s := pick(w.dice, w.streams...); w.plan.holds && !s.awaitingTxn {
		w.After(0, func() { w.setAwaitingTxn(s, true) })
		w.After(w.roundTrips(6), func() { w.setAwaitingTxn(s, false) })
	}
	if w.plan.flushes {
		w.setFlushing(true)
		w.After(w.roundTrips(2), func() { w.setFlushing(w.user.finished || w.txn.flushing) })
	}
}

func (w *world) setAwaitingTxn(s *stream, awaiting bool) {
	w.tracef("%v awaits AddPartitionsToTxn: %t", s, awaiting)
	if s.awaitingTxn = awaiting; awaiting && w.plan.options.Transactional {
		s.history.noteNewTransaction()
	}
	w.engine.SetAwaitingTxn(s.partition, awaiting, w.Now())
	w.collect()
}

func (w *world) setFlushing(on bool) {
	w.tracef("flushing %t", on)
	if on {
		w.engine.Push(w.Now())
	}
	w.engine.SetFlushing(on, w.Now())
	w.collect()
}

func (w *world) finish() {
	w.user.finished = true
	if w.plan.closes {
		w.tracef("begin close")
		w.engine.BeginClose()
	}
	// Without a time trigger, the last records linger until someone waits for them.
	if w.plan.closes || w.plan.options.Linger.Time == 0 {
		w.setFlushing(true)
	}
	w.After(w.roundTrips(60), w.endStorm)
}

func (w *world) abort() {
	w.tracef("abort")
	w.user.aborted, w.user.abortedAt = true, w.Elapsed
	w.engine.Abort(errAborted, w.Now())
	w.collect()
}

func (w *world) sendLastRecords() {
	w.inTransaction(func() {
		for _, s := range w.streams {
			w.submit(s, &record{Record: kafkamodel.Record{Size: recordSize}, last: true})
		}
		w.endTransaction(true, func() {})
	})
}

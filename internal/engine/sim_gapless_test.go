package engine_test

import (
	"errors"
	"slices"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

// This file is a user of Options.Gapless, and the checks of its promise.

var errUnfit = errors.New("unfit to be sent")

// run is a stream's records from one resume to the next. Without Options.Gapless there are none.
type run struct {
	start int // the ID of its first record
	// first is the earliest record to have failed so far. One that had no partition is in no stream, and its ID
	// is that of the record before it.
	first   *record
	retries int // of the resume
	// overdrawn is the size of the records that were the first to fail, which wait for their turn even if the partition is full.
	overdrawn int
}

// chooseGapless has dice of its own, so that the other runs are the same with it or without.
func (p *plan) chooseGapless(d dice) {
	if o := &p.options; p.acks == acksAll && !o.Transactional && !o.Relaxed && d.percent(25) {
		o.Gapless, p.unfitChance = true, pick(d, 0, 0, 0, 2)
	}
}

func stopOf(err error) (stop *engine.Stop[*record]) {
	_ = errors.As(err, &stop)
	return stop
}

func (u *run) noteFailure(r *record) {
	if u.first == nil || r.ID <= u.first.ID {
		u.first = r
	}
}

func (u *run) isBehindKnownFailure(r *record) bool {
	return u != nil && u.first != nil && r.ID > u.first.ID
}

func (u *run) overdraft() int {
	if u == nil {
		return 0
	}
	return u.overdrawn
}

func (s *stream) presentRun() *run {
	if s.run == nil {
		s.run = &run{start: len(s.records)}
	}
	return s.run
}

// failsWithoutPartition plays a partitioner that fails, which stops all of the topic's streams.
func (w *world) failsWithoutPartition(s *stream, r *record) bool {
	if !w.plan.options.Gapless {
		return false
	}
	if r.run = s.presentRun(); r.last || !w.percent(w.plan.unfitChance) || w.percent(50) {
		return false
	}
	w.tracef("a record for topic %s gets no partition", s.topic.name)
	w.reach(pathStoppedTopic)
	w.engine.StopTopic(s.topic.name, nil, errUnfit)
	for _, sibling := range s.topic.streams {
		if u := sibling.presentRun(); u.first == nil {
			u.first = &record{Record: kafkamodel.Record{ID: len(sibling.records) - 1}}
			w.resumeSoon(sibling)
		}
	}
	return true
}

// joinRun reports whether a record that has a partition is fit to be sent.
func (w *world) joinRun(r *record) bool {
	if r.run == nil {
		return true
	}
	r.unfit = !r.last && w.percent(w.plan.unfitChance)
	if (r.unfit || r.overLimit) && r.run.first == nil {
		r.run.first, r.run.overdrawn = r, r.Size
	}
	return !r.unfit
}

// checkPrefixOfResults requires successes, then one failure of a record's own, and then only failures that name it.
func (w *world) checkPrefixOfResults(r *record) {
	u, s, stop := r.run, r.stream, stopOf(r.result.err)
	if u == nil {
		if stop != nil {
			w.violatef("%v is stopped without Gapless", r)
		}
		return
	}
	inTurn := !slices.ContainsFunc(s.records[:r.ID], func(earlier *record) bool { return earlier.result == nil })
	switch behind := u.isBehindKnownFailure(r); {
	case !inTurn && (stop == nil || !r.overLimit):
		w.violatef("the result of %v comes before its turn", r)
	case !inTurn:
	case behind != (stop != nil):
		w.violatef("%v has the result %v, and the first failure is %v", r, r.result.err, u.first)
	case behind && u.first.stream == nil:
		if stop.First != nil || stop.Partition != engine.AllPartitions {
			w.violatef("%v names %v, and not the record without a partition", r, stop.First)
		}
	case behind:
		if first := u.first.result; stop.First != u.first || !errors.Is(stop.Err, first.err) || stop.MaybeWritten != first.maybeWritten {
			w.violatef("%v names %v, and not %v", r, stop.First, u.first)
		}
		w.reachIf(pathStoppedInFlight, r.lastCode == kafkamodel.OutOfOrderSequenceNumber && !r.result.maybeWritten)
		w.reachIf(pathStoppedAcked, r.attempts > 0 && r.lastCode == kafkamodel.None && !r.onWire)
	case r.result.err == nil:
		w.reachIf(pathResumed, u.start > 0 && !r.last)
	default:
		w.reachIf(pathEarlierFailure, u.first != nil && u.first != r)
		w.reachIf(pathStoppedUnnumbered, r.unnumbered)
		w.reachIf(pathStoppedInBatch, r.Invalid && r.ID > u.start && s.records[r.ID-1].attempts > r.attempts)
		u.noteFailure(r)
		w.resumeSoon(s)
	}
}

// resumeSoon may come while the stream still owes results, or while attempts that were given up are on their way.
func (w *world) resumeSoon(s *stream) {
	if u := s.run; w.percent(90) {
		w.After(w.roundTrips(pick(w.dice, 0, 1, 4)), func() {
			if s.run == u {
				w.resume(s)
			}
		})
	}
}

func (w *world) resume(s *stream) {
	resumed := w.engine.Resume(s.topic.name, s.index)
	w.tracef("resume %v: %t", s, resumed)
	switch {
	case resumed != (s.pending == 0):
		w.violatef("%v has %d records without a result, and the resume says %t", s, s.pending, resumed)
	case resumed:
		s.run = nil
	case s.run.retries < 3:
		s.run.retries++
		w.resumeSoon(s)
	}
}

func (w *world) resumeAll() {
	for _, t := range w.topics {
		if w.violation == "" && !w.engine.Resume(t.name, engine.AllPartitions) {
			w.violatef("topic %s cannot be resumed", t.name)
		}
		for _, s := range t.streams {
			if s.run != nil && s.run.first != nil { // One that is not stopped stays as it is.
				s.run = nil
			}
		}
	}
}

// auditPrefix requires each record in a log to follow the one that was sent before it in its run. written carries
// over from the topic's earlier logs.
func (w *world) auditPrefix(log []logged, written []bool) {
	for _, r := range log {
		if r.run != nil && r.ID > r.run.start && !written[r.ID] && !written[r.ID-1] && !w.mayFollowGap(r.record) {
			w.violatef("%v is at offset %d, behind a gap", r, r.offset)
		}
		written[r.ID] = true
	}
}

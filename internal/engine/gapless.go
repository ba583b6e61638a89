package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file is Options.Gapless: once a record has failed, no later one of its partition is sent
// or succeeds until the caller resumes the partition.
//
// Later batches that are in flight already are left to the broker, which refuses whatever follows
// a gap in the sequences. It checks them only while it has state for the producer, and that is
// why a stream sends one batch at a time until it has seen that the broker does.

// AllPartitions stands for every partition of a topic.
const AllPartitions = -1

// Stop is the error of the records behind a failed one.
type Stop[M any] struct {
	Topic string
	// Partition is [AllPartitions] if the failed record had none.
	Partition int32
	// First is the failed record's message. Err and MaybeWritten are from its result.
	First        M
	Err          error
	MaybeWritten bool
}

func (s *Stop[M]) Error() string { return fmt.Sprintf("an earlier record has failed: %v", s.Err) }

// stopper reports a partition's results in the order of their records, and fails all that follow a
// failure. A record's position is the number of those that were appended before it.
type stopper[M any] struct {
	p        *Partition[M]
	resumed  int64       // the position of the first record since the last stop
	reported int64       // the position whose result is due
	held     []Result[M] // ahead of their turn, by position
	stop     *Stop[M]    // of the earliest failure so far
	from     int64       // the first position behind that
}

// Refuse fails a record in its place among those of its partition.
func (e *Engine[M]) Refuse(p *Partition[M], r *Record[M], cause error, now mono.Time) {
	e.now = now
	p.stopper.refuse(r, cause)
}

// RefuseUnplaced fails a record that has been given no partition, and so stops all of its topic's.
func (e *Engine[M]) RefuseUnplaced(topic string, r *Record[M], cause error) {
	result := Result[M]{Records: []Record[M]{*r}, Err: cause}
	if e.isStopped(topic) {
		result.Err = e.stoppedTopics[topic]
	}
	e.report(result)
	e.StopTopic(topic, r.Message, cause)
}

// StopTopic fails the records that come for a topic from now on, because first has failed without
// being given a partition. It gives first no result.
func (e *Engine[M]) StopTopic(name string, first M, cause error) {
	if e.isStopped(name) {
		return
	}
	e.stoppedTopics[name] = &Stop[M]{Topic: name, Partition: AllPartitions, First: first, Err: cause}
	for _, p := range e.partitionsOf(name) {
		if s := &p.stopper; s.stop == nil {
			s.stop, s.from = e.stoppedTopics[name], s.next()
		}
	}
}

// isStopped reports whether a topic was stopped, and none of its partitions has been resumed since.
func (e *Engine[M]) isStopped(name string) bool {
	return e.stoppedTopics[name] != nil && !slices.ContainsFunc(e.partitionsOf(name), func(p *Partition[M]) bool { return p.stopper.stop == nil })
}

// partitionsOf returns those in use. It adds no topic, which would then be looked up.
func (e *Engine[M]) partitionsOf(name string) []*Partition[M] {
	if t := e.topics[name]; t != nil {
		return t.partitions
	}
	return nil
}

// Resume lets a partition, or [AllPartitions], take records again. It does nothing, and reports
// false, if one that is stopped still owes results.
func (e *Engine[M]) Resume(name string, index int32) bool {
	if index != AllPartitions && e.stoppedTopics[name] != nil {
		e.Partition(name, index) // If it is not in use yet, it would begin stopped.
	}
	stopped := slices.DeleteFunc(slices.Clone(e.partitionsOf(name)), func(p *Partition[M]) bool {
		return p.stopper.stop == nil || index != AllPartitions && p.index != index
	})
	if slices.ContainsFunc(stopped, func(p *Partition[M]) bool { return p.records > 0 }) {
		return false
	}
	for _, p := range stopped {
		p.stopper.stop, p.stopper.resumed = nil, p.stopper.reported
	}
	if index == AllPartitions {
		delete(e.stoppedTopics, name)
	}
	return true
}

// next returns the position of the next record to be appended.
func (s *stopper[M]) next() int64 { return s.reported + int64(s.p.records) }

// refuse fails a record that joins no batch.
func (s *stopper[M]) refuse(r *Record[M], cause error) {
	p := s.p
	result := Result[M]{Records: []Record[M]{*r}, Err: cause, position: s.next()}
	switch {
	case !p.engine.opts.Gapless:
		p.engine.report(result)
	case s.stop != nil && p.isFull(r): // It may not take room while it waits for its turn.
		result.Err = s.stop
		p.engine.report(result)
	default:
		p.charge(r)
		p.countRecords(1)
		s.onResult(&result)
		p.release(result)
		p.linger.done = true // It waits for those before it, and none will come to end their linger.
		p.advance()
	}
}

// onResult takes a result as soon as it is decided, which may be before it can be released.
func (s *stopper[M]) onResult(r *Result[M]) {
	if p := s.p; p.engine.opts.Gapless && r.Err != nil && (s.stop == nil || r.position < s.from) {
		s.stop = &Stop[M]{Topic: p.topic.name, Partition: p.index, First: r.Records[0].Message, Err: r.Err, MaybeWritten: r.MaybeWritten}
		s.from = r.position + 1
	}
}

// failIfBehindLoss keeps a new epoch from writing on behind successes that the broker has lost.
func (s *stopper[M]) failIfBehindLoss() {
	if p := s.p; p.engine.opts.Gapless && s.reported > s.resumed && p.stream.LostAcked() {
		p.fail(p.oldest(), cmp.Or(p.oldest().refusal, p.oldest().cause))
	}
}

// failFollowers fails the batches behind a failure, and reports whether there were any. One that
// is in flight waits for its response, which most likely shows that it is not written.
func (s *stopper[M]) failFollowers() (failed bool) {
	if s.stop == nil {
		return false
	}
	// A long queue may stand ahead of the failure, and each record behind it comes here.
	first, _ := slices.BinarySearchFunc(s.p.unsent, s.from, func(b *batch[M], from int64) int { return cmp.Compare(b.position, from) })
	for _, b := range slices.Concat(s.p.stream.Unacked(), s.p.unsent[first:]) {
		if b.position >= s.from && !b.InFlight() {
			s.p.fail(b, s.stop.Err)
			failed = true
		}
	}
	return failed
}

// hold takes a result, and reports those whose turn has come.
func (s *stopper[M]) hold(r Result[M]) {
	if r.position != s.reported {
		i, _ := slices.BinarySearchFunc(s.held, r.position, func(held Result[M], position int64) int { return cmp.Compare(held.position, position) })
		s.held = slices.Insert(s.held, i, r)
		return
	}
	s.reported += int64(len(r.Records))
	s.report(r)
	due := 0
	for ; due < len(s.held) && s.held[due].position == s.reported; due++ {
		s.reported += int64(len(s.held[due].Records))
		s.report(s.held[due])
	}
	s.held = slices.Delete(s.held, 0, due)
}

// report leaves its own error only to the first record that has failed. A success behind that is
// unknown, so that a caller who sends everything again from there ends with the right order.
func (s *stopper[M]) report(r Result[M]) {
	if s.stop == nil || r.position+int64(len(r.Records)) <= s.from {
		s.p.handOver(r)
		return
	}
	if r.position < s.from {
		first := r
		first.Records, r.Records = r.Records[:1:1], r.Records[1:]
		s.p.handOver(first)
	}
	r.Err, r.MaybeWritten = s.stop, r.MaybeWritten || r.Err == nil
	s.p.handOver(r)
}

package ordering

import "slices"

// This file is every way in which a batch gets its result, other than by its caller giving it up.

// success is a written batch that waits for the results of those before it.
type success[B Batch] struct {
	batch  B
	logged Logged
}

// succeed takes a batch that the broker has acknowledged, or that a read has found.
func (s *Stream[B]) succeed(b B, at Position) {
	if s.sequences.active {
		s.sequences.acknowledge(endOf(b))
	}
	if !s.remove(b) {
		return // It was given up in flight.
	}
	i := len(s.written)
	for i > 0 && s.written[i-1].batch.entry().serial > b.entry().serial {
		i--
	}
	s.written = slices.Insert(s.written, i, success[B]{b, Logged{s.sequences.header(b.entry().sequence), at, b.Len()}})
}

// NextResult returns a batch whose fate is settled, if there is one. Successes come in the
// order in which their batches were sent. The caller takes them all after each event.
func (s *Stream[B]) NextResult() (r Result[B], ok bool) {
	if len(s.written) > 0 {
		first := s.written[0]
		if s.mode == Relaxed || len(s.unacked) == 0 || first.batch.entry().serial < s.unacked[0].entry().serial {
			s.written = slices.Delete(s.written, 0, 1)
			if first.logged.Offset >= 0 && first.logged.Records > 0 {
				s.latest = first.logged
			}
			return Result[B]{Batch: first.batch, Written: true, Position: first.logged.Position}, true
		}
	}
	for _, b := range s.unacked {
		e := b.entry()
		if !s.isOvertaken(b) {
			break
		}
		if !e.inFlight && !e.replicating && (!e.maybeWritten || !s.WantsRead()) {
			return s.Abandon(b), true
		}
	}
	return r, false
}

// isOvertaken reports whether a later batch is written, so that a resend of b could land after it.
func (s *Stream[B]) isOvertaken(b B) bool {
	return s.sequences.active && b.entry().sequence < s.sequences.acked
}

// Latest returns the last batch to have succeeded in this log. The unacked ones follow it.
func (s *Stream[B]) Latest() (latest Logged, ok bool) { return s.latest, s.latest.Records > 0 }

// WantsRead reports whether the log may show something about the unacked batches that was not
// known when it was last read. Nothing is resent until [Stream.EndRead].
func (s *Stream[B]) WantsRead() bool {
	return s.unread && s.latest.Records > 0 && s.sequences.active &&
		slices.ContainsFunc(s.unacked, func(b B) bool { return b.entry().maybeWritten && !b.entry().seen })
}

// Overtaken reports whether a success waits for an unacked batch, which is then likely to fail
// unless a read finds it.
func (s *Stream[B]) Overtaken() bool { return len(s.unacked) > 0 && s.isOvertaken(s.unacked[0]) }

// OnLogged takes a batch header that a read has found while nothing is in flight, and reports
// whether it is that of an unacked batch. durable says that whatever the broker lets us read is
// as safe as the producer's acks ask. Otherwise only what lies before an acknowledged batch is.
func (s *Stream[B]) OnLogged(found Logged, durable bool) (ours bool) {
	for _, b := range s.unacked {
		e := b.entry()
		if !e.maybeWritten || found.BatchHeader != s.sequences.header(e.sequence) || found.Records != b.Len() {
			continue
		}
		if durable || found.Offset < s.ackedOffset {
			s.state = draining // A pass begins again with what is left.
			s.succeed(b, found.Position)
		} else {
			e.seen = true
		}
		return true
	}
	return false
}

// EndRead says that no more is to be learned from the log for now, or that it cannot be read.
func (s *Stream[B]) EndRead() { s.unread = false }

// failUnsettled fails the batches that may not get new sequences. In a transaction that is all of
// them, since only the coordinator bumps the epoch.
func (s *Stream[B]) failUnsettled(leaderDeposed bool) (results []Result[B]) {
	fenced := s.sequences.fenced && !s.sequences.leftBehind // What went to another cluster is not in this log.
	doubtful := s.mode == Idempotent || fenced || s.sequences.abandoned > s.sequences.acked || s.saysDuplicate || leaderDeposed ||
		slices.ContainsFunc(s.unacked, func(b B) bool { return b.entry().seen })
	for _, b := range slices.Clone(s.unacked) {
		e := b.entry()
		if e.maybeWritten && (doubtful || s.isOvertaken(b) || isLast(e.sequence)) || s.mode == Transactional {
			results = append(results, s.Abandon(b))
		}
	}
	return results
}

// mayRewind reports whether the sequences from the gap on may go to other records: no batch that
// had them is in the log or on its way there, and none before it is unacked.
func (s *Stream[B]) mayRewind() bool {
	gap := s.sequences.gap
	holdsItsSequence := func(b B) bool { return b.entry().maybeWritten || b.entry().sequence < gap.sequence }
	return gap.open && !s.saysDuplicate && s.sequences.abandoned <= gap.sequence && !slices.ContainsFunc(s.unacked, holdsItsSequence)
}

// mayBumpAtOnce reports whether a pass would only run into the sequences of a batch that
// was given up, or into a new log, and has nothing to find out: no unacked batch can be in the log.
// A pass could leave one in doubt, which would then fail for its sequence.
func (s *Stream[B]) mayBumpAtOnce() bool {
	hole := s.sequences.acked < s.sequences.abandoned || s.sequences.gap.open && s.mode == Transactional
	pointless := s.sequences.gaveUp && hole || s.sequences.oldLog && s.mode != Transactional
	return s.sequences.active && pointless && !slices.ContainsFunc(s.unacked, isMaybeWritten)
}

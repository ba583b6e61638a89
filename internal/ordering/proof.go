package ordering

import "slices"

// settleBefore is step 4, for a batch that is in the log at offset. The batches
// before it are there too, unless the broker took it because it had forgotten
// the producer, or leaves gaps. Then they must fail: a resend would land after it.
func (s *Stream[B]) settleBefore(proof *Entry, offset int64) (results []Result[B]) {
	n := 0
	for n < len(s.unacked) && s.unacked[n].entry().sequence < proof.sequence {
		n++
	}
	if n == 0 {
		return nil
	}
	earlier := slices.Clone(s.unacked[:n])
	anchor := s.sequences.anchor
	offsetSlack := (offset - anchor.offset) - (proof.sequence - anchor.sequence)

	allMaybeWritten := !slices.ContainsFunc(earlier, func(b B) bool { return !b.entry().maybeWritten })
	roomInLog := anchor.known && offset >= 0 && offsetSlack >= 0
	written := allMaybeWritten && roomInLog && !s.sentOld && !s.sequences.gap.isBefore(proof.sequence)
	for _, b := range earlier {
		switch {
		case !written:
			results = append(results, s.Abandon(b))
		case offsetSlack == 0:
			results = append(results, s.written(b, anchor.offset+b.entry().sequence-anchor.sequence))
		default: // Another writer came in between, we cannot tell where.
			results = append(results, s.written(b, -1))
		}
	}
	return results
}

func (s *Stream[B]) written(b B, offset int64) Result[B] {
	s.remove(b)
	return Result[B]{Batch: b, Written: true, Offset: offset}
}

// failUnproven fails the batches that step 6 may not send again. In a
// transaction that is all of them, since only the coordinator bumps the epoch.
func (s *Stream[B]) failUnproven(leaderDeposed bool) (results []Result[B]) {
	unproven := s.sequences.fenced || s.sequences.abandoned > s.sequences.acked || leaderDeposed
	for _, b := range slices.Clone(s.unacked) {
		if b.entry().maybeWritten && (unproven || isLast(b.entry().sequence)) || s.mode == Transactional {
			results = append(results, s.Abandon(b))
		}
	}
	return results
}

// mayRewind is the condition of step 7: no batch from the gap on is in the log or
// on its way there, and none before it is unacked.
func (s *Stream[B]) mayRewind() bool {
	gap := s.sequences.gap
	holdsItsSequence := func(b B) bool { return b.entry().maybeWritten || b.entry().sequence < gap.sequence }
	return gap.open && !s.skipsSequences && s.sequences.abandoned <= gap.sequence && !slices.ContainsFunc(s.unacked, holdsItsSequence)
}

// mayBumpAtOnce reports whether a pass would only run into the sequences of a batch that
// was given up, and has nothing to find out: no unacked batch can be in the log.
func (s *Stream[B]) mayBumpAtOnce() bool {
	pointless := s.sequences.acked < s.sequences.abandoned || s.sequences.gap.open && s.mode == Transactional
	return s.sequences.active && s.sequences.gaveUp && pointless &&
		!slices.ContainsFunc(s.unacked, func(b B) bool { return b.entry().maybeWritten })
}

// MayBeDuplicate reports whether DUPLICATE_SEQUENCE_NUMBER shows b to be written.
// Otherwise the broker has spent sequences on a batch that it refused.
func (s *Stream[B]) MayBeDuplicate(b B) bool {
	e := b.entry()
	behindGap := s.sequences.gap.isBefore(e.sequence)
	return s.sequences.active && e.maybeWritten && e.sequence >= s.sequences.reused && !behindGap && !s.skipsSequences
}

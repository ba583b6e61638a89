package ordering

import "slices"

// settleBefore is step 4, for a batch that is in the log at offset. The batches
// before it are there too, unless the broker took it because it had forgotten
// the producer. Then they must fail: a resend would land after it.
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
	written := allMaybeWritten && roomInLog && !s.sentOld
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
		if b.entry().maybeWritten && unproven || s.mode == Transactional {
			results = append(results, s.Abandon(b))
		}
	}
	return results
}

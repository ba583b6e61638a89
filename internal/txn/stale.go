package txn

import "github.com/IBM/sarama"

// A coordinator raises the epoch both when a transaction outlives its timeout and when
// another producer takes the ID, and brokers refuse the old epoch alike. After the first
// the producer can go on, and after the second it must not. Only a [Recover] request
// tells them apart.

// recovery is how far a transaction with a refused epoch has come.
type recovery uint8

const (
	recoveryUnneeded recovery = iota
	recoveryDue
	recoveryUnanswered
	recoveryDone
)

// meansStaleEpoch reports whether code says that the coordinator has ended the transaction.
func meansStaleEpoch(code sarama.KError) bool {
	return code == sarama.ErrInvalidProducerEpoch || code == sarama.ErrProducerFenced
}

// epochRefused notes that the coordinator has ended the transaction without us.
func (s *State) epochRefused(code sarama.KError) {
	switch {
	case s.recovery != recoveryUnneeded:
	// Under Explicit, a new epoch would not say whether an earlier commit has landed.
	case s.Protocol == FixedEpoch, s.Protocol == Explicit && s.commitInDoubt, s.status == ready:
		s.Fatal(code)
	default:
		s.recovery, s.staleCode, s.shown = recoveryDue, code, s.status
		s.abortable(code)
	}
}

// NeedsRecovery reports whether an abort has to send [Recover] in place of EndTxn.
func (s *State) NeedsRecovery() bool {
	return s.status == aborting && (s.recovery == recoveryDue || s.recovery == recoveryUnanswered)
}

// StatusInDoubt reports whether only a [Recover] request can tell abortable from fatal,
// and none has been tried. The failure must not be reported before then.
func (s *State) StatusInDoubt() bool { return s.status == abortableFail && s.recovery == recoveryDue }

func (s *State) applyRecovery(o Outcome) error {
	switch {
	case o.Err == nil:
		// Batches of the old epoch may still be unresolved, so the next epoch is taken
		// as after any failed batch: once the transaction has ended.
		s.recovery, s.mayBeOpen, s.commitInDoubt, s.sequenceGap = recoveryDone, false, false, true
	case o.Refused != sarama.ErrNoError:
		s.Fatal(s.staleCode)
		return s.failure
	default:
		s.recovery = recoveryUnanswered
	}
	return o.Err
}

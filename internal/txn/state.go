// Package txn decides where a transactional producer stands, and what it has to
// tell its coordinator. It does no I/O and takes no lock.
package txn

import (
	"cmp"
	"errors"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

const (
	ready         = sarama.ProducerTxnFlagReady
	open          = sarama.ProducerTxnFlagInTransaction
	committing    = sarama.ProducerTxnFlagEndTransaction | sarama.ProducerTxnFlagCommittingTransaction
	aborting      = sarama.ProducerTxnFlagEndTransaction | sarama.ProducerTxnFlagAbortingTransaction
	abortableFail = sarama.ProducerTxnFlagInError | sarama.ProducerTxnFlagAbortableError
	fatalFail     = sarama.ProducerTxnFlagInError | sarama.ProducerTxnFlagFatalError
)

// Protocol is how a producer and its coordinator work together.
type Protocol uint8

const (
	// FixedEpoch is Kafka before 2.5, where a producer cannot renew its epoch
	// without the risk of fencing its own successor.
	FixedEpoch Protocol = iota
	// Explicit sends AddPartitionsToTxn before it writes to a partition.
	Explicit
	// Implicit is transaction.version 2 (KIP-890): writing adds the partition, and
	// each transaction has an epoch of its own.
	Implicit
)

// State is one producer's, over all of its transactions.
type State struct {
	Protocol Protocol
	status   sarama.ProducerTxnStatusFlag
	// Either of these calls for a new epoch before the next transaction.
	sequenceGap bool // a batch with sequence numbers has failed
	unanswered  bool // a request to a coordinator got no response, and may yet arrive
	// unqueued is the timing of the latest InitProducerId or EndTxn. Those wait behind no other request.
	unqueued Timing

	transaction
}

// transaction is the part of a State that ends with each transaction.
type transaction struct {
	failure error
	partitions
	offsets offsets
	// offsetsFresh is until when the acknowledged offsets need no second check of their membership.
	offsetsFresh mono.Time

	// mayBeOpen and isOpen say what we know of the transaction at the coordinator.
	mayBeOpen, isOpen bool
	decided           bool // it is too late for a refused message to matter
	commitInDoubt     bool
}

// New returns the state of a producer that has its producer ID.
func New(protocol Protocol) *State { return &State{Protocol: protocol, status: ready} }

// Status returns sarama's flags.
func (s *State) Status() sarama.ProducerTxnStatusFlag { return s.status }

// IsOpen reports whether messages and offsets may be added.
func (s *State) IsOpen() bool { return s.status == open }

// Failure returns why the transaction cannot commit, or nil.
func (s *State) Failure() error { return s.failure }

// Begin opens a transaction.
func (s *State) Begin() error {
	if s.status != ready {
		return sarama.ErrTransitionNotAllowed
	}
	s.status = open
	return nil
}

// MessageFailed notes a result. Any failure keeps the transaction from committing.
func (s *State) MessageFailed(err error) {
	var code sarama.KError
	switch {
	case errors.As(err, &code) && failsProducer(code):
		s.Fatal(err)
	default:
		s.abortable(err)
	}
}

// MessageRefused notes a message that came while the transaction was not open.
// If it only just missed the commit, its sender may have counted on it.
func (s *State) MessageRefused() {
	if s.status == committing && !s.decided {
		s.abortable(sarama.ErrTransactionNotReady)
	}
}

// SequenceGap notes that a batch with sequence numbers has failed.
func (s *State) SequenceGap() { s.sequenceGap = true }

// abortable keeps the first failure of an open transaction.
func (s *State) abortable(err error) {
	if s.failure == nil && s.status != ready {
		s.failure = err
		if s.status != aborting {
			s.status = abortableFail
		}
	}
}

// Fatal ends the producer's use.
func (s *State) Fatal(err error) {
	if s.status != fatalFail {
		s.status, s.failure = fatalFail, err
	}
}

// Close stops the transaction from taking more. [State.Decide] follows once all
// of its messages have their results.
func (s *State) Close(commit bool) error {
	switch {
	case s.status == ready:
		return sarama.ErrTransitionNotAllowed
	case s.status == fatalFail, s.status == abortableFail && commit:
	case commit:
		s.status = committing
	default:
		s.status = aborting
	}
	return nil
}

// Decide returns what prevents the commit or abort that Close began, if anything.
func (s *State) Decide() error {
	if s.status&sarama.ProducerTxnFlagInError != 0 {
		return s.failure
	}
	if _, unacked := s.offsets.firstUnacked(); unacked && s.status == committing {
		return sarama.ErrTxnOffsetCommit
	}
	s.decided = true
	return nil
}

// EndFailed notes that a commit or abort has not got through. A commit may be
// repeated as it is, and the status has to ask for the repeat of an abort.
func (s *State) EndFailed(err error) {
	if s.status == aborting {
		s.status, s.failure = abortableFail, cmp.Or(s.failure, err)
	}
}

// NeedsEndTxn reports whether the coordinator may know of the transaction.
func (s *State) NeedsEndTxn() bool { return s.mayBeOpen }

// InDoubt reports whether the transaction may be committed in spite of an error.
func (s *State) InDoubt() bool { return s.commitInDoubt }

// Ended notes that the transaction is committed or aborted.
func (s *State) Ended() {
	if s.status == fatalFail {
		return
	}
	s.status, s.transaction = ready, transaction{}
}

// NeedsEpoch reports whether the next transaction has to wait for a new epoch.
func (s *State) NeedsEpoch() bool {
	return s.status == ready && s.Protocol != FixedEpoch && (s.sequenceGap || s.unanswered)
}

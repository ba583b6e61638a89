package txn

import (
	"errors"

	"github.com/IBM/sarama"
)

// Request is one of the requests that a transaction sends to a coordinator.
type Request uint8

// The requests, by Kafka's names.
const (
	InitProducerID Request = iota
	AddPartitionsToTxn
	AddOffsetsToTxn
	TxnOffsetCommit
	EndTxn
	// Recover asks whether the producer still owns its ID, after its epoch was refused.
	// A success leaves the transaction aborted.
	Recover
)

// Outcome is how a request has ended, over all of its attempts.
type Outcome struct {
	Request Request
	// Partitions are those of an AddPartitionsToTxn.
	Partitions []Partition
	// Err is nil after a success.
	Err error
	// Refused, unless ErrNoError, is the code that no retry would mend. It is Err too.
	Refused sarama.KError
	// Unanswered says that an attempt got no response, and may yet arrive.
	Unanswered bool
	// MayHaveCommitted says that an attempt of EndTxn may have committed, whatever Err is.
	MayHaveCommitted bool
	// NewEpoch says that the response gave a new epoch, and BadEpoch that an EndTxn
	// response should have and did not.
	NewEpoch, BadEpoch bool
}

// Apply takes in an outcome, and returns its error if that matters.
func (s *State) Apply(o Outcome) error {
	if o.Request == Recover {
		return s.applyRecovery(o)
	}
	// A coordinator recognises the repeat of an InitProducerId. Any other late request
	// could act on the next transaction.
	s.unanswered = s.unanswered || o.Unanswered && o.Request != InitProducerID
	s.commitInDoubt = s.commitInDoubt || o.MayHaveCommitted
	if o.NewEpoch { // It fences whatever is still on its way.
		s.sequenceGap, s.unanswered = false, false
	}
	s.sequenceGap = s.sequenceGap || o.BadEpoch

	switch {
	case o.Err == nil && (o.Request == AddPartitionsToTxn || o.Request == AddOffsetsToTxn):
		s.isOpen = true
	case o.Err == nil && o.Request == TxnOffsetCommit:
		s.OffsetsCommitted()
	case o.Request == EndTxn && s.nothingToAbort(o.Err):
		return nil
	case o.Refused == sarama.ErrNoError:
	case o.Request == InitProducerID:
		s.Fatal(o.Refused)
	case s.showsStaleEpoch(o):
		s.epochRefused(o.Refused)
	default:
		if o.Request == EndTxn && s.status == aborting {
			s.Fatal(o.Refused) // A refused abort has no remedy.
		}
		s.refused(o.Refused)
	}
	if o.Err != nil && o.Request == AddPartitionsToTxn {
		s.MessageFailed(o.Err) // The records that wait for it cannot be sent.
	}
	return o.Err
}

// showsStaleEpoch reports whether a refusal leaves it to a [Recover] request to decide.
func (s *State) showsStaleEpoch(o Outcome) bool {
	switch {
	case s.Protocol != Implicit || o.Request != EndTxn:
		return meansStaleEpoch(o.Refused)
	case s.status == aborting:
		return false // Under Implicit, this was that request.
	}
	// The coordinator takes the commit for a repeat of its own abort, with the wrong result.
	return o.Refused == sarama.ErrInvalidTxnState
}

// nothingToAbort reports whether err, from an abort, is an INVALID_TXN_STATE which
// only means that none of our attempts to add to the transaction had arrived.
func (s *State) nothingToAbort(err error) bool {
	return errors.Is(err, sarama.ErrInvalidTxnState) && s.status == aborting &&
		s.Protocol != Implicit && !s.isOpen && !s.commitInDoubt
}

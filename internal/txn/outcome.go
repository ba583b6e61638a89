package txn

import (
	"errors"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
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
)

// Timing is that of a request's last attempt.
type Timing struct {
	Sent, Answered mono.Time
	// RoundTrip is that of the connection's handshake, which a coordinator has no work with.
	RoundTrip time.Duration
}

func (t Timing) took() time.Duration    { return t.Answered.Sub(t.Sent) }
func (t Timing) service() time.Duration { return t.took() - t.RoundTrip }

// Outcome is how a request has ended, over all of its attempts.
type Outcome struct {
	Request Request
	Timing  Timing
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
	// NewEpoch says that the response gave a new epoch, and NeedsEpoch that a transaction
	// under [Implicit] has ended without one.
	NewEpoch, NeedsEpoch bool
}

// Apply takes in an outcome, and returns its error if that matters.
func (s *State) Apply(o Outcome) error {
	// A late request could act on the next transaction. A new epoch prevents that for all but
	// InitProducerId, which can at worst abort it.
	s.unanswered = s.unanswered || o.Unanswered && o.Request != InitProducerID
	s.commitInDoubt = s.commitInDoubt || o.MayHaveCommitted
	if o.NewEpoch { // It fences whatever is still on its way.
		s.sequenceGap, s.unanswered = false, false
	}
	s.sequenceGap = s.sequenceGap || o.NeedsEpoch
	if o.Request == AddPartitionsToTxn {
		s.adding--
	}

	switch {
	case o.Err == nil:
		s.succeeded(o)
	case o.Request == EndTxn && s.nothingToAbort(o.Err):
		return nil
	case o.Refused == sarama.ErrNoError:
	case o.Request == InitProducerID:
		s.Fatal(o.Refused)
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

func (s *State) succeeded(o Outcome) {
	switch o.Request {
	case AddPartitionsToTxn:
		s.isOpen = true
	case AddOffsetsToTxn:
		s.isOpen = true
		s.offsets.onAdded()
	case TxnOffsetCommit:
		s.offsets.onAcked()
		s.offsetsFresh = o.Timing.Answered.Add(o.Timing.took())
	case InitProducerID, EndTxn:
		if !o.Timing.Answered.IsZero() {
			s.unqueued = o.Timing
		}
	}
}

// nothingToAbort reports whether err, from an abort, is an INVALID_TXN_STATE which
// only means that none of our attempts to add to the transaction had arrived.
func (s *State) nothingToAbort(err error) bool {
	return errors.Is(err, sarama.ErrInvalidTxnState) && s.status == aborting &&
		s.Protocol != Implicit && !s.isOpen && !s.commitInDoubt
}

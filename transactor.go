package saramapipe

import (
	"context"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/txn"
)

// transactor runs a producer's transactions.
type transactor struct {
	producer *Producer
	// turn lets one of BeginTxn, CommitTxn and AbortTxn run at a time.
	turn           turn
	coordinators   coordinators
	announceWanted signal

	state *txn.State // guarded by the producer's lock
	// dropped says that the unsent messages of the failed transaction have been failed.
	dropped bool
	// wireCleared, if set, is closed once no request is in flight.
	wireCleared chan struct{}
}

// inspect calls f under the producer's lock, and carries out what follows from it.
func inspect[T any](t *transactor, f func(*txn.State) T) (result T) {
	t.producer.update(func(time.Time) { result = f(t.state) })
	return result
}

func (t *transactor) note(f func(*txn.State)) { t.producer.update(func(time.Time) { f(t.state) }) }

// takeTurn runs step with a context that also ends with the producer. t may be nil.
func (t *transactor) takeTurn(ctx context.Context, step func(context.Context, *transactor) error) error {
	if t == nil {
		return sarama.ErrNonTransactedProducer
	}
	if t.producer.ctx.Err() != nil {
		return sarama.ErrShuttingDown
	}
	both, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.producer.ctx, func() { cancel(sarama.ErrShuttingDown) })()
	return t.turn.during(both, func() error { return step(both, t) })
}

func (t *transactor) end(ctx context.Context, commit bool) error {
	if err := inspect(t, func(s *txn.State) error { return s.Close(commit) }); err != nil {
		return err
	}
	if t.producer.Flush(ctx) != nil || await(ctx, t.whenWireIsClear()) != nil {
		return context.Cause(ctx)
	}
	return t.coordinators.turn.during(ctx, func() error {
		if err := t.commitOffsets(ctx); err != nil {
			return err
		}
		if err := inspect(t, (*txn.State).Decide); err != nil {
			return err
		}
		if inspect(t, (*txn.State).NeedsEndTxn) {
			if err := t.sendEnd(ctx, commit); err != nil {
				return err
			}
		}
		t.note(func(s *txn.State) {
			s.Ended()
			t.dropped = false
		})
		return nil
	})
}

// whenWireIsClear is for batches that expired on their way. One that an abort
// overtook could join the next transaction, unless each has its own epoch.
func (t *transactor) whenWireIsClear() <-chan struct{} {
	cleared := make(chan struct{})
	t.note(func(s *txn.State) {
		if s.Protocol == txn.Implicit {
			close(cleared)
		} else {
			t.wireCleared = cleared
		}
	})
	return cleared
}

// The methods below are the transactor's part in a message's path. Their callers
// hold the producer's lock, and t is nil without transactions.

// refuse reports whether a message comes outside a transaction.
func (t *transactor) refuse() bool {
	if t == nil || t.state.IsOpen() {
		return false
	}
	t.state.MessageRefused()
	return true
}

// include makes a partition part of the transaction, ahead of a record for it.
func (t *transactor) include(msg *sarama.ProducerMessage, now time.Time) error {
	if t == nil {
		return nil
	}
	if err := t.state.Failure(); err != nil {
		return err
	}
	if t.state.Use(txn.Partition{Topic: msg.Topic, Index: msg.Partition}) {
		e := t.producer.engine
		e.SetAwaitingTxn(e.Partition(msg.Topic, msg.Partition), true, now)
		t.announceWanted.raise()
	}
	return nil
}

// observe takes note of one message's result.
func (t *transactor) observe(err error) {
	if t != nil && err != nil {
		t.state.MessageFailed(err)
	}
}

// afterEvent reports whether it has given the engine another event.
func (t *transactor) afterEvent(now time.Time) bool {
	if t == nil {
		return false
	}
	if t.wireCleared != nil && t.producer.engine.InFlight() == 0 {
		close(t.wireCleared)
		t.wireCleared = nil
	}
	if t.dropped || t.state.Failure() == nil {
		return false
	}
	t.dropped = true
	t.producer.engine.FailUnsent(t.state.Failure(), now)
	return true
}

// loseCluster is final: another cluster knows nothing of our transactional ID.
func (t *transactor) loseCluster() {
	if t != nil {
		t.state.Fatal(sarama.ErrInvalidProducerIDMapping)
	}
}

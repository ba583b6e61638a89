package txn_test

import (
	"io"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/txn"
)

func refusal(request txn.Request, code sarama.KError) txn.Outcome {
	return txn.Outcome{Request: request, Err: code, Refused: code}
}

func TestWhatAFailedRequestMeansForTheTransaction(t *testing.T) {
	const fatal = sarama.ProducerTxnFlagInError | sarama.ProducerTxnFlagFatalError
	const committing = sarama.ProducerTxnFlagEndTransaction | sarama.ProducerTxnFlagCommittingTransaction
	for name, c := range map[string]struct {
		commit  bool
		outcome txn.Outcome
		want    sarama.ProducerTxnStatusFlag
	}{
		"a topic is not authorized": {true, refusal(txn.AddPartitionsToTxn, sarama.ErrTopicAuthorizationFailed), abortable},
		"no partition was added":    {true, txn.Outcome{Request: txn.AddPartitionsToTxn, Err: io.EOF}, abortable},
		"the ID is unknown":         {true, refusal(txn.TxnOffsetCommit, sarama.ErrInvalidProducerIDMapping), fatal},
		"a commit may be repeated":  {true, txn.Outcome{Request: txn.EndTxn, Err: io.EOF}, committing},
		"a commit is refused":       {true, refusal(txn.EndTxn, errcode.TransactionAbortable), abortable},
		"an abort is refused":       {false, refusal(txn.EndTxn, errcode.TransactionAbortable), fatal},
		"an epoch is refused":       {true, refusal(txn.InitProducerID, errcode.TransactionAbortable), fatal},
	} {
		s := begun(t)
		require.NoError(t, s.Close(c.commit))
		require.Equal(t, c.outcome.Err, s.Apply(c.outcome), name)
		require.Equal(t, c.want, s.Status(), name)
	}
}

func TestAnAbortIgnoresInvalidTxnStateOnlyIfNothingWasAdded(t *testing.T) {
	s := begun(t)
	require.NoError(t, s.Close(false))
	require.NoError(t, s.Apply(refusal(txn.EndTxn, sarama.ErrInvalidTxnState)))
	require.NoError(t, s.Apply(txn.Outcome{Request: txn.AddPartitionsToTxn}))
	require.Error(t, s.Apply(refusal(txn.EndTxn, sarama.ErrInvalidTxnState)))
}

func TestARequestThatMayYetArriveCallsForANewEpoch(t *testing.T) {
	for _, c := range []struct {
		outcome txn.Outcome
		want    bool
	}{
		{txn.Outcome{Request: txn.EndTxn}, false},
		{txn.Outcome{Request: txn.EndTxn, Unanswered: true}, true},
		{txn.Outcome{Request: txn.EndTxn, Unanswered: true, NewEpoch: true}, false},
		{txn.Outcome{Request: txn.EndTxn, NeedsEpoch: true}, true},
		{txn.Outcome{Request: txn.InitProducerID, Unanswered: true}, false},
	} {
		s := begun(t)
		require.NoError(t, s.Apply(c.outcome))
		s.Ended()
		require.Equal(t, c.want, s.NeedsEpoch(), "%+v", c.outcome)
	}
}

func TestARefusedEpochIsFatal(t *testing.T) {
	for _, protocol := range []txn.Protocol{txn.FixedEpoch, txn.Explicit, txn.Implicit} {
		for _, code := range []sarama.KError{sarama.ErrInvalidProducerEpoch, sarama.ErrProducerFenced} {
			refusals := []func(*txn.State){func(s *txn.State) { s.MessageFailed(code) }}
			for request := range txn.EndTxn + 1 {
				refusals = append(refusals, func(s *txn.State) { require.Error(t, s.Apply(refusal(request, code))) })
			}
			for _, refuse := range refusals {
				s := txn.New(protocol)
				require.NoError(t, s.Begin())
				s.MessageFailed(io.EOF)
				refuse(s)
				require.NoError(t, s.Close(false))
				require.Equal(t, code, s.Decide())
				s.Ended()
				require.False(t, s.NeedsEpoch())
				require.Error(t, s.Begin())
			}
		}
	}
}

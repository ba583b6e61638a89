package txn_test

import (
	"io"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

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
		"a commit is refused":       {true, refusal(txn.EndTxn, sarama.ErrTransactionAbortable), abortable},
		"an abort is refused":       {false, refusal(txn.EndTxn, sarama.ErrTransactionAbortable), fatal},
		"an epoch is refused":       {true, refusal(txn.InitProducerID, sarama.ErrTransactionAbortable), fatal},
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
		{txn.Outcome{Request: txn.EndTxn, BadEpoch: true}, true},
		{txn.Outcome{Request: txn.InitProducerID, Unanswered: true}, false},
	} {
		s := begun(t)
		require.NoError(t, s.Apply(c.outcome))
		s.Ended()
		require.Equal(t, c.want, s.NeedsEpoch(), "%+v", c.outcome)
	}
}

func TestARefusedEpochIsSettledByARecovery(t *testing.T) {
	const fenced = sarama.ErrProducerFenced
	s := begun(t)
	s.MessageFailed(sarama.ErrInvalidProducerEpoch)
	require.True(t, s.StatusInDoubt())
	require.Error(t, s.Apply(txn.Outcome{Request: txn.Recover, Err: io.EOF}))
	require.False(t, s.StatusInDoubt(), "a status waits only once")
	require.NoError(t, s.Close(false))
	require.True(t, s.NeedsRecovery())
	require.NoError(t, s.Apply(txn.Outcome{Request: txn.Recover}))
	s.MessageFailed(sarama.ErrInvalidProducerEpoch) // a batch that was still in flight
	require.False(t, s.NeedsRecovery())
	s.Ended()
	require.True(t, s.NeedsEpoch())

	s = begun(t)
	s.MessageFailed(fenced)
	require.Equal(t, fenced, s.Apply(refusal(txn.Recover, fenced)))
	require.NotZero(t, s.Status()&sarama.ProducerTxnFlagFatalError)
}

func TestARefusedEpochIsFatalWhereNoRecoveryIsSafe(t *testing.T) {
	for protocol, inDoubt := range map[txn.Protocol]bool{txn.FixedEpoch: false, txn.Explicit: true} {
		s := txn.New(protocol)
		require.NoError(t, s.Begin())
		require.NoError(t, s.Close(true))
		outcome := refusal(txn.EndTxn, sarama.ErrProducerFenced)
		outcome.MayHaveCommitted = inDoubt
		require.Error(t, s.Apply(outcome))
		require.NotZero(t, s.Status()&sarama.ProducerTxnFlagFatalError)
	}
}

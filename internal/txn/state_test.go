package txn_test

import (
	"io"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/txn"
)

const abortable = sarama.ProducerTxnFlagInError | sarama.ProducerTxnFlagAbortableError

func begun(t *testing.T) *txn.State {
	t.Helper()
	s := txn.New(txn.Explicit)
	require.NoError(t, s.Begin())
	return s
}

func TestAMessageThatIsRefusedFailsACommitUntilItIsDecided(t *testing.T) {
	s := begun(t)
	require.NoError(t, s.Close(true))
	s.MessageRefused()
	assert.Equal(t, sarama.ErrTransactionNotReady, s.Decide())
	assert.Equal(t, abortable, s.Status())

	s = begun(t)
	require.NoError(t, s.Close(true))
	require.NoError(t, s.Decide())
	s.MessageRefused()
	assert.NoError(t, s.Failure())
}

func TestAnAbortThatFailsAsksForAnother(t *testing.T) {
	s := begun(t)
	require.NoError(t, s.Close(false))
	s.EndFailed(io.EOF)
	assert.Equal(t, abortable, s.Status())
	require.NoError(t, s.Close(true))
	assert.Equal(t, io.EOF, s.Decide())
}

func TestOffsetsAreCommittedUnderTheMembershipThatAddedThem(t *testing.T) {
	s := begun(t)
	add := func(group string, generation int32, offsets ...*sarama.PartitionOffsetMetadata) {
		member := sarama.ConsumerGroupMetadata{GroupID: group, GenerationID: generation, GroupInstanceID: kmsg.StringPtr("static")}
		require.NoError(t, s.AddOffsets(map[string][]*sarama.PartitionOffsetMetadata{"a": offsets}, member))
	}
	add("g", 1, &sarama.PartitionOffsetMetadata{Partition: 0, Offset: 10})
	add("g", 1, &sarama.PartitionOffsetMetadata{Partition: 1, Offset: 11})
	add("other", 1, &sarama.PartitionOffsetMetadata{Partition: 1, Offset: 31})
	add("g", 2, &sarama.PartitionOffsetMetadata{Partition: 1, Offset: 21})
	require.NoError(t, s.Close(true))

	type sent struct {
		group      string
		generation int32
		offset     int64
	}
	var all []sent
	for next, by, found := s.NextOffsets(); found; next, by, found = s.NextOffsets() {
		require.Equal(t, sarama.ErrTxnOffsetCommit, s.Decide())
		for _, o := range next.ByPartition {
			if by == txn.TxnOffsetCommit {
				all = append(all, sent{next.Group.GroupID, next.Group.GenerationID, o.Offset})
			}
		}
		require.NoError(t, s.Apply(txn.Outcome{Request: by}))
	}
	require.NoError(t, s.Decide())
	assert.Equal(t, []sent{{"g", 1, 10}, {"other", 1, 31}, {"g", 2, 21}}, all)
}

func TestTheWorstCodeStandsForAResponse(t *testing.T) {
	assert.Equal(t, sarama.ErrNoError, txn.WorstCode(nil))
	codes := []sarama.KError{sarama.ErrNoError, sarama.ErrOperationNotAttempted, sarama.ErrUnknownTopicOrPartition, sarama.ErrTopicAuthorizationFailed}
	for i, want := range codes {
		assert.Equal(t, want, txn.WorstCode(append([]sarama.KError(nil), codes[:i+1]...)))
	}
}

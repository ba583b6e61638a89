package ordering_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine/ordering"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// These tests show the package's contract. The engine's simulation and its mutants test the rule in depth.

var (
	now = mono.Start
	id  = ordering.ProducerID{ID: 7}
)

type batch struct {
	ordering.Entry
	records int
}

func (b *batch) Len() int { return b.records }

type (
	stream = ordering.Stream[*batch]
	result = ordering.Result[*batch]
)

// sending returns a stream with one record acknowledged at offset 100, and n batches of two records in flight.
func sending(t *testing.T, n int) (*stream, []*batch) {
	t.Helper()
	created := ordering.New[*batch](ordering.Strict)
	s, opener := &created, &batch{records: 1}
	s.Send(opener, id, now)
	require.False(t, s.MaySend(true), "the first batch goes alone")
	s.OnAck(opener, at(100), now)
	require.Len(t, results(s), 1)

	batches := make([]*batch, n)
	for i := range batches {
		batches[i] = &batch{records: 2}
		require.True(t, s.MaySend(true))
		require.Equal(t, ordering.BatchHeader{ProducerID: id, Sequence: int32(1 + 2*i)}, s.Send(batches[i], id, now))
	}
	return s, batches
}

func at(offset int64) ordering.Position { return ordering.Position{Offset: offset, AppendTime: -1} }

func results(s *stream) (all []result) {
	for r, ok := s.NextResult(); ok; r, ok = s.NextResult() {
		all = append(all, r)
	}
	return all
}

func loseAll(s *stream, batches []*batch) {
	for _, b := range batches {
		s.OnError(b, ordering.MaybeWritten)
	}
	s.EndRead()
	s.Advance()
}

func resend(t *testing.T, s *stream, want *batch) {
	t.Helper()
	b, ok := s.NextResend()
	require.True(t, ok)
	require.Same(t, want, b)
	s.Resend(b)
}

func refusePass(t *testing.T, s *stream, batches []*batch) {
	t.Helper()
	for _, b := range batches {
		resend(t, s, b)
		s.OnOutOfOrder(b)
	}
}

func TestOnlyAReadableLogAllowsASixthBatch(t *testing.T) {
	s, _ := sending(t, 5)
	assert.False(t, s.MaySend(false))
	assert.True(t, s.MaySend(true))
}

func TestAnAcknowledgementSaysNothingOfEarlierBatches(t *testing.T) {
	s, b := sending(t, 3)
	s.OnError(b[0], ordering.MaybeWritten)
	s.OnError(b[1], ordering.MaybeWritten)
	s.OnAck(b[2], at(105), now)
	require.True(t, s.WantsRead())
	require.Empty(t, results(s))

	s.OnLogged(ordering.Logged{BatchHeader: ordering.BatchHeader{ProducerID: id, Sequence: 3}, Position: at(103), Records: 2}, true)
	s.EndRead()
	assert.Equal(t, []result{
		{Batch: b[0], MaybeWritten: true}, {Batch: b[1], Written: true, Position: at(103)}, {Batch: b[2], Written: true, Position: at(105)},
	}, results(s))
}

func TestARefusedPassEndsTheEpoch(t *testing.T) {
	s, b := sending(t, 2)
	loseAll(s, b)
	refusePass(t, s, b)
	require.Equal(t, ordering.NeedMetadata, s.Advance())

	ended, failed := s.EndEpoch(false)
	assert.Empty(t, failed)
	assert.Equal(t, b, s.Requeue())
	next, _ := ended.Bump()
	assert.Equal(t, ordering.BatchHeader{ProducerID: ordering.ProducerID{ID: 7, Epoch: 1}}, s.Send(b[0], next, now))
}

func TestARefusedPassProvesNothingAfterABatchWasAbandoned(t *testing.T) {
	s, b := sending(t, 2)
	loseAll(s, b)
	assert.True(t, s.Abandon(b[1]).MaybeWritten)
	refusePass(t, s, b[:1])
	require.Equal(t, ordering.NeedMetadata, s.Advance())

	_, failed := s.EndEpoch(false)
	assert.Equal(t, []result{{Batch: b[0], MaybeWritten: true}}, failed)
}

func TestARefusalOfRecordsRewindsTheSequences(t *testing.T) {
	s, b := sending(t, 2)
	require.True(t, s.OnRefused(b[0]))
	b[0].records = 1
	s.OnOutOfOrder(b[1])
	require.Equal(t, ordering.NeedRequeue, s.Advance())
	require.Equal(t, b, s.Requeue())

	assert.Equal(t, ordering.BatchHeader{ProducerID: id, Sequence: 1}, s.Send(b[0], id, now))
	require.True(t, s.MaySend(true), "it need not stop and wait")
	assert.Equal(t, ordering.BatchHeader{ProducerID: id, Sequence: 2}, s.Send(b[1], id, now))
}

func TestAnUnnumberedStreamSendsOneBatchAtATime(t *testing.T) {
	s, b := ordering.New[*batch](ordering.Strict), &batch{records: 1}
	for range 2 {
		assert.Equal(t, ordering.BatchHeader{ProducerID: ordering.NoProducerID, Sequence: -1}, s.Send(b, ordering.NoProducerID, now))
		assert.False(t, s.MaySend(true))
		s.OnAck(b, at(0), now)
	}
}

package ordering_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/ordering"
)

// These tests show the package's contract. The engine's simulation and its mutants test the rule in depth.

var (
	now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	id  = ordering.ProducerID{ID: 7}
)

type batch struct {
	ordering.Entry
	records int
}

func (b *batch) Len() int            { return b.records }
func (b *batch) MaxTimestamp() int64 { return now.UnixMilli() }

type (
	stream = ordering.Stream[*batch]
	result = ordering.Result[*batch]
)

// sending returns a stream with one record acknowledged at offset 100, and n batches of two records in flight.
func sending(t *testing.T, n int) (*stream, []*batch) {
	t.Helper()
	s, probe := new(ordering.New[*batch](ordering.Strict)), &batch{records: 1}
	s.Send(probe, id, now)
	require.False(t, s.MaySend(&batch{}, now), "the first batch goes alone")
	s.OnAck(probe, 100, now)

	batches := make([]*batch, n)
	for i := range batches {
		batches[i] = &batch{records: 2}
		require.True(t, s.MaySend(batches[i], now))
		require.Equal(t, ordering.BatchHeader{ProducerID: id, Sequence: int32(1 + 2*i)}, s.Send(batches[i], id, now))
	}
	return s, batches
}

func loseAll(s *stream, batches []*batch) {
	for _, b := range batches {
		s.OnError(b, true)
	}
	s.Advance()
}

func resend(t *testing.T, s *stream, want *batch) {
	t.Helper()
	b, ok := s.NextResend()
	require.True(t, ok)
	require.Same(t, want, b)
	s.Resend(b, now)
}

func refusePass(t *testing.T, s *stream, batches []*batch) {
	t.Helper()
	for _, b := range batches {
		resend(t, s, b)
		s.OnOutOfOrder(b)
	}
}

func TestTheLatestBatchProvesThoseThatTheBrokerHasForgotten(t *testing.T) {
	s, b := sending(t, 3)
	loseAll(s, b)
	refusePass(t, s, b[:2])
	resend(t, s, b[2])

	assert.Equal(t, []result{{Batch: b[0], Written: true, Offset: 101}, {Batch: b[1], Written: true, Offset: 103}}, s.OnAck(b[2], 105, now))
	assert.Empty(t, s.Unacked())
}

func TestProofFailsWithoutRoomInTheLog(t *testing.T) {
	s, b := sending(t, 2)
	s.OnError(b[0], true)

	assert.Equal(t, []result{{Batch: b[0], Offset: -1, MaybeWritten: true}}, s.OnAck(b[1], 101, now))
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
	assert.Equal(t, []result{{Batch: b[0], Offset: -1, MaybeWritten: true}}, failed)
}

func TestARefusalOfRecordsRewindsTheSequences(t *testing.T) {
	s, b := sending(t, 2)
	require.True(t, s.OnRefused(b[0]))
	b[0].records = 1
	s.OnOutOfOrder(b[1])
	require.Equal(t, ordering.NeedRequeue, s.Advance())
	require.Equal(t, b, s.Requeue())

	assert.Equal(t, ordering.BatchHeader{ProducerID: id, Sequence: 1}, s.Send(b[0], id, now))
	require.True(t, s.MaySend(b[1], now), "no probe is needed")
	assert.Equal(t, ordering.BatchHeader{ProducerID: id, Sequence: 2}, s.Send(b[1], id, now))
}

func TestAnUnsequencedStreamSendsOneBatchAtATime(t *testing.T) {
	s, b := ordering.New[*batch](ordering.Strict), &batch{records: 1}
	for range 2 {
		assert.Equal(t, ordering.BatchHeader{ProducerID: ordering.NoProducerID, Sequence: -1}, s.Send(b, ordering.NoProducerID, now))
		assert.False(t, s.MaySend(&batch{}, now))
		s.OnAck(b, 0, now)
	}
}

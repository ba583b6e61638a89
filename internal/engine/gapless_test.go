package engine_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine"
)

func gapless(o *engine.Options) { o.Gapless = true }

// The model cluster loses nothing under acks=all, so the simulation cannot show this.
func TestGaplessStopsWhereTheBrokerHasLostSuccesses(t *testing.T) {
	s := newWarmScript(t, gapless)
	s.stream("ab")
	s.refuse(outOfOrder, outOfOrder)
	s.refusedPass("a", "b")
	s.refresh()
	s.reports("a! b!")
	require.ErrorIs(t, s.lastErr.(*engine.Stop[string]).Err, sarama.ErrOutOfOrderSequenceNumber) //nolint:errorlint // It is not wrapped.

	require.True(t, s.Resume("a", 0))
	require.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.stream("a"))
}

func TestGaplessEndsTheLingerAheadOfAFailure(t *testing.T) {
	s := newWarmScript(t, gapless, bigBatches, func(o *engine.Options) { o.Linger = engine.Linger{Records: 3, Time: time.Hour} })
	s.append("ab")
	s.sends("")
	s.Refuse(s.partition, &engine.Record[string]{Message: "c"}, errUnfit, s.now)
	s.append("d")
	s.reports("")
	s.sends("ab")
	s.ack(1)
	s.reports("ab@1 c! d!")
}

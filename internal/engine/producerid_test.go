package engine_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
)

func alwaysNumbered(o *engine.Options) { o.Sequencing = engine.SequenceAlways }

func TestRecordsWaitASecondForAnOptionalProducerID(t *testing.T) {
	s := newScript(t)
	s.wait(time.Minute) // The wait counts from the first record.
	s.append("ab")
	s.wait(time.Second - ms)
	s.sends("")
	s.wait(ms)
	s.conn.SetFlow(fixedWindow(32))
	assert.Equal(t, []engine.BatchHeader{unnumbered}, s.sends("a"))
	assert.True(t, s.effects.Unnumbered)
	s.ack(0)
	s.append("c")
	s.sends("b")
}

func TestARefusalEndsTheWaitForAnOptionalProducerID(t *testing.T) {
	s := newScript(t)
	s.append("a")
	s.ProducerIDFailed(errNoProducerID, s.now)
	s.collect()
	assert.Equal(t, []engine.BatchHeader{unnumbered}, s.sends("a"))
	assert.False(t, s.Numbered())
}

func TestALateProducerIDWaitsForAMaybeWrittenBatch(t *testing.T) {
	s := newScript(t)
	s.ProducerIDFailed(errNoProducerID, s.now)
	s.stream("a")
	s.setProducerID()
	s.cut()
	assert.Equal(t, []engine.BatchHeader{unnumbered}, s.sends("a"))
	s.ack(0)
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 0)}, s.stream("b"))
}

func TestARequiredProducerIDIsAwaitedWithinTheRetries(t *testing.T) {
	s := newScript(t, alwaysNumbered, retries(1))
	s.append("a")
	s.wait(time.Minute)
	s.ProducerIDFailed(errNoProducerID, s.now)
	s.append("b")
	s.reports("")
	s.ProducerIDFailed(errNoProducerID, s.now)
	s.setProducerID()
	s.reports("a!")
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 0)}, s.sends("b"))
}

func TestTheLastEpochIsFollowedByANewProducerID(t *testing.T) {
	s := newScript(t, alwaysNumbered)
	s.SetProducerID(engine.ProducerID{ID: 6, Epoch: math.MaxInt16}, s.now)
	s.stream("a")
	s.refuse(forbidden)
	s.stream("b")
	s.refuse(outOfOrder)
	s.refusedPass("b", "")
	s.refresh()
	assert.True(t, s.effects.InitProducerID)
	s.sends("")
	s.setProducerID()
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 0)}, s.sends("b"))
}

func TestAnotherPartitionKeepsItsEpochThroughABump(t *testing.T) {
	s := newWarmScript(t)
	other := s.Partition("a", 1)
	s.appendTo(other, "x")
	s.sends("x")
	s.ack(0)

	s.stream("a")
	s.refuse(outOfOrder)
	s.refusedPass("a", "")
	s.refresh()
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.sends("a"))
	s.appendTo(other, "y")
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 1)}, s.sends("y"))
}

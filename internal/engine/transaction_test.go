package engine_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

func transactional(o *engine.Options) { o.Sequencing, o.Transactional = engine.SequenceAlways, true }

func TestATransactionNeverResequences(t *testing.T) {
	s := newWarmScript(t, transactional)
	s.stream("ab")
	s.append("c")
	s.refuse(forbidden)
	assert.True(t, s.effects.InitProducerID)
	s.FailUnsent(errAborted, s.now)
	s.refuse(outOfOrder)
	s.reports("a! c! b!")

	s.SetProducerID(engine.ProducerID{ID: 7, Epoch: 1}, s.now)
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.stream("d"))
}

func TestANewEpochWaitsForTheResponsesOfTheOldOne(t *testing.T) {
	s := newWarmScript(t, transactional, func(o *engine.Options) { o.DeliveryTimeout = backoff })
	s.stream("a")
	s.wait(backoff)
	s.reports("a?")

	s.SetProducerID(engine.ProducerID{ID: 7, Epoch: 1}, s.now)
	s.append("b")
	s.sends("")
	s.ack(1)
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.sends("b"))
}

func TestATransactionsFirstBatchDoesNotGoAloneWhereTheBrokerHasState(t *testing.T) {
	s := newWarmScript(t, transactional)
	s.SetAwaitingTxn(s.partition, true, s.now)
	s.append("ab")
	s.SetAwaitingTxn(s.partition, false, s.now)
	s.sends("a b")
	s.ack(1)
	s.ack(2)

	s.SetProducerID(engine.ProducerID{ID: 7, Epoch: 1}, s.now)
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0), batchHeader(1, 1)}, s.stream("cd"))
	s.ack(3)
	s.ack(4)

	s.SetProducerID(engine.ProducerID{ID: 8}, s.now)
	s.append("ef")
	s.sends("e")
}

func TestATransactionsFirstBatchGoesAloneOnceTheBrokerHasNotCheckedOne(t *testing.T) {
	s := newWarmScript(t, transactional)
	s.stream("ab")
	s.refuse(notWritten)
	s.ack(1)
	s.reports("a! b@1")
	s.recover()
	s.SetProducerID(engine.ProducerID{ID: 7, Epoch: 1}, s.now)
	s.stream("c")
	s.ack(2)

	s.SetAwaitingTxn(s.partition, true, s.now)
	s.append("de")
	s.SetAwaitingTxn(s.partition, false, s.now)
	s.sends("d")
}

func TestWithoutANewEpochTheSequencesOfAnUnwrittenBatchAreUsedAgain(t *testing.T) {
	for code, next := range map[kafkamodel.Code]int32{forbidden: 1, kafkamodel.UnknownServerError: 2} {
		s := newWarmScript(t, transactional)
		s.stream("ab")
		s.refuse(code, outOfOrder)
		assert.Equal(t, []engine.BatchHeader{batchHeader(0, next)}, s.stream("c"), "after code %d", code)
		s.results = nil
		s.refuse(notWritten)
		s.reports("")
	}
}

func TestARefusedSequenceIsNotBlamedOnTroubleThatHasPassed(t *testing.T) {
	for code, want := range map[kafkamodel.Code]sarama.KError{
		notWritten: sarama.ErrOutOfOrderSequenceNumber,
		timedOut:   sarama.ErrRequestTimedOut, // which is why the outcome is unknown
	} {
		s := newWarmScript(t, transactional)
		s.stream("a")
		s.refuse(code)
		s.recover()
		s.refusedPass("a", "")
		s.recover()
		assert.ErrorIs(t, s.lastErr, want)
	}
}

func TestARefusedSequenceIsNotBlamedOnAFailureBeforeItWasSent(t *testing.T) {
	s := newWarmScript(t, transactional)
	s.append("a")
	s.failDial()
	s.sends("a")
	s.refuse(outOfOrder)
	s.refusedPass("a", "")
	s.recover()
	assert.ErrorIs(t, s.lastErr, sarama.ErrOutOfOrderSequenceNumber)
}

package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/kafkamodel"
)

func TestATooLargeBatchIsHalvedWithinItsSequences(t *testing.T) {
	s := newWarmScript(t, bigBatches, retries(0))
	s.append("abcd")
	s.sends("abcd")
	s.stream("e")
	s.refuse(kafkamodel.MessageTooLarge, outOfOrder)

	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 1)}, s.sends("ab"))
	s.ack(1)
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 3), batchHeader(0, 5)}, s.sends("cd e"))
	s.ack(3, 5)
	s.reports("ab@1 cd@3 e@5")
}

func TestOnlyTheNamedInvalidRecordsFail(t *testing.T) {
	s := newWarmScript(t, bigBatches, retries(0))
	s.append("abcd")
	s.sends("abcd")
	s.respond(kafkamodel.Response{Code: kafkamodel.InvalidRecord, InvalidRecords: []int{1, 3, 99}})
	s.reports("bd!")
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 1)}, s.sends("ac"))
}

func TestAMaybeWrittenBatchIsNotSplit(t *testing.T) {
	s := newWarmScript(t, bigBatches)
	s.append("ab")
	s.sends("ab")
	s.cut()
	s.sends("ab")
	s.refuse(kafkamodel.MessageTooLarge)
	s.reports("ab?")
}

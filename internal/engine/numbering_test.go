package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

// grant requires a request for a producer ID, and answers it.
func (s *script) grant(id int64) []engine.BatchHeader {
	s.t.Helper()
	require.True(s.t, s.wantsID, "a new producer ID is wanted")
	s.wantsID = false
	s.SetProducerID(engine.ProducerID{ID: id}, s.now)
	s.collect()
	return []engine.BatchHeader{{ProducerID: engine.ProducerID{ID: id}}}
}

func TestARefusedProducerGetsAnEpochThenAnIDThenNone(t *testing.T) {
	for _, code := range []kafkamodel.Code{
		kafkamodel.InvalidProducerEpoch, kafkamodel.InvalidProducerIDMapping, kafkamodel.UnknownProducerID, kafkamodel.ProducerFenced,
	} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			s := newWarmScript(t, retries(0))
			s.stream("a")
			s.refuse(code)
			assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.sends("a"))
			s.refuse(code)
			assert.Equal(t, s.grant(8), s.sends("a"))
			s.refuse(code)
			assert.Equal(t, []engine.BatchHeader{unnumbered}, s.sends("a"))
			s.ack(1)
			s.reports("a@1")
			assert.True(t, s.effects.Unnumbered)
			assert.False(t, s.Numbered())
		})
	}
}

func TestABrokerThatTakesOnlyIssuedEpochsKeepsItsSequences(t *testing.T) {
	s := newWarmScript(t, retries(0))
	for id := int64(8); id < 11; id++ {
		s.stream("ab")
		s.refuse(kafkamodel.UnknownServerError, outOfOrder)
		s.recover()
		s.sends("b")
		s.refuse(kafkamodel.InvalidProducerIDMapping)
		assert.Equal(t, s.grant(id), s.sends("b"))
		s.ack(0)
		s.reports("a? b@0")
	}
}

func TestAnIdempotentProducerFailsWhenEveryIDIsRefused(t *testing.T) {
	s := newScript(t, alwaysNumbered, retries(1))
	s.setProducerID()
	s.append("ab")
	for id := int64(8); id < 11; id++ {
		s.reports("")
		s.sends("a")
		s.refuse(outOfOrder)
		s.refusedPass("a", "")
		s.refresh()
		s.grant(id)
		s.recover()
	}
	s.reports("a! b!")
}

// Other partitions, on a nearer broker, have each ID replaced before this one hears of its refusal.
func TestARefusedIDCountsAlthoughItHasBeenReplacedMeanwhile(t *testing.T) {
	refuseLate := func(s *script, id int64) {
		s.sends("a")
		s.SetProducerID(engine.ProducerID{ID: id}, s.now)
		s.refuse(kafkamodel.InvalidProducerIDMapping)
		s.recover()
	}
	t.Run("idempotent", func(t *testing.T) {
		s := newScript(t, alwaysNumbered, retries(1))
		s.setProducerID()
		s.append("a")
		for id := int64(8); id < 11; id++ {
			refuseLate(s, id)
		}
		s.reports("a!")
	})
	t.Run("not idempotent", func(t *testing.T) {
		s := newScript(t)
		s.setProducerID()
		s.append("a")
		refuseLate(s, 8)
		refuseLate(s, 9)
		assert.Equal(t, []engine.BatchHeader{unnumbered}, s.sends("a"))
	})
}

func TestAReplacedClusterCostsNoRetry(t *testing.T) {
	s := newScript(t, retries(1))
	s.setProducerID()
	s.stream("a")
	s.refuse(notWritten)
	s.ClusterReplaced(s.now)
	s.collect()
	s.reports("")
}

func TestAPartitionThatRefusesSequencesGoesWithoutForAWhile(t *testing.T) {
	s := newScript(t, retries(0))
	s.setProducerID()
	s.stream("a")
	s.refuse(kafkamodel.UnsupportedForMessageFormat)
	assert.Equal(t, []engine.BatchHeader{unnumbered}, s.sends("a"))
	s.ack(0)
	s.reports("a@0")
	assert.True(t, s.effects.Unnumbered)
	assert.False(t, s.Numbered())

	s.wait(5 * time.Minute)
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.stream("b"))
	s.ack(1)
	assert.True(t, s.Numbered())
}

func TestAPolicyViolationAtTheStartFailsItsBatchAndEndsTheSequences(t *testing.T) {
	s := newScript(t)
	s.setProducerID()
	s.stream("a")
	s.refuse(kafkamodel.PolicyViolation)
	s.reports("a?")
	for _, letter := range []string{"b", "c"} {
		assert.Equal(t, []engine.BatchHeader{unnumbered}, s.stream(letter))
		s.ack(0)
		s.wait(time.Hour)
	}
}

func TestAMaybeWrittenBatchIsNeverResentWithoutItsSequence(t *testing.T) {
	s := newWarmScript(t)
	s.stream("a")
	s.cut()
	s.refusedPass("a", "")
	s.append("b")
	s.ClusterReplaced(s.now)
	s.ProducerIDFailed(errNoProducerID, s.now)
	s.refresh()
	s.reports("a?")
	assert.Equal(t, []engine.BatchHeader{unnumbered}, s.sends("b"))
}

func TestANetworkExceptionIsRetriedOnlyWithSequences(t *testing.T) {
	s := newWarmScript(t, func(o *engine.Options) { o.Sequencing = engine.SequenceNever })
	s.stream("a")
	s.refuse(kafkamodel.NetworkException)
	s.reports("a?")

	s = newWarmScript(t)
	s.stream("a")
	s.refuse(kafkamodel.NetworkException)
	s.recover()
	s.sends("a")
}

func TestSequencesAreNotBlamedForAnErrorThatComesWithoutThem(t *testing.T) {
	s := newScript(t, retries(0))
	s.setProducerID()
	s.stream("a")
	s.refuse(kafkamodel.UnsupportedForMessageFormat)
	s.sends("a")
	assert.False(t, s.effects.Unnumbered)
	s.refuse(kafkamodel.UnsupportedForMessageFormat)
	s.reports("a!")
	assert.True(t, s.Numbered())
	s.recover()
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.stream("b"))
}

func TestAPolicyViolationInMidStreamMayFollowAWrite(t *testing.T) {
	s := newWarmScript(t)
	s.stream("a")
	s.refuse(kafkamodel.PolicyViolation)
	s.reports("a?")
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.stream("b"))
}

// Many codes cost no retry, and so could make a loop between them.
func TestNoRunOfErrorsKeepsARecordForEver(t *testing.T) {
	const lastCode, stepLimit = 120, 200
	free := []kafkamodel.Code{
		outOfOrder, duplicate, kafkamodel.InvalidProducerEpoch, kafkamodel.UnsupportedForMessageFormat, kafkamodel.PolicyViolation,
		kafkamodel.MessageTooLarge, kafkamodel.InvalidRecord, kafkamodel.ConcurrentTransactions, notWritten,
	}
	var cycles [][]kafkamodel.Code
	for code := kafkamodel.Code(1); code <= lastCode; code++ {
		cycles = append(cycles, []kafkamodel.Code{code})
	}
	for _, a := range free {
		for _, b := range free {
			for _, c := range free {
				cycles = append(cycles, []kafkamodel.Code{a, b}, []kafkamodel.Code{a, b, c})
			}
		}
	}
	for _, sequencing := range []engine.Sequencing{engine.SequenceIfPossible, engine.SequenceAlways} {
		for _, cycle := range cycles {
			s := newWarmScript(t, bigBatches, func(o *engine.Options) { o.Sequencing = sequencing })
			s.append("ab")
			pending := func(letter string) bool { return !strings.Contains(strings.Join(s.results, ""), letter) }
			attempts, id := 0, int64(8)
			for n := 0; pending("a") || pending("b"); n++ {
				require.Less(t, n, stepLimit, "codes %v, sequencing %d: %v", cycle, sequencing, s.partition)
				if request := s.next(); request != nil {
					s.OnEncoded(request, s.now)
					s.requests = append(s.requests, request)
					s.refuse(cycle[attempts%len(cycle)])
					attempts++
				} else if s.wantsID {
					id++
					s.grant(id)
				} else {
					s.recover()
				}
			}
		}
	}
}

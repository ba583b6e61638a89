package engine_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

func TestNewBatchesGoOneAtATimeUntilOneIsAcknowledged(t *testing.T) {
	for name, event := range map[string]func(*script){
		"an error":           func(s *script) { s.stream("x"); s.refuse(forbidden) },
		"a lost connection":  (*script).cut,
		"an idle connection": func(s *script) { s.OnDisconnected(s.conn, true, s.now) },
		"a new leader epoch": func(s *script) { s.leader.Epoch++; s.refresh() },
		"a new topic ID":     func(s *script) { s.topicID[0]++; s.refresh() },
		"long idleness":      func(s *script) { s.wait(2 * time.Minute) },
	} {
		t.Run("after "+name, func(t *testing.T) {
			s := newWarmScript(t)
			event(s)
			s.append("abc")
			s.sends("a")
			s.ack(1)
			s.sends("b c")
		})
	}
}

func TestTheFirstBatchGoesAloneThroughItsRetries(t *testing.T) {
	s := newScript(t)
	s.setProducerID()
	s.append("abc")
	s.conn.SetFlow(fixedWindow(32))
	s.sends("a")
	s.refuse(notWritten)
	s.recover()
	s.sends("a")
	s.ack(0)
	s.sends("b c")
	s.ack(1)
	s.reports("a@0 b@1")
}

func TestAPassWaitsForTheDrainAndNewBatchesForItsSuccess(t *testing.T) {
	s := newWarmScript(t)
	first := s.stream("abc")
	s.refuse(notWritten, outOfOrder)
	s.append("d")
	s.recover()
	s.sends("")

	s.refuse(outOfOrder)
	s.recover()
	again := s.sends("a")
	s.ack(1)
	assert.Equal(t, first, append(again, s.sends("b c d")[:2]...))
	s.ack(2, 3)
	s.reports("a@1 b@2 c@3")
	assert.Equal(t, engine.Counters{Retries: 3}, s.Counters())
}

func TestNothingNewFollowsAPassThatWasOutOfOrder(t *testing.T) {
	s := newWarmScript(t)
	s.stream("abc")
	s.cut()
	s.append("de")
	s.sends("a")
	s.refuse(outOfOrder)
	s.sends("b c")
	s.ack(2)
	s.sends("")
	s.ack(3)
	s.sends("d")
}

func TestWhatFollowsABatchThatFailedForGoodGoesAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		code kafkamodel.Code
		want engine.BatchHeader
	}{
		"under its sequences if it is not written": {forbidden, batchHeader(0, 1)},
		"under the next epoch if it may be":        {kafkamodel.UnknownServerError, batchHeader(1, 0)},
	} {
		t.Run(name, func(t *testing.T) {
			for behind, codes := range map[string][]kafkamodel.Code{"": {c.code}, "bc": {c.code, outOfOrder, outOfOrder}} {
				s := newWarmScript(t)
				s.stream("a" + behind)
				s.refuse(codes...)
				s.append("bc"[len(behind):])
				assert.Equal(t, []engine.BatchHeader{c.want}, s.sends("b"))
				s.ack(1)
				s.sends("c")
			}
		})
	}
}

func TestTheWindowPacesAPassButDoesNotEndIt(t *testing.T) {
	s := newWarmScript(t, retries(10))
	s.stream("abcde")
	for range 5 {
		s.cut()
		s.conn.SetFlow(fixedWindow(2))
		s.sends("a")
	}
	s.refuse(outOfOrder)
	s.sends("b c")
	s.refuse(outOfOrder, outOfOrder)
	s.sends("d e")
}

func TestAPassStartsAgain(t *testing.T) {
	for name, event := range map[string]func(*script){
		"another error":            func(s *script) { s.sends("b c"); s.refuse(notWritten, outOfOrder); s.recover() },
		"a connection lost in use": func(s *script) { s.sends("b c"); s.refuse(outOfOrder); s.cut() },
		"a connection lost idle":   (*script).cut,
	} {
		t.Run("after "+name, func(t *testing.T) {
			s := newWarmScript(t)
			s.stream("abc")
			s.cut()
			s.sends("a")
			s.refuse(outOfOrder)
			event(s)
			assert.Equal(t, []engine.BatchHeader{batchHeader(0, 1)}, s.sends("a"))
		})
	}
}

// The offsets fit exactly, but another writer may have taken them.
func TestASuccessFailsTheUnsettledBatchesBeforeIt(t *testing.T) {
	s := newWarmScript(t)
	s.stream("abc")
	s.refuse(kafkamodel.NotLeaderOrFollower, notWritten)
	s.ack(3)
	s.reports("a? b! c@3")
	s.recover()
	s.sends("")
}

func TestABatchThatWaitedForReplicasIsAskedAboutAgain(t *testing.T) {
	for name, c := range map[string]struct {
		answer func(*script)
		want   string
	}{
		"and recognised": {func(s *script) { s.ack(1) }, "a@1 b@2"},
		"and refused":    {func(s *script) { s.refuse(outOfOrder) }, "a? b@2"},
		"and given up":   {func(s *script) { s.Abort(errAborted, s.now); s.collect() }, "a? b@2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newWarmScript(t)
			first := s.stream("ab")
			s.refuse(timedOut)
			s.ack(2)
			s.reports("")
			s.recover()
			assert.Equal(t, first[:1], s.sends("a"))
			c.answer(s)
			s.reports(c.want)
		})
	}
}

func TestWithoutReadingAPartitionKeepsToFiveBatches(t *testing.T) {
	s := newWarmScript(t)
	s.append("abcdefg")
	s.sends("a b c d e")
	s.ack(1)
	s.sends("f")
}

func TestUnderIdempotentAMaybeWrittenBatchGetsNoNewSequence(t *testing.T) {
	s := newWarmScript(t, func(o *engine.Options) { o.Sequencing = engine.SequenceAlways })
	s.stream("ab")
	s.cut()
	s.refusedPass("a", "b")
	s.refresh()
	s.reports("a? b?")
}

func TestABatchStaysMaybeWrittenUnderItsNewSequence(t *testing.T) {
	s := newWarmScript(t)
	s.stream("a")
	s.cut()
	s.refusedPass("a", "")
	s.refresh()
	s.sends("a")
	s.refuse(forbidden)
	s.reports("a?")
}

func TestATimestampBefore1970SharesNoBatchWithALaterOne(t *testing.T) {
	s := newWarmScript(t, bigBatches)
	s.append("ab")
	s.age = s.now.Sub(0) + time.Second
	s.append("cd")
	s.age = 0
	s.append("e")
	s.sends("ab cd e")
}

func TestTheEpochIsBumpedAfterARefusedPassAndAConfirmation(t *testing.T) {
	s := newWarmScript(t, retries(0))
	s.stream("bc")
	s.refuse(outOfOrder, outOfOrder)
	s.MarkAllStale()
	begunTooEarly := s.BeginRefresh(s.now)
	s.refusedPass("b", "c")
	s.endRefresh(begunTooEarly)
	s.sends("")

	s.refresh()
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.sends("b"))
	s.ack(1)
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 1)}, s.sends("c"))
	assert.Equal(t, int64(1), s.Counters().EpochBumps)
}

func TestAPassWithASuccessIsRepeated(t *testing.T) {
	s := newWarmScript(t)
	s.stream("ab")
	s.cut()
	s.sends("a")
	s.ack(1)
	s.sends("b")
	s.refuse(outOfOrder)
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 2)}, s.sends("b"))
}

func TestAnElectionVoidsARefusedPass(t *testing.T) {
	s := newWarmScript(t)
	s.stream("ab")
	s.cut()
	s.refusedPass("a", "b")
	s.leader.Epoch++
	s.refresh()
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 1)}, s.sends("a"))
}

func TestMaybeWrittenBatchesAreRenumberedAfterARefusedPass(t *testing.T) {
	s := newWarmScript(t)
	s.stream("abc")
	s.refuse(forbidden)
	s.cut()
	s.refusedPass("b", "c")
	s.refresh()
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.sends("b"))
	s.reports("a!")
}

func TestMaybeWrittenBatchesFailInsteadOnceOneWasAbandoned(t *testing.T) {
	s := newWarmScript(t)
	s.stream("abc")
	s.refuse(kafkamodel.UnknownServerError, timedOut, outOfOrder)
	s.recover()
	s.refusedPass("b", "c")
	s.refresh()
	s.reports("a? b?")
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.sends("c"))
}

// Without topic IDs an older leader epoch has to be believed, since the topic may be a new one.
func TestADeposedLeaderCannotDisproveWhatItsSuccessorWasSent(t *testing.T) {
	s := newWarmScript(t)
	s.topicID = [16]byte{}
	s.leader = engine.Leader{Broker: 1, Epoch: 1}
	s.refresh()
	s.stream("a")

	s.leader = engine.Leader{Broker: 0, Epoch: 0}
	s.cut()
	s.refusedPass("a", "")
	s.refresh()
	s.sends("")
	s.reports("a?")
}

// A broker can regain the lead, and take a batch, before metadata says so.
func TestADeposedLeaderCannotDisproveABatchOnceItsSuccessorIsKnown(t *testing.T) {
	s := newWarmScript(t)
	s.topicID = [16]byte{}
	s.refresh()
	s.stream("a")
	s.leader = engine.Leader{Broker: 0, Epoch: 2}
	s.refresh()

	s.leader = engine.Leader{Broker: 1, Epoch: 1}
	s.cut()
	s.refusedPass("a", "")
	s.refresh()
	s.sends("")
	s.reports("a?")
}

func TestAnUnknownProducerResequencesNoMaybeWrittenBatch(t *testing.T) {
	s := newWarmScript(t)
	s.stream("ab")
	s.refuse(timedOut, kafkamodel.UnknownProducerID)
	s.recover()
	s.reports("a?")
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.sends("b"))
}

func TestABatchEndsWhereSequencesWrap(t *testing.T) {
	s := newScript(t, bigBatches)
	s.partition.StartSequenceAt(engine.ProducerID{ID: 7}, math.MaxInt32-2)
	s.append("abcde")
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, math.MaxInt32-2)}, s.sends("ab"))
	s.ack(0)
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, math.MaxInt32)}, s.sends("c"))
	s.ack(2)
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 0)}, s.sends("de"))
}

func TestADuplicateSequenceIsNoSuccess(t *testing.T) {
	s := newWarmScript(t)
	s.stream("ab")
	s.cut()
	s.sends("a")
	s.refuse(duplicate)
	s.sends("b")
	s.ack(2)
	s.reports("a? b@2")

	s.stream("c")
	s.refuse(duplicate)
	s.reports("")
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.sends("c"), "it was not written, so the broker has spent its sequence on another")

	s.cut()
	s.sends("c")
	s.refuse(duplicate)
	s.refresh()
	s.reports("c?")
}

// A broker that compares plain numbers expects sequence 0 after the last, and so recognises no resend from before it.
func TestTheLastSequenceGoesAloneAndIsNotRenumbered(t *testing.T) {
	s := newScript(t)
	s.setProducerID()
	s.partition.StartSequenceAt(engine.ProducerID{ID: 7}, math.MaxInt32-2)
	s.stream("w")
	s.ack(0)
	s.conn.SetFlow(fixedWindow(32))
	s.append("abc")
	s.sends("a")
	s.ack(1)
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, math.MaxInt32)}, s.sends("b"))
	s.cut()
	s.refusedPass("b", "")
	s.refresh()
	s.reports("w@0 a@1 b?")
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.sends("c"))
}

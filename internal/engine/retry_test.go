package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine"
)

func TestTheQueueSharesTheBudgetOfItsOldestBatch(t *testing.T) {
	s := newWarmScript(t, retries(1))
	s.stream("ab")
	s.append("c")
	s.refuse(notWritten, outOfOrder)
	s.append("d")
	s.sends("")
	s.wait(backoff)
	s.sends("a")
	s.refuse(notWritten)
	s.reports("a! b! c!")

	// What came after the first failure has paid for the second.
	s.append("e")
	s.recover()
	s.sends("d")
	s.refuse(notWritten)
	s.reports("d!")
}

func TestABackoffRunsWhileThePartitionDrains(t *testing.T) {
	s := newWarmScript(t)
	s.stream("ab")
	s.refuse(notWritten)
	s.wait(backoff - ms)
	s.refuse(outOfOrder)
	s.sends("")
	s.wait(ms)
	s.sends("a")
}

func TestRepeatedRetriesLookTheLeaderUpUnlessIdempotent(t *testing.T) {
	for sequencing, atOnce := range map[engine.Sequencing]string{engine.SequenceIfPossible: "", engine.SequenceAlways: "a"} {
		s := newWarmScript(t, func(o *engine.Options) { o.Sequencing = sequencing })
		s.append("a")
		for range 2 {
			s.sends("a")
			s.refuse(notWritten)
			s.wait(backoff)
		}
		s.sends(atOnce)
	}
}

func TestAnOutageCutsTheQueueOnlyOnceForEachBudget(t *testing.T) {
	s := newWarmScript(t, retries(10), bigBatches, func(o *engine.Options) { o.Sequencing = engine.SequenceNever })
	s.append("a")
	for _, record := range "bcde" {
		s.sends("a")
		s.append(string(record))
		s.refuse(notWritten)
		s.recover()
	}
	s.sends("a")
	s.ack(1)
	s.sends("b")
	s.ack(2)
	s.sends("cde")
}

func TestEveryBatchOnALostConnectionPays(t *testing.T) {
	s := newWarmScript(t, retries(0))
	s.stream("ab")
	s.append("c")
	s.cut()
	s.reports("a? b?")
	s.sends("c")
}

func TestARequestThatNeverReachedTheSocketIsNotMaybeWritten(t *testing.T) {
	s := newWarmScript(t, retries(0))
	s.stream("a")
	s.OnLost(s.requests[0], errConnectionLost, false, s.now)
	s.collect()
	s.reports("a!")
}

func TestAFailureHasNoOffset(t *testing.T) {
	s := newWarmScript(t)
	s.append("a")
	s.Abort(errAborted, s.now)
	s.collect()
	require.Len(t, s.effects.Results, 1)
	assert.Equal(t, int64(-1), s.effects.Results[0].Offset)
	assert.Equal(t, int64(-1), s.effects.Results[0].AppendTime)
}

func (s *script) failDial() {
	s.OnUnreachable(s.conn, errDialFailed, s.now)
	s.collect()
	s.recover()
}

func TestTheWholeQueuePaysForAFailedDial(t *testing.T) {
	s := newWarmScript(t, retries(1))
	s.append("ab")
	s.failDial()
	s.append("c")
	s.reports("")
	s.failDial()
	s.reports("a! b!")
	s.sends("c")
}

func TestFailedDialsSpendTheBudgetNoFasterThanLookupsAllow(t *testing.T) {
	s := newWarmScript(t, retries(2))
	s.append("a")
	dials := 0
	for ; len(s.results) == 0; dials++ {
		s.OnUnreachable(s.conn, errDialFailed, s.now)
		s.collect()
		refresh := s.BeginRefresh(s.now)
		s.wait(backoff)
		s.endRefresh(refresh)
	}
	assert.InDelta(t, 1+2*4, dials, 2, "a retry lasts a backoff and three lookups")
}

// failLookups has each lookup find no leader, and returns how many records each has failed.
func (s *script) failLookups(lookups int) (failed []int) {
	s.leader = engine.Leader{Err: errUnknownTopic}
	for range lookups {
		s.results = nil
		s.recover()
		failed = append(failed, len(strings.ReplaceAll(strings.Join(s.results, ""), "!", "")))
	}
	return failed
}

func TestWithoutALeaderOneRecordFailsForEachLookup(t *testing.T) {
	s := newWarmScript(t, retries(0), bigBatches)
	s.append(strings.Repeat("a", 150))
	s.failLookups(1) // Nobody has waited for this one.
	assert.Equal(t, []int{1, 1, 1, 1}, s.failLookups(4))

	s.BeginClose()
	assert.Equal(t, []int{146}, s.failLookups(1))
}

func TestRecordsThatOutliveAnElectionHaveTheirRetries(t *testing.T) {
	s := newWarmScript(t, retries(1))
	s.append("abcd")
	assert.Equal(t, []int{0, 0, 1, 1}, s.failLookups(4))
	s.leader = engine.Leader{Broker: 1, Epoch: 1}
	s.recover()
	s.results = nil
	s.sends("c")
	s.refuse(notWritten)
	s.reports("")
}

func TestASuccessForgivesFailedDials(t *testing.T) {
	s := newWarmScript(t, retries(1))
	s.append("a")
	s.append("b")
	s.cut()
	s.failDial()
	s.sends("a")
	s.ack(1)
	s.sends("b")
	s.refuse(notWritten)
	s.reports("a@1")
}

// refuseUntilEmpty refuses whatever is sent, and returns the number of requests that it took.
func (s *script) refuseUntilEmpty() (requests int) {
	for request := s.next(); request != nil; request = s.next() {
		requests++
		s.OnEncoded(request, s.now)
		s.requests = append(s.requests, request)
		s.refuse(notWritten)
		s.recover()
	}
	return requests
}

func TestAQueueWithoutProgressSpendsOneBudget(t *testing.T) {
	s := newScript(t, retries(3))
	s.setProducerID()
	s.append("abcde")
	assert.Equal(t, 4, s.refuseUntilEmpty())
	s.reports("a! b! c! d! e!")
}

func TestWithoutRetriesEachBatchHasItsAttempt(t *testing.T) {
	s := newScript(t, retries(0))
	s.setProducerID()
	s.append("abcde")
	assert.Equal(t, 5, s.refuseUntilEmpty())
}

func TestClosingTakesOneRetryBudget(t *testing.T) {
	s := newScript(t, retries(3))
	s.setProducerID()
	s.stream("a")
	s.refuse(notWritten)
	s.recover()
	s.append("bcde")
	s.BeginClose()
	assert.LessOrEqual(t, s.refuseUntilEmpty(), 4+1)
	s.reports("a! b! c! d! e!")
}

func TestAnEarlierOutageDoesNotSpendTheBudgetForClosing(t *testing.T) {
	s := newWarmScript(t, retries(3))
	s.append("a")
	s.refuseUntilEmpty()
	s.reports("a!")

	s.wait(time.Hour)
	s.append("b")
	s.BeginClose()
	assert.Equal(t, 4, s.refuseUntilEmpty())
}

func TestDeliveryTimeoutTellsSentFromUnsent(t *testing.T) {
	s := newWarmScript(t, func(o *engine.Options) { o.DeliveryTimeout = time.Second })
	s.stream("a")
	s.append("b")
	s.wait(time.Second - ms)
	s.reports("")
	s.wait(ms)
	s.reports("a? b!")

	s.ack(1)
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 2)}, s.stream("c"), "the sequence of a is not used again")
	s.reports("")
}

// waitingBehindOne has "a" in flight since 0 ms, and behind it "b", "cd" and "e" from 200, 400 and 600 ms.
func waitingBehindOne(t *testing.T) *script {
	t.Helper()
	s := newWarmScript(t, bigBatches, func(o *engine.Options) { o.DeliveryTimeout = time.Second })
	s.conn.SetFlow(fixedWindow(1))
	s.stream("a")
	for _, letters := range []string{"b", "cd", "e"} {
		s.wait(200 * ms)
		s.append(letters)
	}
	return s
}

func TestDeliveryTimeoutCutsNoBatchWhileAllIsInTime(t *testing.T) {
	s := waitingBehindOne(t)
	s.ack(1)
	s.sends("bcde")
}

func TestUnsentRecordsExpireByTheirOwnAge(t *testing.T) {
	s := waitingBehindOne(t)
	for _, want := range []string{"", "a?", "b!", "cd!", "e!"} {
		s.wait(200*ms - 1)
		s.reports("")
		s.wait(1)
		s.reports(want)
	}
}

func TestAfterAnExpiryNoRecordIsSentWithMuchOlderOnes(t *testing.T) {
	s := waitingBehindOne(t)
	s.wait(400 * ms)
	s.ack(1)
	s.conn.SetFlow(fixedWindow(32))
	s.sends("b cd e")
}

func TestAbortWaitsForTheWriter(t *testing.T) {
	s := newWarmScript(t)
	s.append("ab")
	request := s.next()
	s.Abort(errAborted, s.now)
	s.collect()
	s.reports("")

	s.OnEncoded(request, s.now)
	s.append("c")
	s.reports("a? b! c!")
}

func TestAFullPartitionRefusesRecordsUntilItHasRoom(t *testing.T) {
	s := newWarmScript(t, func(o *engine.Options) { o.MaxPartitionBytes = 2 * recordSize })
	s.append("abc")
	s.reports("c!")
	s.sends("a b")
	s.ack(1)
	s.stream("d")
}

func TestASlowBrokerDoesNotWearOutTheDeepEndOfTheWindow(t *testing.T) {
	s := newWarmScript(t, retries(1))
	s.stream("abcd")
	s.cut()
	for i, pass := range [][2]string{{"a", "b c d"}, {"b", "c d"}, {"c", "d"}} {
		s.sends(pass[0])
		s.ack(int64(i + 1))
		s.sends(pass[1])
		s.cut()
	}
	s.reports("a@1 b@2 c@3")
}

func TestABackoffWaitsToBeGivenItsLength(t *testing.T) {
	s := newWarmScript(t, func(o *engine.Options) { o.Backoff = nil })
	s.stream("a")
	s.refuse(notWritten)
	require.Len(t, s.effects.Backoffs, 1)
	asked := s.effects.Backoffs[0]
	assert.Equal(t, 1, asked.Retry)

	s.wait(time.Hour)
	s.SetBackoff(asked, backoff, s.now)
	s.collect()
	s.sends("")
	s.wait(backoff)
	s.sends("a")
}

func TestNothingLeavesAfterAbortWhileAWriterHoldsTheOldestBatch(t *testing.T) {
	s := newWarmScript(t, func(o *engine.Options) { o.Relaxed, o.Sequencing = true, engine.SequenceNever })
	s.append("abc")
	held, _ := s.Next(s.conn, s.now)
	s.Abort(errAborted, s.now)
	next, _ := s.Next(s.conn, s.now)
	assert.Nil(t, next)
	s.OnEncoded(held, s.now)
	s.collect()
	s.reports("a? b! c!")
}

package engine_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

func reading(o *engine.Options) { o.NoReadBack = nil }

func leaderAcks(o *engine.Options) { o.AllReplicas = false }

// answerRead requires that a read is all that can happen now, and ends it.
func (s *script) answerRead(response engine.ReadResponse) engine.Read {
	s.t.Helper()
	s.sends("")
	require.Len(s.t, s.reads, 1)
	read := s.reads[0]
	s.reads = nil
	s.wait(read.Wait)
	require.Len(s.t, read.Partitions, 1)
	read.Partitions[0].Response = response
	s.OnRead(read, s.now)
	s.collect()
	return read
}

// logOf shows batches of one record, each at the offset that equals its sequence, in a log that ends at end.
func logOf(end int64, sequences ...int32) engine.ReadResponse {
	response := engine.ReadResponse{Next: end, HighWatermark: end, LogEnd: end, Durable: true, Bytes: len(sequences)}
	for _, sequence := range sequences {
		found := engine.Logged{BatchHeader: batchHeader(0, sequence), Records: 1}
		found.Offset, found.AppendTime = int64(sequence), -1
		response.Batches = append(response.Batches, found)
	}
	return response
}

func unreplicated(from, end int64) engine.ReadResponse {
	return engine.ReadResponse{Next: from, HighWatermark: from, LogEnd: end, Durable: true}
}

func (s *script) readBack() engine.ReadBackState { return s.ReadBacks()[0].State }

func TestTheLogIsProbedOnlyOnceFiveBatchesHoldAnotherBack(t *testing.T) {
	s := newWarmScript(t, reading)
	s.stream("abcde")
	assert.Empty(t, s.reads)
	assert.Equal(t, engine.ReadBackUntried, s.readBack())

	s.append("fg")
	assert.True(t, s.answerRead(logOf(1, 0)).Probe)
	s.sends("f g")
	assert.Equal(t, engine.ReadBackAvailable, s.readBack())
}

func TestAProbeThatFindsNoHeaderOfOursLeavesFiveBatches(t *testing.T) {
	for name, c := range map[string]struct {
		response engine.ReadResponse
		pause    time.Duration
	}{
		"no READ":        {engine.ReadResponse{Failure: engine.ReadRefused, Err: errNoRead}, 5 * time.Minute},
		"no response":    {engine.ReadResponse{Failure: engine.ReadUnanswered, Err: errConnectionLost}, time.Second},
		"another header": {logOf(1), time.Second},
		"not replicated": {unreplicated(0, 1), time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			s := newWarmScript(t, reading)
			s.append("abcdef")
			s.sends("a b c d e")
			s.answerRead(c.response)
			s.wait(c.pause - ms)
			s.append("g")
			s.sends("")
			assert.Empty(t, s.reads)
			assert.Equal(t, engine.ReadBackUnavailable, s.readBack())

			s.wait(ms)
			s.append("h")
			s.answerRead(logOf(1, 0))
			s.sends("f g h")
		})
	}
}

func TestWhatTheLogShowsIsNotResent(t *testing.T) {
	s := newWarmScript(t, reading)
	s.stream("abc")
	s.cut()
	assert.Equal(t, int64(1), s.answerRead(logOf(3, 1, 2)).Partitions[0].Offset)
	s.reports("a@1 b@2")
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 3)}, s.sends("c"))
}

func TestOnlyTheVeryHeaderCounts(t *testing.T) {
	for name, alter := range map[string]func(*engine.Logged){
		"epoch":    func(l *engine.Logged) { l.Epoch++ },
		"sequence": func(l *engine.Logged) { l.Sequence++ },
		"records":  func(l *engine.Logged) { l.Records++ },
	} {
		t.Run(name, func(t *testing.T) {
			s := newWarmScript(t, reading)
			s.stream("a")
			s.cut()
			log := logOf(2, 1)
			alter(&log.Batches[0])
			s.answerRead(log)
			s.reports("")
			s.sends("a")
		})
	}
}

func TestASearchWaitsForWhatIsNotReplicatedYet(t *testing.T) {
	s := newWarmScript(t, reading)
	s.stream("a")
	s.cut()
	assert.Zero(t, s.answerRead(unreplicated(1, 2)).Wait)
	assert.Positive(t, s.answerRead(unreplicated(1, 0)).Wait)
	s.answerRead(logOf(2, 1))
	s.reports("a@1")
}

// A request that waits for replicas holds up those behind it, also on a connection that we have closed.
func TestASearchGoesOnWhileBatchesLandFromTheOldConnection(t *testing.T) {
	s := newWarmScript(t, reading)
	s.stream("abcd")
	s.cut()
	s.answerRead(unreplicated(1, 2))
	s.answerRead(logOf(2, 1))
	assert.True(t, s.answerRead(logOf(3, 2)).Partitions[0].First, "the end of the log is asked for again")
	s.answerRead(logOf(4, 3))
	s.answerRead(logOf(4))
	s.reports("a@1 b@2 c@3")
	s.sends("d")
}

func TestUnderLeaderAcksAResendDoesNotWaitForReplicas(t *testing.T) {
	s := newWarmScript(t, reading, leaderAcks)
	s.stream("a")
	s.cut()
	s.answerRead(unreplicated(1, 2))
	s.answerRead(unreplicated(1, 0))
	s.sends("a")
}

func TestASuccessWaitsWhileTheLogIsSearchedForTheBatchesBeforeIt(t *testing.T) {
	s := newWarmScript(t, reading)
	s.stream("abc")
	s.refuse(kafkamodel.NotLeaderOrFollower, kafkamodel.NotLeaderOrFollower)
	s.ack(3)
	s.reports("")
	s.recover()
	s.answerRead(logOf(4, 2, 3))
	s.reports("a? b@2 c@3")
}

// Before Kafka 3.7, a batch can be read that only the leader has.
func TestWhatMayBeOnTooFewReplicasSucceedsOnlyBeforeAnAcknowledgedBatch(t *testing.T) {
	s := newWarmScript(t, reading)
	s.stream("abc")
	s.cut()
	log := logOf(4, 1, 2, 3)
	log.Durable = false
	s.answerRead(log)
	s.sends("c")
	s.ack(3)
	s.reports("")
	s.answerRead(log)
	s.reports("a@1 b@2 c@3")
}

func TestAFailedReadCostsARetryButNeverTheLast(t *testing.T) {
	s := newWarmScript(t, reading, retries(3))
	s.stream("a")
	s.cut()
	for range 2 {
		s.answerRead(engine.ReadResponse{Failure: engine.ReadFailed, Err: sarama.ErrNotLeaderForPartition})
		s.recover()
	}
	s.answerRead(engine.ReadResponse{Failure: engine.ReadFailed, Err: sarama.ErrNotLeaderForPartition})
	s.sends("a")
	s.refuse(notWritten)
	s.reports("a?")
}

func TestASearchEndsAtItsBounds(t *testing.T) {
	for name, response := range map[string]engine.ReadResponse{
		"READ withdrawn":  {Failure: engine.ReadRefused, Err: errNoRead},
		"a deleted range": {Failure: engine.ReadInconclusive},
		"too many bytes":  {Next: 1000, HighWatermark: 2000, Bytes: 64 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			s := newWarmScript(t, reading)
			s.stream("a")
			s.cut()
			s.answerRead(response)
			s.sends("a")
		})
	}
}

func TestALongSearchGoesOnOnlyIfTheBrokerHasForgottenTheProducer(t *testing.T) {
	others := func(next int64) engine.ReadResponse {
		return engine.ReadResponse{Next: next, HighWatermark: 2000, Durable: true, Bytes: 1 << 20}
	}
	begin := func(t *testing.T) *script {
		s := newWarmScript(t, reading)
		s.stream("a")
		s.cut()
		assert.False(t, s.answerRead(others(100)).Partitions[0].IfForgotten)
		return s
	}
	t.Run("remembered", func(t *testing.T) {
		s := begin(t)
		assert.True(t, s.answerRead(engine.ReadResponse{Failure: engine.ReadInconclusive}).Partitions[0].IfForgotten)
		s.sends("a")
	})
	t.Run("unanswered", func(t *testing.T) {
		s := begin(t)
		s.answerRead(engine.ReadResponse{Failure: engine.ReadFailed, Err: errConnectionLost})
		s.recover()
		assert.False(t, s.answerRead(logOf(2000, 1)).Partitions[0].IfForgotten, "it may hang up on that every time")
		s.reports("a@1")
	})
	t.Run("forgotten", func(t *testing.T) {
		s := begin(t)
		s.answerRead(others(200))
		assert.False(t, s.answerRead(logOf(2000, 1)).Partitions[0].IfForgotten, "it is asked once")
		s.reports("a@1")
	})
}

// A broker that recognises a resend gives the stored batch's latest timestamp, which may equal ours by chance.
func TestARecognisedResendHasTheBrokersTimestampOnlyIfTheTopicHasThose(t *testing.T) {
	for name, c := range map[string]struct{ first, want int64 }{"CreateTime": {-1, -1}, "LogAppendTime": {5, 1000}} {
		t.Run(name, func(t *testing.T) {
			s := newWarmScript(t)
			for _, appendTime := range []int64{c.first, 1000} {
				s.age = s.now.Sub(0) - time.Second
				if s.stream("a"); appendTime == 1000 {
					s.cut()
					s.sends("a")
				}
				s.OnResponse(s.requests[0], []engine.PartitionResponse{{Offset: 1, AppendTime: appendTime}}, 0, s.now)
				s.requests = nil
				s.collect()
			}
			assert.Equal(t, c.want, s.effects.Results[0].AppendTime)
		})
	}
}

func TestARefreshSparesASearchItsQuestion(t *testing.T) {
	s := newWarmScript(t, reading)
	s.stream("a")
	s.noRead = errNoRead
	s.cut()
	s.sends("a")
	assert.Empty(t, s.reads)

	s.noRead, s.mayRead = nil, true
	s.refresh()
	s.cut()
	assert.False(t, s.answerRead(logOf(2, 1)).Partitions[0].Authorize)
	s.reports("a@1")
}

// overtake has a success wait for the two batches before it.
func (s *script) overtake() {
	s.stream("abc")
	s.refuse(kafkamodel.NotLeaderOrFollower, kafkamodel.NotLeaderOrFollower)
	s.ack(3)
	s.recover()
}

func TestASearchForOvertakenBatchesGoesFurtherAndCostsNoRetries(t *testing.T) {
	s := newWarmScript(t, reading, retries(1))
	s.overtake()
	for range 3 {
		s.answerRead(engine.ReadResponse{Failure: engine.ReadInconclusive, Err: sarama.ErrUnknown})
		s.answerRead(engine.ReadResponse{Next: 1, HighWatermark: 4, Bytes: 8 << 20, Durable: true})
	}
	s.answerRead(logOf(4, 1, 2))
	s.reports("a@1 b@2 c@3")
}

func TestUnderLeaderAcksAStuckWatermarkIsWaitedForOnceAndEndsTheDeepWindow(t *testing.T) {
	s := newWarmScript(t, reading, leaderAcks)
	s.overtake()
	began := s.now
	for len(s.results) == 0 {
		s.answerRead(unreplicated(1, 4))
	}
	s.reports("a? b? c@3")
	assert.Equal(t, time.Second+100*ms, s.now.Sub(began))
	assert.Equal(t, engine.ReadBackUnavailable, s.readBack())
}

func TestAnAcknowledgementFromALongerLogShowsNothingDurable(t *testing.T) {
	s := newWarmScript(t, reading)
	s.stream("ab")
	s.ack(1000, 2)
	s.stream("c")
	s.refuse(kafkamodel.NotEnoughReplicasAfterAppend)
	s.recover()
	log := logOf(4, 3)
	log.Durable = false
	s.answerRead(log)
	s.reports("a@1000 b@2")
}

func TestNothingIsResentFromBeforeABatchThatWasSeen(t *testing.T) {
	s := newWarmScript(t, reading)
	s.stream("abc")
	s.cut()
	log := logOf(4, 2, 3)
	log.Durable = false
	s.answerRead(log)
	s.sends("c")
}

func TestOnlyASecondHangUpIsBlamedOnTheFetch(t *testing.T) {
	s := newWarmScript(t, reading, retries(1))
	s.stream("a")
	s.cut()
	for range 2 {
		s.answerRead(engine.ReadResponse{Failure: engine.ReadUnanswered, Err: errConnectionLost})
	}
	s.sends("a")
}

func TestASearchAsksForReadAfterALossThatCostsNoRetry(t *testing.T) {
	s := newBusyScript(t, reading)
	s.stream("a")
	s.expireBesideTraffic()
	assert.True(t, s.answerRead(logOf(1)).Partitions[0].Authorize)
}

// Other writers have added 2 MiB to each partition since our last success, and one request is lost.
// The broker fills a Fetch in the order of its partitions, as Kafka does, over 70 ms and 1.6 MB/s.
func TestASearchOfManySharedPartitionsReadsNoMoreThanThatOfOne(t *testing.T) {
	const foreign, timeout = 2 << 20, 30 * time.Second // Each foreign offset stands for a byte.
	for _, count := range []int{1, 12, 100} {
		s := newScript(t, reading, bigBatches, func(o *engine.Options) { o.RequestTimeout = timeout })
		s.setProducerID()
		leaders := map[int32]engine.Leader{}
		for i := range count {
			leaders[int32(i)] = engine.Leader{}
		}
		refresh := func() {
			s.MarkAllStale()
			s.Refreshed(s.BeginRefresh(s.now), []engine.TopicMetadata{{ID: s.topicID, MayRead: true, Leaders: leaders}}, s.now)
			s.collect()
		}
		send := func(ack bool) {
			for r := s.next(); r != nil; r = s.next() {
				s.OnEncoded(r, s.now)
				if ack {
					s.OnResponse(r, make([]engine.PartitionResponse, len(r.Batches)), 0, s.now)
				} else {
					s.requests = append(s.requests, r)
				}
				s.collect()
			}
		}
		refresh()
		for _, ack := range []bool{true, false} {
			for i := range count {
				s.appendTo(s.Partition("a", int32(i)), "x")
			}
			send(ack)
		}
		s.results = nil
		for _, r := range s.requests {
			s.OnLost(r, errConnectionLost, true, s.now)
		}
		s.OnDisconnected(s.conn, false, s.now)
		s.collect()
		fetched := 0
		s.wait(backoff)
		refresh()
		for send(true); len(s.results) < count; send(true) {
			read := s.reads[0]
			s.reads = s.reads[1:]
			room := read.MaxBytes
			for i := range read.Partitions {
				p := &read.Partitions[i]
				if p.IfForgotten {
					p.Response.Failure = engine.ReadInconclusive
					continue
				}
				n := min(room, foreign+1-int(p.Offset))
				room -= n
				p.Response = engine.ReadResponse{Next: p.Offset + int64(n), Bytes: n, HighWatermark: foreign + 1, LogEnd: foreign + 1, Durable: true}
			}
			fetched += read.MaxBytes - room
			s.wait(70*ms + time.Duration(read.MaxBytes-room)*time.Second/1_600_000)
			s.OnRead(read, s.now)
			s.collect()
		}
		require.LessOrEqual(t, fetched, 1<<20, "%d partitions", count)
	}
}

package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

func TestAHintMovesADrainedPartitionWithoutBackoff(t *testing.T) {
	s := newWarmScript(t)
	s.stream("ab")
	moved := kafkamodel.Response{Code: kafkamodel.NotLeaderOrFollower, Hint: &kafkamodel.Hint{Leader: 1, LeaderEpoch: 1}}
	s.respond(moved)
	s.sends("")
	s.respond(moved)
	s.sends("a")
	assert.Equal(t, int32(1), s.conn.Broker)
}

func TestAnOlderLeaderEpochIsIgnoredUnlessTheTopicIsNew(t *testing.T) {
	s := newWarmScript(t)
	s.leader = engine.Leader{Broker: 1, Epoch: 5}
	s.refresh()
	s.leader = engine.Leader{Broker: 2, Epoch: 0}
	s.refresh()
	s.stream("a")
	assert.Equal(t, int32(1), s.conn.Broker)
	s.ack(1)

	s.topicID[0]++
	s.refresh()
	s.stream("b")
	assert.Equal(t, int32(2), s.conn.Broker)
}

func TestRecordsWithoutALeaderFailAfterTheirLookups(t *testing.T) {
	s := newWarmScript(t, retries(1), func(o *engine.Options) { o.LookupRetries = 2 })
	s.leader.Err = errNoLeader
	s.refresh()
	s.append("ab")
	for range 2 * 3 {
		s.reports("")
		s.recover()
	}
	s.reports("a!")
}

func TestAPermanentMetadataErrorFailsRecordsAtOnce(t *testing.T) {
	s := newWarmScript(t)
	s.appendTo(s.Partition("b", 0), "xy")
	s.Refreshed(s.BeginRefresh(s.now), []engine.TopicMetadata{{Missing: errUnknownTopic, Permanent: true}}, s.now)
	s.collect()
	s.reports("x! y!")
}

func TestThrottlingHoldsTheBrokersRequests(t *testing.T) {
	s := newWarmScript(t)
	s.stream("a")
	s.OnResponse(s.requests[0], []engine.PartitionResponse{{Offset: 1}}, time.Second, s.now)
	s.append("b")
	request, askAt := s.Next(s.conn, s.now)
	assert.Nil(t, request)
	assert.Equal(t, s.now.Add(time.Second), askAt)
}

func TestTheRecordAfterAFailureWaitsForTheNewLeader(t *testing.T) {
	for name, fail := range map[string]func(*script){
		"NOT_LEADER_OR_FOLLOWER": func(s *script) { s.refuse(kafkamodel.NotLeaderOrFollower) },
		"a lost connection":      func(s *script) { s.OnLost(s.requests[0], errConnectionLost, true, s.now); s.collect() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newWarmScript(t, retries(0))
			s.stream("a")
			fail(s)
			s.reports("a?")
			s.append("b")
			s.sends("")

			s.leader = engine.Leader{Broker: 1, Epoch: 1}
			s.endRefresh(s.BeginRefresh(s.now))
			s.sends("b")
			assert.Equal(t, int32(1), s.conn.Broker)
		})
	}
}

func TestWithoutRetriesMetadataThatLagsIsAskedForAgain(t *testing.T) {
	s := newWarmScript(t, retries(0))
	s.stream("a")
	s.refuse(kafkamodel.NotLeaderOrFollower)
	s.endRefresh(s.BeginRefresh(s.now))
	s.append("b")
	s.wait(backoff)
	s.sends("")

	s.leader = engine.Leader{Broker: 1, Epoch: 1}
	s.endRefresh(s.BeginRefresh(s.now))
	s.sends("b")
}

// The next record has one attempt, which must not be spent on a broker that has stopped leading.
func TestWithoutRetriesAnyErrorIsFollowedByALookup(t *testing.T) {
	for _, code := range []kafkamodel.Code{kafkamodel.UnknownServerError, forbidden, notWritten} {
		s := newWarmScript(t, retries(0))
		s.stream("a")
		s.refuse(code)
		s.append("b")
		s.wait(backoff)
		s.sends("")

		s.leader = engine.Leader{Broker: 1, Epoch: 1}
		s.refresh()
		s.sends("b")
		assert.EqualValues(t, 1, s.conn.Broker)
	}
}

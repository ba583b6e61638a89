package integration_test

import (
	"slices"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// withoutHints leaves Metadata as the only way to learn of a new leader.
func (f *fixture) withoutHints() {
	f.onResponses(func(fr *frame) {
		fr.editResponse(func(response *kmsg.ProduceResponse) {
			for _, topic := range response.Topics {
				for i := range topic.Partitions {
					topic.Partitions[i].CurrentLeader.Default()
				}
			}
		})
	})
}

func TestEveryRecordIsWrittenOnceWhileLeadersRoll(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		const partitions, rounds, perRound = 6, 6, 1000
		brokers := threeBrokers(t)
		f := newFixture(t, partitions).with(s)
		f.Conf.Producer.Flush.MaxMessages = 25
		f.start()

		for round := range int32(rounds) {
			leaving := f.leader(round % partitions)
			staying := slices.DeleteFunc(slices.Clone(brokers), func(b kafkatest.Broker) bool { return b == leaving })
			unanswered := f.holdResponses(toBroker(leaving.Addr))
			deliveries := f.spread(partitions, perRound)
			unanswered.await(1)
			for partition := range int32(partitions) {
				if f.leader(partition) == leaving {
					f.move(partition, staying[partition%2])
				}
			}
			f.link.Cut(leaving.Addr)
			unanswered.lift()
			f.succeed(deliveries...)
		}
		assert.Len(t, f.readLog(), rounds*perRound)
	})
}

func TestPartitionThatMovesUnderAHeldBatchNeedsNoFurtherInput(t *testing.T) {
	t.Parallel()
	for name, hold := range map[string]func(*wiretap, ...match) *fault{
		"request":  (*wiretap).holdRequests,
		"response": (*wiretap).holdResponses,
	} {
		parallelSetups(t, name, func(t *testing.T, s setup) {
			f := newFixture(t, 1).with(s)
			f.startWarm(1)
			held := hold(f.wiretap, first(1))
			deliveries := f.send(0, 1)
			held.await(1)

			_, to := f.moveOn(0)
			deliveries = append(deliveries, f.send(0, 1)...)
			held.lift()
			f.succeed(deliveries...)
			assert.NotEmpty(t, f.attempts(toBroker(to.Addr)))
		})
	}
}

func TestLeaderHintNeedsNeitherMetadataNorBackoff(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		const firstWithHints = 10
		f := newFixture(t, 1).with(s)
		if f.newestProduceVersion() < firstWithHints {
			t.Skip("needs leader hints, which came with Kafka 3.7")
		}
		f.Conf.Version, f.Conf.Producer.Retry.Backoff = sarama.MaxVersion, never
		f.startWithWindow(window)

		// A response that was held instead would hold up the records on its connection.
		useless := f.onOtherResponses(kmsg.Metadata, rewrite(t, func(response *kmsg.MetadataResponse) { response.Brokers = nil }))
		from, to := f.moveOn(0)
		f.succeed(f.sendBehindFullWindow(window)...)
		assert.Equal(t, []string{from.Addr, to.Addr}, distinct(f.attempts(), brokerOf))
		useless.await(1)
	})
}

func TestSilentLeaderIsLeftAfterOneTimeout(t *testing.T) {
	t.Parallel()
	loseLeader := func(f *fixture) (gone kafkatest.Broker, inFlight []*delivery) {
		f.Pipe.RequestTimeout = expiry
		f.startWithWindow(window)
		gone, _ = f.moveOn(0)
		f.link.Silence(gone.Addr)
		return gone, f.send(0, window)
	}
	parallelSetups(t, "with retries", func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		gone, inFlight := loseLeader(f)
		f.succeed(inFlight...)
		assert.LessOrEqual(t, f.connectionTo(gone).Timeouts, int64(2), "the window's, and perhaps a new handshake's")
	})
	parallel(t, "without retries", func(t *testing.T) {
		f := newFixture(t, 1)
		f.Conf.Producer.Retry.Max = 0
		_, inFlight := loseLeader(f)
		f.failMaybeWritten(nil, inFlight...)
		f.succeed(f.send(0, 1)...)
	})
}

// With acks=0, hanging up is a broker's only way to say that it no longer leads.
func TestHangUpLeadsToTheNewLeaderWithoutAcks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.withoutAcks()
	f.startWarm(1)
	f.Audit()

	from, to := f.moveOn(0)
	if shared.Kind() == kafkatest.Embedded {
		f.onRequests(cut, toBroker(from.Addr)) // It would stay on the line.
	}
	f.Allow.AllowForeign = true // These records are not tracked, since some are bound to be lost.
	f.Poll("a record for the new leader", func() bool {
		require.NoError(t, f.Producer.Produce(f.Ctx, f.Message(0), nil))
		return len(f.attempts(toBroker(to.Addr))) > 0
	})
	f.succeed(f.send(0, 10)...)
	f.Audit()
}

func TestMetadataDoesNotWaitForASilentBroker(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		f.Conf.Net.ReadTimeout = never
		source, others := f.startAndFindMetadataSource()
		f.move(0, others[0])
		f.succeed(f.send(0, 1)...)

		f.link.Silence(source)
		f.move(0, others[1])
		f.succeed(f.send(0, 1)...)
	})
}

// A broker that has lost its controller goes on answering with what it last knew.
func TestMetadataComesFromElsewhereWhenABrokerLagsForGood(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		source, _ := f.startAndFindMetadataSource()
		outdated := f.metadata()
		replay := rewrite(t, func(response *kmsg.MetadataResponse) { response.Topics = outdated })
		f.onOtherResponses(kmsg.Metadata, func(answer *faultnet.Answer) faultnet.Verdict {
			if answer.Request.Broker != source {
				return faultnet.Pass()
			}
			return replay(answer)
		})

		f.moveOn(0)
		f.succeed(f.send(0, 1)...)
	})
}

// startAndFindMetadataSource starts a producer that gets no leader hints, and
// returns the address of its only connection, which Metadata goes to, and the other two brokers.
func (f *fixture) startAndFindMetadataSource() (source string, others []kafkatest.Broker) {
	f.T.Helper()
	brokers := threeBrokers(f.T)
	f.withoutHints()
	f.start()
	f.succeed(f.send(0, 1)...)
	source = f.leader(0).Addr
	f.awaitWire("one connection to be left", func() bool { return f.link.Stats().Open == 1 })
	return source, slices.DeleteFunc(brokers, func(b kafkatest.Broker) bool { return b.Addr == source })
}

func (f *fixture) metadata() []kmsg.MetadataResponseTopic {
	f.T.Helper()
	response, err := describe(f.Topic).RequestWith(f.Ctx, f.otherClient())
	require.NoError(f.T, err)
	return response.Topics
}

func TestRefreshesAreMergedAndEndWithTheErrors(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		partitions := int32(100)
		if shared.Kind() != kafkatest.Embedded {
			partitions = 12 // Each move takes Kafka a while.
		}
		f := newFixture(t, partitions).with(s)
		f.withoutHints()
		f.startWarm(partitions)
		for partition := range partitions {
			f.moveOn(partition)
		}

		before := f.requestCount(kmsg.Metadata)
		f.succeed(f.spread(partitions, int(partitions))...)
		f.Poll("refreshes to stop", func() bool {
			refreshes := f.requestCount(kmsg.Metadata)
			for range 30 { // round trips, which together outlast the longest gap between refreshes
				f.succeed(f.send(0, 1)...)
			}
			return f.requestCount(kmsg.Metadata) == refreshes
		})
		// Each of three brokers may prompt two refreshes, and a new connection checks its cluster.
		assert.LessOrEqual(t, f.requestCount(kmsg.Metadata)-before, 20)
	})
}

func TestMetadataFromBeforeAMoveIsNotBelieved(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		f.withoutHints()
		f.startWarm(1)
		outdated := f.metadata()
		if outdated[0].TopicID == [16]byte{} {
			t.Skip("needs topic IDs, without which an older leader may be that of a recreated topic")
		}
		from, _ := f.moveOn(0)
		f.succeed(f.send(0, 1)...)
		f.forgetAttempts()

		replays := 4
		f.onOtherResponses(kmsg.Metadata, rewrite(t, func(response *kmsg.MetadataResponse) {
			if replays--; replays >= 0 {
				response.Topics = outdated
			}
		}))
		f.refuse(sarama.ErrLeaderNotAvailable, first(2))
		f.succeed(f.send(0, 1)...)
		assert.Empty(t, f.attempts(toBroker(from.Addr)))
	})
}

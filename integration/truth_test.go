package integration_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

var (
	soleReplica = kafkatest.Topic{Replication: 1}
	twoReplicas = kafkatest.Topic{Replication: 2}
)

// The scenarios share a cluster, and run in groups since each group changes all of it.
func TestResultsAreTrueWithAndWithoutRead(t *testing.T) {
	g := startGuarded(t)
	t.Run("producers expire", func(t *testing.T) {
		if !g.CanExpireProducers() {
			t.Skip("needs Kafka 3.5 or later")
		}
		require.NoError(t, g.SetProducerExpiry(t.Context(), time.Second))
		parallel(t, "behind refused batches", g.testExpiryBehindRefusedBatches)
		parallel(t, "under Gapless", g.testGaplessWhenForgotten)
		parallel(t, "after lost responses", g.testExpiryAfterLostResponses)
		parallel(t, "behind another writer's backlog", g.testExpiryBehindABacklog)
		parallel(t, "before the first read", g.testExpiryBeforeTheFirstRead)
		parallel(t, "and READ is withdrawn", g.testExpiryAndReadWithdrawn)
	})
	if g.CanExpireProducers() {
		require.NoError(t, g.SetProducerExpiry(t.Context(), kafkatest.DefaultProducerExpiry))
	}
	t.Run("producers last", func(t *testing.T) {
		parallel(t, "a lagging follower leads", g.testLaggingFollowerLeads) // the only one with followers
		parallel(t, "another writer's backlog is not read", g.testBacklogIsNotRead)
		parallel(t, "successes have the log's time", g.testLogAppendTime)
		parallel(t, "five batches without reading", g.testFiveBatchesWithoutReading)
		parallel(t, "a light load causes no Fetch", g.testLightLoadCausesNoFetch)
		parallel(t, "READ is withdrawn", g.testReadWithdrawn)
	})
	t.Run("a sole replica restarts", g.testSoleReplicaRestarts)
	t.Run("no request is denied", g.testNoRequestIsDenied)
}

// refusedBatches is how many of a window reach a broker while it does not lead.
const refusedBatches = 3

// detour is a window of partition 0 that the link holds while the leadership moves away and
// back. The first batches arrive in between, and the others after it.
type detour struct {
	userFixture
	home, away  kafkatest.Broker
	early, late *fault
	deliveries  []*delivery
}

// follower returns the other replica of a partition that has two.
func (f userFixture) follower(partition int32) kafkatest.Broker {
	f.T.Helper()
	states := f.metadata()[0].Partitions
	state := states[slices.IndexFunc(states, func(s kmsg.MetadataResponseTopicPartition) bool { return s.Partition == partition })]
	return f.Cluster.Node(state.Replicas[slices.IndexFunc(state.Replicas, func(id int32) bool { return id != state.Leader })]).Broker
}

// beginDetour returns once the first batches have been refused.
func (f userFixture) beginDetour() *detour {
	f.T.Helper()
	d := &detour{userFixture: f, home: f.leader(0), away: f.follower(0)}
	d.early, d.late = f.holdRequests(first(refusedBatches)), f.holdRequests(after(refusedBatches))
	d.deliveries = f.send(0, 2*deepWindow)
	f.awaitAttempts(f.depth())
	f.move(0, d.away)
	d.early.lift()
	f.awaitAttempts(refusedBatches, answeredWith(sarama.ErrNotLeaderForPartition))
	return d
}

// finish lets the rest of the window reach a broker that must have forgotten the producer.
func (d *detour) finish() {
	d.T.Helper()
	d.late.lift()
	failed := d.awaitResults(d.deliveries)
	d.writeManyAsAnother(1)
	require.Positive(d.T, d.verify().Gaps, "the broker took no batch behind the refused ones")
	assert.Equal(d.T, d.deliveries[:refusedBatches], failed, "only those in the gap fail")
}

// With as many foreign records as were refused, the offsets look as if none had been.
func (g guarded) testExpiryBehindRefusedBatches(t *testing.T) {
	for _, foreign := range []int{refusedBatches, 500} {
		parallel(t, fmt.Sprintf("foreign=%d", foreign), func(t *testing.T) {
			eachPrincipal(t, func(t *testing.T, p principal, s setup) {
				f := g.newFixture(t, p, twoReplicas).with(s)
				f.startDeep()
				d := f.beginDetour()
				f.writeManyAsAnother(foreign)
				f.move(0, d.home)
				f.awaitForgotten()
				d.finish()
			})
		})
	}
}

func (g guarded) testExpiryAfterLostResponses(t *testing.T) {
	eachPrincipal(t, func(t *testing.T, p principal, s setup) {
		f := g.newFixture(t, p, soleReplica).with(s)
		f.startDeep()
		deliveries := f.storeUnanswered(p.depth())
		f.awaitForgotten()
		f.link.Cut()

		f.succeed(append(deliveries, f.send(0, deepWindow)...)...)
		if duplicated := f.verify().Duplicated; p.reads {
			assert.Zero(t, duplicated)
		} else {
			assert.LessOrEqual(t, duplicated, brokersMemory)
		}
	})
}

func (g guarded) testExpiryBehindABacklog(t *testing.T) {
	eachSetup(t, func(t *testing.T, s setup) {
		f := g.newFixture(t, mayRead, soleReplica).with(s)
		deliveries := f.storeBehindABacklog()
		f.awaitForgotten()
		f.link.Cut()

		f.succeed(deliveries...)
		assert.Zero(t, f.verify().Duplicated)
	})
}

func (g guarded) testBacklogIsNotRead(t *testing.T) {
	eachSetup(t, func(t *testing.T, s setup) {
		f := g.newFixture(t, mayRead, soleReplica).with(s)
		deliveries := f.storeBehindABacklog()
		f.link.Cut()

		f.succeed(deliveries...)
		assert.Zero(t, f.verify().Duplicated)
		assert.LessOrEqual(t, f.requestCount(kmsg.Fetch), 2)
	})
}

// A load that never needed a deep window gains from READ as well, even if the fault that
// prompts its first read goes on to strike that.
func (g guarded) testExpiryBeforeTheFirstRead(t *testing.T) {
	for name, readIsCut := range map[string]bool{"which is answered": false, "which is cut": true} {
		parallelSetups(t, name, func(t *testing.T, s setup) {
			f := g.newFixture(t, mayRead, soleReplica).with(s)
			f.start()
			f.succeed(f.send(0, 1)...)
			deliveries := f.storeUnanswered(1)
			f.awaitForgotten()
			require.Zero(t, f.requestCount(kmsg.Fetch))
			f.onOtherResponses(kmsg.Fetch, func(*faultnet.Answer) faultnet.Verdict {
				if readIsCut && f.requestCount(kmsg.Fetch) == 1 {
					return faultnet.Cut()
				}
				return faultnet.Pass()
			})
			f.link.Cut()

			f.succeed(deliveries...)
			assert.Zero(t, f.verify().Duplicated)
		})
	}
}

func (g guarded) testExpiryAndReadWithdrawn(t *testing.T) {
	eachSetup(t, func(t *testing.T, s setup) {
		f := g.newFixture(t, demoted, twoReplicas).with(s)
		f.startDeep()
		require.NoError(t, g.Revoke(f.Ctx, f.permission(kmsg.ACLOperationRead)))
		d := f.beginDetour()
		f.writeManyAsAnother(refusedBatches)
		f.move(0, d.home)
		f.awaitForgotten()
		d.finish()
	})
}

// The follower lacks all that the producer wrote, so once it has led, no replica knows the producer.
func (g guarded) testLaggingFollowerLeads(t *testing.T) {
	for _, p := range []principal{mayRead, mayOnlyWrite} {
		t.Run(p.user, func(t *testing.T) {
			f := g.newFixture(t, p, kafkatest.Topic{Partitions: 2, Replication: 2})
			f.Conf.Producer.RequiredAcks = sarama.WaitForLocal
			f.start()
			f.awaitReadBack(1) // Nothing of partition 0 will be readable.
			catchUp, err := g.Lag(f.follower(0).ID)
			require.NoError(t, err)
			defer catchUp()
			f.openWindow()
			f.Ledger = audit.NewLedger() // Those records will be lost, as acks=1 allows.

			d := f.beginDetour()
			catchUp()
			f.writeManyAsAnother(500)
			f.move(0, d.home)
			d.finish()
		})
	}
}

func (g guarded) testLogAppendTime(t *testing.T) {
	eachPrincipal(t, func(t *testing.T, p principal, s setup) {
		f := g.newFixture(t, p, kafkatest.Topic{Replication: 1, Configs: map[string]string{"message.timestamp.type": "LogAppendTime"}}).with(s)
		f.startDeep()
		deliveries := f.storeUnanswered(p.depth())
		f.link.Cut()
		f.succeed(deliveries...)

		f.verify()
		batches, err := audit.ReadBatches(f.Ctx, g.Addrs(), f.Topic)
		require.NoError(t, err)
		for _, d := range deliveries {
			batch, err := audit.BatchAt(batches[0], d.msg.Offset)
			require.NoError(t, err)
			assert.Equal(t, batch.MaxMillis, d.msg.Timestamp.UnixMilli(), "the time of offset %d", d.msg.Offset)
		}
	})
}

func (g guarded) testFiveBatchesWithoutReading(t *testing.T) {
	for name, p := range map[string]principal{"write-only": mayOnlyWrite, "DisableReadBack": mayRead} {
		parallelSetups(t, name, func(t *testing.T, s setup) {
			f := g.newFixture(t, p, soleReplica).with(s)
			f.Pipe.DisableReadBack, f.reads = p.reads, false
			f.link.SetRoundTrip(70 * time.Millisecond)
			f.start()
			f.succeed(f.send(0, 5*deepWindow)...)
			f.openWindow()
			deliveries := append(f.storeUnanswered(brokersMemory), f.send(0, deepWindow)...)
			f.link.Cut()
			f.succeed(deliveries...)

			assert.Equal(t, brokersMemory, f.link.Stats().DeepestPipeline)
			assert.Zero(t, f.requestCount(kmsg.Fetch))
			assert.Zero(t, f.verify().Duplicated)
			assert.Equal(t, saramapipe.ReadBackUnavailable, f.readBack().ReadBack)
			assert.NotEmpty(t, f.readBack().Reason)
		})
	}
}

func (g guarded) testLightLoadCausesNoFetch(t *testing.T) {
	eachSetup(t, func(t *testing.T, s setup) {
		const partitions = 3
		f := g.newFixture(t, mayRead, kafkatest.Topic{Partitions: partitions, Replication: 1}).with(s)
		f.start()
		for range 30 {
			f.succeed(f.spread(partitions, partitions*brokersMemory)...)
		}
		assert.Zero(t, f.requestCount(kmsg.Fetch))
		assert.Equal(t, saramapipe.ReadBackUntried, f.readBack().ReadBack)
	})
}

// The broker recognises the last five batches of the window, and nothing can settle the others.
func (g guarded) testReadWithdrawn(t *testing.T) {
	eachSetup(t, func(t *testing.T, s setup) {
		f := g.newFixture(t, demoted, soleReplica).with(s)
		f.Allow.Limits = audit.AnyFailure
		f.startDeep()
		deliveries := f.storeUnanswered(pastMemory)
		require.NoError(t, g.Revoke(f.Ctx, f.permission(kmsg.ACLOperationRead)))
		f.link.Cut()
		f.failMaybeWritten(nil, deliveries[:pastMemory-brokersMemory]...)
		f.succeed(deliveries[pastMemory-brokersMemory:]...)
		assert.Equal(t, saramapipe.ReadBackUnavailable, f.readBack().ReadBack)

		fetches := f.requestCount(kmsg.Fetch)
		f.forgetAttempts()
		f.succeed(f.send(0, 3*deepWindow)...)
		assert.LessOrEqual(t, mostUnanswered(f.attempts()), brokersMemory)
		assert.Equal(t, fetches, f.requestCount(kmsg.Fetch))
	})
}

// mostUnanswered is the most attempts that awaited their responses at one time.
func mostUnanswered(attempts []attempt) (most int) {
	for i, latest := range attempts {
		unanswered := 0
		for _, a := range attempts[:i+1] {
			if !a.answered || a.answeredAt.After(latest.sentAt) {
				unanswered++
			}
		}
		most = max(most, unanswered)
	}
	return most
}

// A restarted broker recognises only a producer's latest batch. One restart serves all producers.
func (g guarded) testSoleReplicaRestarts(t *testing.T) {
	node := g.Nodes()[0]
	windows := map[userFixture][]*delivery{}
	for _, p := range []principal{mayRead, mayOnlyWrite} {
		for _, idempotent := range []bool{false, true} {
			f := g.newFixture(t, p, soleReplica).with(patient)
			f.Conf.Producer.Idempotent = idempotent
			f.move(0, node.Broker)
			f.startDeep()
			windows[f] = f.storeUnanswered(p.depth())
		}
	}
	require.NoError(t, node.Stop(t.Context()))
	require.NoError(t, node.Start(t.Context()))

	for f, deliveries := range windows {
		if !f.reads {
			f.Allow.Limits = audit.AnyFailure
			f.succeedOrFailMaybeWritten(deliveries[:brokersMemory-1]...)
			deliveries = deliveries[brokersMemory-1:]
		}
		f.succeed(deliveries...)
		f.succeed(f.send(0, deepWindow)...)
	}
}

// It comes last, and so speaks for every scenario.
func (g guarded) testNoRequestIsDenied(t *testing.T) {
	denials := func(p principal) []string {
		lines, err := g.Denials(p.user)
		require.NoError(t, err)
		return lines
	}
	assert.Empty(t, denials(mayRead))
	assert.Empty(t, denials(mayOnlyWrite))

	// A Fetch would have shown.
	f := g.newFixture(t, mayOnlyWrite, soleReplica)
	consumer, err := kgo.NewClient(kgo.SeedBrokers(g.LoginAddrs()...), kgo.ConsumeTopics(f.Topic),
		kgo.SASL(plain.Auth{User: mayOnlyWrite.user, Pass: kafkatest.Password}.AsMechanism()))
	require.NoError(t, err)
	defer consumer.Close()
	require.ErrorIs(t, consumer.PollFetches(f.Ctx).Err(), kerr.TopicAuthorizationFailed)
	assert.NotEmpty(t, denials(mayOnlyWrite))
}

package integration_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// A broker would take a record under the abandoned one's sequence for a resend.
func TestRecordAfterAnAbandonedOneGetsItsOwnOffset(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*fixture){
		"out of time":    func(f *fixture) { f.Pipe.DeliveryTimeout, f.Conf.Producer.Retry.Max = expiry, math.MaxInt },
		"out of retries": func(f *fixture) { f.Conf.Producer.Retry.Max = 1 },
	} {
		parallelSetups(t, name, func(t *testing.T, s setup) {
			f := newLightFixture(t, 1).with(s).with(writeOnly)
			limit(f)
			f.startWarm(1)

			timedOut := f.failAfterAppend(sarama.ErrRequestTimedOut)
			f.failMaybeWritten(sarama.ErrRequestTimedOut, f.send(0, 1)...)
			timedOut.lift()

			next := f.produce(f.Message(0))
			f.succeed(next)
			assert.EqualValues(t, 2, next.msg.Offset)
		})
	}
}

// A broker that does not know the producer accepts any sequence, so a second
// batch would overtake a refused first one.
func TestFirstBatchOfAPartitionGoesAloneUntilAcknowledged(t *testing.T) {
	t.Parallel()
	twoPartitions := kafkatest.Topic{Partitions: 2}
	for name, setUp := range map[string]func(*testing.T) *fixture{
		"empty": func(t *testing.T) *fixture { t.Helper(); return newFixture(t, 2) },
		"empty, on a broker that accepts any first sequence": func(t *testing.T) *fixture {
			t.Helper()
			return newFixtureOn(t, privateFake(t, 1, kfake.MaxVersions(kversion.V4_2_0())), twoPartitions)
		},
		"after another writer": func(t *testing.T) *fixture {
			t.Helper()
			f := newFixture(t, 2)
			f.writeAsAnotherTo(1)
			return f
		},
	} {
		parallelSetups(t, name, func(t *testing.T, s setup) {
			f := setUp(t).with(s)
			f.move(1, f.leader(0)) // Partition 0 opens the connection's window.
			f.startWithWindow(window)

			f.refuse(sarama.ErrNotLeaderForPartition, first(1))
			f.succeed(f.send(1, window)...)
			f.checkResentUnchanged()
			acknowledged := f.attempts(answeredWith(sarama.ErrNoError))[0]
			for _, a := range f.attempts() {
				assert.Equal(t, a.BaseSequence == 0, a.sentAt.Before(acknowledged.answeredAt), "sequence %d", a.BaseSequence)
			}
		})
	}
}

func TestMaybeWrittenBatchKeepsItsSequenceThroughAnotherPartitionsFailure(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		code   sarama.KError
		failed int
	}{
		"a retry":     {sarama.ErrNotEnoughReplicas, 0},
		"a new epoch": {sarama.ErrUnknown, 1},
	} {
		parallelSetups(t, name, func(t *testing.T, s setup) {
			if test.failed > 0 {
				harness.NeedsKafka(t) // The embedded broker keeps one epoch for all partitions.
			}
			f := newFixture(t, 2).with(s).with(writeOnly)
			f.place(threeBrokers(t)[:2]...)
			f.startWithWindow(window)
			f.succeed(f.send(1, 1)...)
			f.forgetAttempts()

			lost := f.onResponses(drop, toPartition(1), first(1))
			maybeWritten := f.send(1, 1)
			lost.await(1)
			original := f.attempts()[0]
			f.forgetAttempts()

			f.refuse(test.code, toPartition(0), first(1))
			refused := f.sendBehindFullWindow(0)
			f.failMaybeWritten(test.code, refused[:test.failed]...)
			f.succeed(refused[test.failed:]...)
			assert.NotEmpty(t, f.attempts(answeredWith(sarama.ErrOutOfOrderSequenceNumber)))

			f.link.Cut()
			f.succeed(maybeWritten...)
			assert.Equal(t, original.checksum, f.attempts(toPartition(1))[0].checksum)
			assert.EqualValues(t, test.failed, f.Producer.Stats().EpochBumps)
			f.succeed(f.spread(2, 10)...)
		})
	}
}

func TestIdlePartitionCarriesOnAfterAnothersNewEpoch(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 2).with(s)
		f.startWithWindow(window)
		f.succeed(f.send(1, 3)...)
		before := f.attempts()[0].producerEpoch()
		f.forgetAttempts()

		f.refuse(sarama.ErrUnknown, first(1))
		deliveries := f.sendBehindFullWindow(0)
		f.failMaybeWritten(sarama.ErrUnknown, deliveries[0])
		f.succeed(deliveries[1:]...)
		f.succeed(f.spread(2, 20)...)

		assert.Len(t, distinct(f.attempts(), attempt.producerEpoch), 2)
		for partition := range int32(2) {
			if renumbered := f.attempts(toPartition(partition), not(under(before))); len(renumbered) > 0 {
				assert.Zero(t, renumbered[0].BaseSequence, "partition %d", partition)
			}
		}
	})
}

func TestOrderSurvivesARetryWithoutIdempotence(t *testing.T) {
	t.Parallel()
	for name, inject := range map[string]func(*fixture){
		"refused": func(f *fixture) { f.refuse(sarama.ErrNotEnoughReplicas, nth(2)) },
		"cut":     func(f *fixture) { f.onResponses(cut, nth(2)) },
	} {
		for _, depth := range []int{1, window} {
			parallel(t, fmt.Sprintf("%s,depth=%d", name, depth), func(t *testing.T) {
				f := newLightFixture(t, 1)
				f.oneRecordPerRequest(depth)
				f.start()
				f.openWindow()

				inject(f)
				f.succeed(f.sendBehindFullWindow(20 - depth)...)
				f.checkResentUnchanged()
				assert.Equal(t, depth, f.link.Stats().DeepestPipeline)
			})
		}
		parallel(t, name+",no producer ID", func(t *testing.T) {
			f := newLightFixture(t, 1)
			f.Allow.AllowDuplicates = name == "cut"
			f.oneRecordPerRequest(window)
			f.refuseProducerIDs()
			f.Start(f.Cluster.Addrs()...)

			inject(f)
			f.succeed(f.send(0, 20)...)
			assert.Equal(t, []producerEpoch{{-1, -1}}, distinct(f.attempts(), attempt.producerEpoch))
			assert.Equal(t, 1, f.link.Stats().DeepestPipeline)
		})
	}
}

func TestExhaustedEpochIsFollowedByANewProducerID(t *testing.T) {
	t.Parallel()
	harness.Needs(t, harness.LastEpoch)
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		lastEpoch := f.onOtherResponses(kmsg.InitProducerID, rewrite(t, func(response *kmsg.InitProducerIDResponse) {
			response.ProducerEpoch = math.MaxInt16
		}))
		f.startWithWindow(window)
		lastEpoch.lift()

		f.refuse(sarama.ErrUnknown, first(1))
		deliveries := f.sendBehindFullWindow(window)
		f.failMaybeWritten(sarama.ErrUnknown, deliveries[0])
		f.succeed(deliveries[1:]...)

		epochs := distinct(f.attempts(), attempt.producerEpoch)
		require.Len(t, epochs, 2)
		assert.EqualValues(t, math.MaxInt16, epochs[0].epoch)
		assert.NotEqual(t, epochs[0].producerID, epochs[1].producerID)
		assert.Zero(t, epochs[1].epoch)
	})
}

func TestForgottenProducerBumpsItsEpoch(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]sarama.KError{
		"UNKNOWN_PRODUCER_ID":          sarama.ErrUnknownProducerID,
		"OUT_OF_ORDER_SEQUENCE_NUMBER": sarama.ErrOutOfOrderSequenceNumber,
	} {
		parallelSetups(t, name, func(t *testing.T, s setup) {
			f := newFixture(t, 1).with(s)
			f.start()
			f.succeed(f.send(0, 1)...)
			forgotten := f.attempts()[0].producerEpoch()
			f.AuditAndReset()
			var end kadm.Offsets
			end.AddOffset(f.Topic, 0, 1, -1)
			deleted, err := f.admin().DeleteRecords(f.Ctx, end)
			require.NoError(t, err)
			require.NoError(t, deleted.Error())

			f.refuse(code, under(forgotten))
			f.succeed(f.send(0, 1)...)
			assert.Zero(t, f.attempts(not(under(forgotten)))[0].BaseSequence)
			assert.EqualValues(t, 1, f.Producer.Stats().EpochBumps, "it may mean that the broker lost records, so it must show")
		})
	}
}

// rewrite edits the body of each response that it strikes.
func rewrite[R kmsg.Response](t *testing.T, edit func(R)) faultnet.AnswerHook {
	t.Helper()
	return func(answer *faultnet.Answer) faultnet.Verdict {
		body, err := answer.Decode()
		if !assert.NoError(t, err) {
			return faultnet.Pass()
		}
		edit(body.(R))
		return faultnet.Replace(answer.Encode(body))
	}
}

package integration_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// newLimitedFixture makes a topic with one setting, and a producer that sends only when it is flushed or a batch is full.
func newLimitedFixture(t *testing.T, s setup, config, value string) *fixture {
	t.Helper()
	f := newFixtureOn(t, shared, kafkatest.Topic{Configs: map[string]string{config: value}}).with(s)
	f.Conf.Producer.Flush.Frequency = never
	return f
}

// flushSized produces records of a size to partition 0, and waits for their results.
func (f *fixture) flushSized(count, size int) (deliveries []*delivery) {
	f.T.Helper()
	for range count {
		msg := f.Message(0)
		value := make(sarama.ByteEncoder, size)
		copy(value, msg.Value.(sarama.StringEncoder))
		msg.Value = value
		deliveries = append(deliveries, f.produce(msg))
	}
	require.NoError(f.T, f.Producer.Flush(f.Ctx))
	return deliveries
}

func TestTopicsSizeLimitIsLearned(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		const count = 10_000
		f := newLimitedFixture(t, s, "max.message.bytes", "100000")
		f.start()
		f.succeed(f.flushSized(count, 1000)...)

		sent := 0
		for _, a := range f.attempts() {
			sent += int(a.Count)
		}
		t.Logf("%d records were sent for %d", sent, count)
		assert.LessOrEqual(t, sent, count*12/10)
	})
}

func TestRecordsThatAreTooLargeFailInAFewRequests(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newLimitedFixture(t, s, "max.message.bytes", "1000")
		f.start()
		f.failUnwritten(sarama.ErrMessageSizeTooLarge, f.flushSized(500, 1500)...)
		assert.LessOrEqual(t, len(f.attempts()), 6, "the whole batch, a few records alone, and the rest together")
		f.succeed(f.flushSized(1, 100)...)
	})
}

// The sequences of a refused batch are used again, so the broker must have kept nothing of it.
func TestInvalidRecordCostsItsNeighboursOneMoreAttempt(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		harness.NeedsKafka(t)
		harness.Needs(t, harness.KeyCheck)
		f := newFixtureOn(t, shared, kafkatest.Topic{Configs: map[string]string{"cleanup.policy": "compact"}}).with(s)
		send := func(partition int32, count int) (deliveries []*delivery) {
			for range count {
				msg := f.Message(partition)
				msg.Key = msg.Value
				deliveries = append(deliveries, f.produce(msg))
			}
			return deliveries
		}
		f.oneRecordPerRequest(window)
		f.start()
		f.openWindowWith(send)

		held := f.holdResponses()
		invalid, neighbours := f.produce(f.Message(0)), send(0, window-1)
		f.awaitAttempts(window)
		held.lift()
		f.failUnwritten(sarama.ErrInvalidRecord, invalid)
		f.succeed(neighbours...)
		assert.Len(t, f.attempts(), window+len(neighbours))
		assert.Zero(t, f.Producer.Stats().EpochBumps)
	})
}

func TestQueueWithoutProgressSpendsOneRetryBudget(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1).with(defaults)
	f.Conf.Producer.Flush.MaxMessages = 1
	f.start()

	held, refusal := f.holdResponses(), f.refuse(sarama.ErrNotEnoughReplicas)
	deliveries := f.send(0, 100)
	held.await(1)
	held.lift()
	f.failUnwritten(sarama.ErrNotEnoughReplicas, deliveries...)
	assert.Len(t, f.attempts(), f.Conf.Producer.Retry.Max+1)

	refusal.lift()
	f.succeed(f.send(0, 1)...)
}

func TestLeaderMoveWithoutRetriesFailsOneSend(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1).with(defaults)
	f.Conf.Producer.Retry.Max = 0
	f.withoutHints()
	f.startWarm(1)

	f.moveOn(0)
	f.failMaybeWritten(sarama.ErrNotLeaderForPartition, f.send(0, 1)...)
	f.succeed(f.send(0, 1)...)
}

func TestRefusedProducerIDIsReplaced(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		f.start()
		f.succeed(f.send(0, 1)...)
		forgotten := f.attempts()[0].ProducerID

		f.refuse(sarama.ErrInvalidProducerIDMapping, func(a attempt) bool { return a.ProducerID == forgotten })
		f.succeed(f.send(0, 20)...)
		assert.True(t, f.Producer.Stats().Numbered)
	})
}

func TestUnnumberedProducerDeliversInOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2).with(defaults)
	f.Pipe.DisableSequencing = true
	f.start()
	f.succeed(f.spread(2, 200)...)
	assert.Empty(t, f.attempts(not(under(producerEpoch{-1, -1}))))
	assert.Zero(t, f.requestCount(kmsg.InitProducerID))
}

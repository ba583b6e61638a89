package integration_test

import (
	"errors"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// The audit at the end of each scenario finds any message in the log that has failed as not written.

func gapless(_ *sarama.Config, pipe *saramapipe.Config) { pipe.Ordering = saramapipe.Gapless }

// failBehind expects failures that name first, and returns how many may be written.
func (f *fixture) failBehind(first *delivery, deliveries ...*delivery) (unknown int) {
	f.T.Helper()
	for _, d := range deliveries {
		var stop *saramapipe.StoppedError
		require.ErrorAs(f.T, f.result(d), &stop)
		require.Same(f.T, first.msg, stop.First)
		if errors.Is(d.err, saramapipe.ErrOutcomeUnknown) {
			unknown++
		}
	}
	return unknown
}

func (f *fixture) resumeAndSucceed() {
	f.T.Helper()
	require.NoError(f.T, f.Producer.Resume(f.Ctx, f.Topic, 0))
	f.succeed(f.send(0, 2*window)...)
}

func (f *fixture) oversized() *sarama.ProducerMessage {
	msg := f.Message(0)
	value := make(sarama.ByteEncoder, 20_000)
	copy(value, msg.Value.(sarama.StringEncoder))
	msg.Value = value
	return msg
}

var limitedTopic = kafkatest.Topic{Partitions: 2, Configs: map[string]string{"max.message.bytes": "10000"}}

func TestGaplessEndsABatchAtARecordThatIsTooLarge(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]setup{
		"defaults": defaults, "patient": patient,
		"unnumbered": func(_ *sarama.Config, pipe *saramapipe.Config) { pipe.DisableSequencing = true },
	} {
		parallel(t, name, func(t *testing.T) {
			f := newFixtureOn(t, shared, limitedTopic).with(s).with(gapless)
			f.Conf.Producer.Flush.Frequency = never
			f.start()
			before, large, behind, elsewhere := f.send(0, 49), f.produce(f.oversized()), f.send(0, 50), f.send(1, 10)
			require.NoError(t, f.Producer.Flush(f.Ctx))
			f.succeed(append(before, elsewhere...)...)
			f.failUnwritten(sarama.ErrMessageSizeTooLarge, large)
			assert.Zero(t, f.failBehind(large, behind...))

			require.NoError(t, f.Producer.Resume(f.Ctx, f.Topic, 0))
			f.succeed(f.flushSized(51, 100)...)
		})
	}
}

func TestGaplessEndsABatchAtAnInvalidRecord(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	harness.Needs(t, harness.KeyCheck)
	f := newLimitedFixture(t, gapless, "cleanup.policy", "compact")
	f.start()
	var deliveries []*delivery
	for i := range 20 {
		msg := f.Message(0)
		if i != 10 && i != 15 {
			msg.Key = msg.Value
		}
		deliveries = append(deliveries, f.produce(msg))
	}
	require.NoError(t, f.Producer.Flush(f.Ctx))
	f.succeed(deliveries[:10]...)
	f.failUnwritten(sarama.ErrInvalidRecord, deliveries[10])
	assert.Zero(t, f.failBehind(deliveries[10], deliveries[11:]...))
}

func TestGaplessHasTheBrokerRefuseAFullWindowBehindAFailure(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixtureOn(t, shared, limitedTopic).with(s).with(gapless)
		f.startWithWindow(window)

		held := f.holdResponses()
		large, behind := f.produce(f.oversized()), f.send(0, 3*window)
		f.awaitAttempts(window)
		held.lift()
		f.failUnwritten(sarama.ErrMessageSizeTooLarge, large)
		assert.Zero(t, f.failBehind(large, behind...))
		assert.Len(t, f.attempts(answeredWith(sarama.ErrOutOfOrderSequenceNumber)), window-1)
		assert.Len(t, f.attempts(), window)
		f.resumeAndSucceed()
	})
}

// A broker that has never seen the producer would take the second batch in place of the first.
func TestGaplessSendsNothingBehindAFirstBatchThatFails(t *testing.T) {
	t.Parallel()
	f := newFixtureOn(t, shared, limitedTopic).with(gapless)
	f.oneRecordPerRequest(window)
	f.start()
	large, behind := f.produce(f.oversized()), f.send(0, window)
	f.failUnwritten(sarama.ErrMessageSizeTooLarge, large)
	assert.Zero(t, f.failBehind(large, behind...))
	assert.Len(t, f.attempts(), 1)
	f.resumeAndSucceed()
}

func TestGaplessStopsAtAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	f := newLightFixture(t, 1).with(gapless)
	f.Pipe.DeliveryTimeout = expiry
	f.startWithWindow(window)

	held := f.holdResponses()
	sent := f.send(0, 3*window)
	f.failMaybeWritten(saramapipe.ErrDeliveryTimeout, sent[0])
	assert.Equal(t, window-1, f.failBehind(sent[0], sent[1:]...))
	held.lift()
	f.resumeAndSucceed()
}

// This is where the log's prefix cannot hold, and only that of the successes does.
func (g guarded) testGaplessWhenForgotten(t *testing.T) {
	f := g.newFixture(t, mayOnlyWrite, twoReplicas).with(gapless)
	f.Allow.Limits = audit.AnyFailure
	f.startDeep()
	d := f.beginDetour()
	f.move(0, d.home)
	f.awaitForgotten()
	d.late.lift()
	f.failMaybeWritten(nil, d.deliveries[0])
	assert.Equal(t, f.depth()-1, f.failBehind(d.deliveries[0], d.deliveries[1:]...))
	assert.NotEmpty(t, f.attempts(answeredWith(sarama.ErrNoError)), "the broker took no batch behind the refused ones")
	f.resumeAndSucceed()
}

package integration_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

func TestFailureTellsUnknownFromNotWritten(t *testing.T) {
	t.Parallel()
	refused := func(code sarama.KError) func(*fixture) *fault {
		return func(f *fixture) *fault { return f.refuse(code) }
	}
	for name, test := range map[string]struct {
		inject                func(*fixture) *fault
		cause                 error
		maybeWritten, written bool
	}{
		"refused for now":  {inject: refused(sarama.ErrNotEnoughReplicas), cause: sarama.ErrNotEnoughReplicas},
		"refused for good": {inject: refused(sarama.ErrTopicAuthorizationFailed), cause: sarama.ErrTopicAuthorizationFailed},
		"failed after the append": {
			inject: func(f *fixture) *fault { return f.failAfterAppend(sarama.ErrNotEnoughReplicasAfterAppend) },
			cause:  sarama.ErrNotEnoughReplicasAfterAppend, maybeWritten: true, written: true,
		},
		"request lost":  {inject: func(f *fixture) *fault { return f.onRequests(cut) }, maybeWritten: true},
		"response lost": {inject: func(f *fixture) *fault { return f.onResponses(cut) }, maybeWritten: true, written: true},
		"response lost, and the resend refused": {
			inject: func(f *fixture) *fault {
				f.onResponses(cut, first(1))
				return f.refuse(sarama.ErrNotEnoughReplicas, after(1))
			},
			cause: sarama.ErrNotEnoughReplicas, maybeWritten: true, written: true,
		},
	} {
		parallelSetups(t, name, func(t *testing.T, s setup) {
			f := newLightFixture(t, 1).with(s).with(writeOnly)
			f.Conf.Producer.Retry.Max = defaultRetries
			f.startWarm(1)

			injected := test.inject(f)
			if test.maybeWritten {
				f.failMaybeWritten(test.cause, f.send(0, 1)...)
			} else {
				f.failUnwritten(test.cause, f.send(0, 1)...)
			}
			injected.lift()

			next := f.produce(f.Message(0))
			f.succeed(next)
			assert.Equal(t, test.written, next.msg.Offset == 2, "the next record is at %d", next.msg.Offset)
		})
	}
}

func TestDeliveryTimeoutEndsSentAndQueuedRecords(t *testing.T) {
	t.Parallel()
	for _, written := range []int{0, 2, window} {
		parallelSetups(t, fmt.Sprintf("written=%d", written), func(t *testing.T, s setup) {
			f := newLightFixture(t, 1).with(s)
			f.Pipe.DeliveryTimeout = expiry
			f.startWithWindow(window)

			sent, queued := f.loseWindow(written), f.send(0, window)
			f.failMaybeWritten(saramapipe.ErrDeliveryTimeout, sent...)
			f.failUnwritten(saramapipe.ErrDeliveryTimeout, queued...)

			f.link.Cut()
			f.succeed(f.send(0, 2*window)...)
		})
	}
}

func TestProducerOutlivesAnOutageThatFailsItsRecords(t *testing.T) {
	t.Parallel()
	for _, written := range []int{0, 2, window} {
		parallelSetups(t, fmt.Sprintf("written=%d", written), func(t *testing.T, s setup) {
			f := newFixture(t, 1).with(s)
			f.Conf.Producer.Retry.Max = defaultRetries
			f.startWithWindow(window)

			sent := f.loseWindow(written)
			heal := f.link.Refuse()
			f.link.Cut()
			f.failMaybeWritten(nil, sent...)
			f.failUnwritten(syscall.ECONNREFUSED, f.send(0, 10)...)

			heal()
			f.succeed(f.send(0, 10)...)
		})
	}
}

func TestRecordThatTheBrokerRefusesFailsAlone(t *testing.T) {
	t.Parallel()
	const batch, batches = 21, 4
	for name, test := range map[string]struct {
		config, value string
		spoil         func(*sarama.ProducerMessage)
		cause         sarama.KError
		kafkaOnly     bool
	}{
		"too large": {
			config: "max.message.bytes", value: "2000", cause: sarama.ErrMessageSizeTooLarge,
			spoil: func(msg *sarama.ProducerMessage) { msg.Value = make(sarama.ByteEncoder, 3000) },
		},
		"without a key on a compacted topic": {
			config: "cleanup.policy", value: "compact", cause: sarama.ErrInvalidRecord, kafkaOnly: true,
			spoil: func(msg *sarama.ProducerMessage) { msg.Key = nil },
		},
	} {
		for _, bad := range [][]int{{10}, {0, batch - 1, batch + 3, batch*batches - 1}} {
			parallelSetups(t, fmt.Sprint(name, bad), func(t *testing.T, s setup) {
				if test.kafkaOnly {
					harness.NeedsKafka(t)
					harness.Needs(t, harness.KeyCheck)
				}
				f := newFixtureOn(t, shared, kafkatest.Topic{Configs: map[string]string{test.config: test.value}}).with(s)
				f.Conf.Producer.Flush.Frequency, f.Conf.Producer.Flush.MaxMessages = never, batch
				f.start()
				keyed := func(spoiled bool) *delivery {
					msg := f.Message(0)
					if msg.Key = msg.Value; spoiled {
						test.spoil(msg)
					}
					return f.produce(msg)
				}
				for range 20 * batch { // to open the window
					keyed(false)
				}
				require.NoError(t, f.Producer.Flush(f.Ctx))
				f.forgetAttempts()

				var deliveries []*delivery
				for i := range batch * batches {
					deliveries = append(deliveries, keyed(slices.Contains(bad, i)))
				}
				require.NoError(t, f.Producer.Flush(f.Ctx))
				for i, d := range deliveries {
					if slices.Contains(bad, i) {
						f.failUnwritten(test.cause, d)
					} else {
						f.succeed(d)
					}
				}
				assert.EqualValues(t, batch, f.attempts()[0].Count)
				assert.Less(t, len(f.attempts()), 60*len(bad))
			})
		}
	}
}

func TestEverySizeNearTheLimitIsSentOrRefusedAtOnce(t *testing.T) {
	t.Parallel()
	const limit, recordFormat = 10_000, 2
	f := newLightFixture(t, 1)
	f.Conf.Producer.MaxMessageBytes = limit
	f.start()

	var fitting []*delivery
	overhead := f.tracked(1, 1)[0]
	f.Resolve(overhead, sarama.ErrMessageNotSubmitted)
	overhead.Value = nil
	for size := limit - 100; size <= limit+100; size++ {
		d := f.produce(f.sized(0, size-overhead.ByteSize(recordFormat)))
		if size <= limit {
			fitting = append(fitting, d)
		} else {
			require.ErrorContains(t, f.result(d), fmt.Sprintf("Producer.MaxMessageBytes: %d > %d", size, limit))
		}
	}
	f.succeed(fitting...)
	assert.Len(t, f.attempts(), len(fitting))
}

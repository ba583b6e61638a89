package mocks_test

import (
	"context"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func TestMain(m *testing.M) {
	metrics.NewMeter().Stop() // See NewBroker.
	os.Exit(m.Run())
}

// subject is the real producer or the mock. hold keeps results back.
type subject struct {
	saramapipe.CallbackProducer
	hold func() (release func())
}

// onBoth runs a test on the real producer, and on a mock that expects one message to succeed.
func onBoth(t *testing.T, config func() *sarama.Config, test func(*testing.T, subject)) {
	t.Helper()
	t.Run("real", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			broker, conf := newBroker(t), config()
			broker.Configure(conf)
			p, err := saramapipe.Config{}.NewProducer([]string{broker.Addr()}, conf)
			require.NoError(t, err)
			test(t, subject{p, func() func() {
				held := make(chan struct{})
				broker.Script(func(request kmsg.Request) (reply mocks.Reply) {
					if request.Key() == kmsg.Produce.Int16() {
						reply.Until = held
					}
					return reply
				})
				return func() { close(held) }
			}})
			require.NoError(t, p.Shutdown(t.Context()))
		})
	})
	t.Run("mock", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			p := mocks.NewProducer(t, config())
			p.SetPartitions(topic, 1)
			p.ExpectProduceAndSucceed()
			test(t, subject{p, p.Hold})
			require.NoError(t, p.Shutdown(t.Context()))
		})
	})
}

func TestAProducerRunsInABubble(t *testing.T) {
	onBoth(t, sarama.NewConfig, func(t *testing.T, p subject) {
		require.NoError(t, p.ProduceSync(t.Context(), message("a")))
	})
}

func TestTheOffsetComesWithTheResult(t *testing.T) {
	for acks, want := range map[sarama.RequiredAcks]int64{sarama.WaitForAll: 0, sarama.NoResponse: 99} {
		config := func() *sarama.Config {
			conf := sarama.NewConfig()
			conf.Producer.RequiredAcks = acks
			return conf
		}
		onBoth(t, config, func(t *testing.T, p subject) {
			release, msg := p.hold(), message("a")
			msg.Offset = 99
			require.NoError(t, p.TryProduce(msg, nil))
			synctest.Wait()
			require.EqualValues(t, 99, msg.Offset)
			release()
			require.NoError(t, p.Flush(t.Context()))
			require.Equal(t, want, msg.Offset)
		})
	}
}

func inASecond(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	t.Cleanup(cancel)
	return ctx
}

func TestAShutdownThatRunsOutOfTimeFailsWhatIsInFlight(t *testing.T) {
	onBoth(t, sarama.NewConfig, func(t *testing.T, p subject) {
		p.hold()
		var result error
		require.NoError(t, p.TryProduce(message("a"), func(_ *sarama.ProducerMessage, err error) { result = err }))
		require.Equal(t, context.DeadlineExceeded, p.Shutdown(inASecond(t)))
		require.NoError(t, p.Shutdown(inASecond(t)))
		require.ErrorIs(t, result, sarama.ErrShuttingDown)
		require.ErrorIs(t, result, saramapipe.ErrOutcomeUnknown)
	})
}

func TestProduceSyncWaitsOnlyForItsOwnMessages(t *testing.T) {
	onBoth(t, sarama.NewConfig, func(t *testing.T, p subject) {
		defer p.hold()()
		require.NoError(t, p.TryProduce(message("held"), nil))
		ctx := inASecond(t)
		require.NoError(t, p.ProduceSync(ctx))
		require.ErrorContains(t, p.ProduceSync(ctx, nil), "must not be nil")
		require.NoError(t, ctx.Err())
	})
}

func TestAnAbortThatRunsOutOfTimeAsksForAnother(t *testing.T) {
	onBoth(t, transactionalConfig, func(t *testing.T, p subject) {
		release := p.hold()
		require.NoError(t, p.BeginTxn(t.Context()))
		require.NoError(t, p.TryProduce(message("a"), nil))
		require.Equal(t, context.DeadlineExceeded, p.AbortTxn(inASecond(t)))
		status := p.TxnStatus()
		release()
		require.Equal(t, sarama.ProducerTxnFlagInError|sarama.ProducerTxnFlagAbortableError, status)
		require.Error(t, p.CommitTxn(t.Context()))
		require.NoError(t, p.AbortTxn(t.Context()))
	})
}

func TestShutdownLetsACommitFinish(t *testing.T) {
	onBoth(t, transactionalConfig, func(t *testing.T, p subject) {
		time.AfterFunc(time.Second, p.hold())
		require.NoError(t, p.BeginTxn(t.Context()))
		require.NoError(t, p.TryProduce(message("a"), nil))
		committed := make(chan error, 1)
		go func() { committed <- p.CommitTxn(t.Context()) }()
		synctest.Wait()
		require.NoError(t, p.Shutdown(t.Context()))
		require.Equal(t, sarama.ProducerTxnFlagReady, p.TxnStatus())
		require.NoError(t, <-committed)
	})
}

func TestAnInterceptorMayAskTheProducer(t *testing.T) {
	var ask func()
	config := func() *sarama.Config {
		conf := transactionalConfig()
		conf.Producer.Interceptors = []sarama.ProducerInterceptor{interceptorFunc(func(*sarama.ProducerMessage) { ask() })}
		return conf
	}
	onBoth(t, config, func(t *testing.T, p subject) {
		ask = func() {
			require.Equal(t, sarama.ProducerTxnFlagInTransaction, p.TxnStatus())
			require.Zero(t, p.Stats().Failed)
		}
		require.NoError(t, p.BeginTxn(t.Context()))
		require.NoError(t, p.ProduceSync(t.Context(), message("a")))
		require.NoError(t, p.CommitTxn(t.Context()))
	})
}

func TestTheConfigIsReadOnce(t *testing.T) {
	var conf *sarama.Config
	config := func() *sarama.Config {
		conf = sarama.NewConfig()
		return conf
	}
	onBoth(t, config, func(t *testing.T, p subject) {
		conf.Producer.MaxMessageBytes = 1
		require.NoError(t, p.ProduceSync(t.Context(), message("a")))
	})
}

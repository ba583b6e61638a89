package mocks_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

var errPlanned = errors.New("planned")

// complaints is an ErrorReporter that fails no test.
type complaints []string

func (c *complaints) Errorf(format string, args ...any) {
	*c = append(*c, fmt.Sprintf(format, args...))
}

// outcomes collects what callbacks are given.
type outcomes []string

func (o *outcomes) add(msg *sarama.ProducerMessage, err error) {
	*o = append(*o, fmt.Sprint(msg.Value, " ", msg.Partition, "/", msg.Offset, " ", err))
}

func message(value string) *sarama.ProducerMessage {
	return &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(value)}
}

func valueIs(want string) func(*sarama.ProducerMessage) error {
	return func(msg *sarama.ProducerMessage) error {
		if msg.Value != sarama.StringEncoder(want) {
			return fmt.Errorf("the value is %q", msg.Value)
		}
		return nil
	}
}

type interceptorFunc func(*sarama.ProducerMessage)

func (f interceptorFunc) OnSend(msg *sarama.ProducerMessage) { f(msg) }

func TestMessagesTakeTheExpectationsInOrder(t *testing.T) {
	conf := sarama.NewConfig()
	conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	conf.Producer.Interceptors = []sarama.ProducerInterceptor{interceptorFunc(func(msg *sarama.ProducerMessage) { msg.Metadata = "seen" })}
	intercepted := func(msg *sarama.ProducerMessage) error {
		assert.Equal(t, "seen", msg.Metadata)
		return nil
	}
	p := mocks.NewProducer(t, conf).
		ExpectProduceAndRefuse(saramapipe.ErrBufferFull).
		ExpectProduceAndSucceed().ExpectProduceAndFail(errPlanned).
		ExpectProduceAndSucceed(valueIs("c")).ExpectProduceAndSucceed(intercepted).
		ExpectProduceAndFail(errPlanned, valueIs("e")).ExpectProduceAndFail(errPlanned, intercepted).
		ExpectProduceAndSucceed()
	p.SetPartitions(topic, 2)

	var got outcomes
	require.Equal(t, saramapipe.ErrBufferFull, p.TryProduce(message("refused"), got.add))
	for _, value := range []string{"a", "b", "c", "d", "e", "f"} {
		require.NoError(t, p.Produce(t.Context(), message(value), got.add))
	}
	require.NoError(t, p.TryProduce(&sarama.ProducerMessage{Topic: topic}, nil))
	require.NoError(t, p.Shutdown(t.Context()))
	require.Equal(t, outcomes{"a 0/0 <nil>", "b 1/0 planned", "c 0/1 <nil>", "d 1/0 <nil>", "e 0/0 planned", "f 1/0 planned"}, got)
}

func TestBrokenExpectationsAreReported(t *testing.T) {
	for want, misuse := range map[string]func(*mocks.Producer){
		"no expectation is left":   func(p *mocks.Producer) { assert.Error(t, p.TryProduce(message("a"), nil)) },
		"2 expectations were left": func(p *mocks.Producer) { p.ExpectProduceAndSucceed().ExpectCommitAndFail(errPlanned) },
		`failed its check: the value is "b"`: func(p *mocks.Producer) {
			_ = p.ExpectProduceAndSucceed(func(*sarama.ProducerMessage) error { return nil }, valueIs("a")).TryProduce(message("b"),
				func(_ *sarama.ProducerMessage, err error) { assert.Error(t, err) })
		},
		"partitioning a message": func(p *mocks.Producer) {
			p.SetPartitions(topic, 0)
			_ = p.ExpectProduceAndSucceed().TryProduce(message("a"), nil)
		},
	} {
		var got complaints
		p := mocks.NewProducer(&got, nil)
		misuse(p)
		require.NoError(t, p.Shutdown(t.Context()))
		require.NoError(t, p.Shutdown(t.Context()))
		require.Len(t, got, 1, want)
		require.Contains(t, got[0], want)
	}

	var got complaints
	mocks.NewProducer(&got, &sarama.Config{})
	require.Len(t, got, 1, "an invalid config")
}

func TestHeldResultsKeepFlushWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := mocks.NewProducer(t, nil).ExpectProduceAndSucceed().ExpectProduceAndSucceed()
		p.SetPartitions(topic, 1)
		release := p.Hold()
		var got outcomes
		require.NoError(t, p.TryProduce(message("a"), func(*sarama.ProducerMessage, error) {
			assert.NoError(t, p.TryProduce(message("from a callback"), got.add))
		}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.Equal(t, context.DeadlineExceeded, p.Flush(ctx))
		require.Equal(t, saramapipe.Stats{BufferedMessages: 1, BufferedBytes: 37}, p.Stats())

		release()
		synctest.Wait()
		require.Equal(t, outcomes{"from a callback 0/1 <nil>"}, got)
		require.Zero(t, p.Stats())
	})
}

func transactionalConfig() *sarama.Config {
	conf := sarama.NewConfig()
	conf.Producer.Idempotent, conf.Producer.RequiredAcks, conf.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	conf.Producer.Transaction.ID = "id"
	return conf
}

func offsetOf(offset int64) map[string][]*sarama.PartitionOffsetMetadata {
	return map[string][]*sarama.PartitionOffsetMetadata{"in": {{Offset: offset}}}
}

// exercise uses and misuses a producer whose second message fails.
func exercise(ctx context.Context, p saramapipe.CallbackProducer) (steps []string, results outcomes) {
	step := func(err error) {
		_ = p.Flush(ctx)
		steps = append(steps, fmt.Sprint(err, p.IsTransactional(), p.TxnStatus()))
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	group := sarama.NewConsumerGroupMetadata("g")

	step(p.CommitTxn(ctx))
	step(p.AddOffsetsToTxn(offsetOf(1), group))
	for _, value := range []string{"a", "fails"} {
		step(p.BeginTxn(ctx))
		step(p.BeginTxn(ctx))
		step(p.Produce(ended, message("too late"), results.add))
		step(p.Produce(ctx, message(value), results.add))
		step(p.AddOffsetsToTxn(offsetOf(1), group))
		step(p.CommitTxn(ctx))
		step(p.AbortTxn(ctx))
	}
	if p.IsTransactional() {
		step(p.TryProduce(message("outside"), results.add))
	}
	step(p.Shutdown(ctx))
	step(p.TryProduce(message("closed"), results.add))
	step(p.BeginTxn(ctx))
	return steps, results
}

func TestTheMockAnswersAsTheRealProducerDoes(t *testing.T) {
	for name, conf := range map[string]*sarama.Config{"plain": sarama.NewConfig(), "transactional": transactionalConfig()} {
		t.Run(name, func(t *testing.T) {
			mock := mocks.NewProducer(t, conf).ExpectProduceAndSucceed().ExpectProduceAndFail(sarama.ErrTopicAuthorizationFailed)
			mock.SetPartitions(topic, 1)
			mockSteps, mockResults := exercise(t.Context(), mock)

			broker := newBroker(t)
			broker.Configure(conf)
			broker.Script(func(request kmsg.Request) mocks.Reply {
				if request.Key() == kmsg.Produce.Int16() && len(broker.Messages(topic, 0)) > 0 {
					return mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed}
				}
				return mocks.Reply{}
			})
			p, err := saramapipe.Config{}.NewProducer([]string{broker.Addr()}, conf)
			require.NoError(t, err)
			steps, results := exercise(t.Context(), p)

			require.Len(t, results, 2)
			require.Equal(t, results, mockResults)
			require.Equal(t, steps, mockSteps)
		})
	}
}

func TestOnlyACommitKeepsOffsets(t *testing.T) {
	ctx, group := t.Context(), sarama.NewConsumerGroupMetadata("g")
	p := mocks.NewProducer(t, transactionalConfig())
	begin := func(offset int64) {
		require.NoError(t, p.BeginTxn(ctx))
		require.NoError(t, p.AddOffsetsToTxn(offsetOf(offset), group))
	}
	begin(1)
	require.Error(t, p.AddOffsetsToTxn(offsetOf(1), nil))
	require.NoError(t, p.CommitTxn(ctx))

	begin(2)
	require.Equal(t, errPlanned, p.ExpectCommitAndFail(errPlanned).CommitTxn(ctx))
	require.NoError(t, p.AbortTxn(ctx))

	begin(3)
	require.Equal(t, sarama.ErrProducerFenced, p.ExpectCommitAndFail(sarama.ErrProducerFenced).CommitTxn(ctx))
	require.NotZero(t, p.TxnStatus()&sarama.ProducerTxnFlagFatalError)

	offset, ok := p.CommittedOffset("g", "in", 0)
	require.True(t, ok)
	require.EqualValues(t, 1, offset)
}

func TestProducerCommitsTheOffsetAfterAConsumedMessage(t *testing.T) {
	ctx, group := t.Context(), sarama.NewConsumerGroupMetadata("g")
	p := mocks.NewProducer(t, transactionalConfig())
	require.NoError(t, p.BeginTxn(ctx))
	require.ErrorContains(t, p.AddMessageToTxn(nil, group), "must not be nil")
	require.NoError(t, p.AddMessageToTxn(&sarama.ConsumerMessage{Topic: "in", Partition: 3, Offset: 7}, group))
	require.NoError(t, p.CommitTxn(ctx))
	offset, _ := p.CommittedOffset("g", "in", 3)
	require.EqualValues(t, 8, offset)
}

func TestAFailureDoesNotRefuseTheRestOfItsProduceSync(t *testing.T) {
	p, msgs := mocks.NewProducer(t, transactionalConfig()), make([]*sarama.ProducerMessage, 1000)
	for i := range msgs {
		msgs[i] = message("a")
		p.ExpectProduceAndFail(errPlanned)
	}
	require.NoError(t, p.BeginTxn(t.Context()))
	require.NotErrorIs(t, p.ProduceSync(t.Context(), msgs...), sarama.ErrTransactionNotReady)
	require.NoError(t, p.Shutdown(t.Context()))
}

type brokenEncoder struct{}

func (brokenEncoder) Encode() ([]byte, error) { return nil, errPlanned }
func (brokenEncoder) Length() int             { return 1 }

func TestAMessageThatCannotBeSentDoesNotSucceed(t *testing.T) {
	for want, value := range map[string]sarama.Encoder{
		"planned":         brokenEncoder{},
		"MaxMessageBytes": make(sarama.ByteEncoder, sarama.NewConfig().Producer.MaxMessageBytes),
		"panicked":        (*brokenEncoder)(nil),
	} {
		var got complaints
		p := mocks.NewProducer(&got, nil).ExpectProduceAndFail(sarama.ErrInvalidRecord).ExpectProduceAndSucceed()
		msg := &sarama.ProducerMessage{Topic: topic, Value: value}
		require.ErrorIs(t, p.ProduceSync(t.Context(), msg), sarama.ErrInvalidRecord)
		require.Empty(t, got)
		require.ErrorContains(t, p.ProduceSync(t.Context(), msg), want)
		require.Len(t, got, 1)
	}
}

func TestACheckMayAskTheProducer(t *testing.T) {
	p := mocks.NewProducer(t, transactionalConfig())
	p.ExpectProduceAndSucceed(func(*sarama.ProducerMessage) error {
		assert.Equal(t, sarama.ProducerTxnFlagInTransaction, p.TxnStatus())
		return nil
	})
	require.NoError(t, p.BeginTxn(t.Context()))
	require.NoError(t, p.ProduceSync(t.Context(), message("a")))
}

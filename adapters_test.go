package saramapipe_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/producer"
	"github.com/saramapipe/saramapipe/mocks"
)

func (f *fixture) asyncProducer() sarama.AsyncProducer {
	p, err := f.pipe.NewAsyncProducer(f.addrs(), f.conf)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, p.Close()) })
	return p
}

func (f *fixture) syncProducer() sarama.SyncProducer {
	p, err := f.pipe.NewSyncProducer(f.addrs(), f.conf)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, p.Close()) })
	return p
}

func TestChannelsAreUnbufferedYetInputRunsAhead(t *testing.T) {
	inBubble(t, func(f *fixture) {
		p := f.asyncProducer()
		require.Zero(f, cap(p.Input())+cap(p.Successes())+cap(p.Errors()))
		p.Input() <- nil
		for i := range 5000 {
			p.Input() <- numbered(i)
		}
		for i := range 5000 {
			require.EqualValues(f, i, (<-p.Successes()).Offset)
		}
	})
}

func TestChannelsCloseOnlyAfterTheLastResult(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Flush.Messages = 100
		p := f.asyncProducer()
		p.Input() <- numbered(0)
		p.AsyncClose()
		synctest.Wait()
		p.Input() <- numbered(1)
		require.Equal(f, sarama.ErrShuttingDown, (<-p.Errors()).Err)

		time.Sleep(time.Minute)
		select {
		case <-p.Errors():
			f.Fatal("Errors closed with a success unread")
		default:
		}
		require.NotNil(f, <-p.Successes())
		require.Nil(f, <-p.Errors())
		require.Nil(f, <-p.Successes())
		require.Panics(f, func() { p.Input() <- numbered(2) }, "Input is closed, as in sarama")
		require.NoError(f, p.(saramapipe.Pipelined).Flush(f.Context()))
		f.requireLog(1)
	})
}

func TestCloseReturnsTheErrorsThatItCatchesAndMayRace(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed}))
		p := f.asyncProducer()
		for i := range 10 {
			p.Input() <- numbered(i)
		}
		caught := make([]sarama.ProducerErrors, 3)
		var closers sync.WaitGroup
		for i := range caught {
			closers.Go(func() { errors.As(p.Close(), &caught[i]) })
		}
		closers.Wait()
		require.Equal(f, 10, len(caught[0])+len(caught[1])+len(caught[2]))
	})
}

func TestCloseSendsTheMessageThatWaitsForRoom(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 1
		f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))
		p := f.asyncProducer()
		p.Input() <- numbered(0)
		p.Input() <- numbered(1)
		require.NoError(f, p.Close())
		f.requireLog(2)
	})
}

func TestFlushCoversWhatInputHasTaken(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Return.Successes = false
		f.conf.Producer.Flush.Frequency = time.Hour
		f.conf.Producer.Interceptors = []sarama.ProducerInterceptor{
			interceptorFunc(func(*sarama.ProducerMessage) { time.Sleep(time.Second) }),
		}
		p := f.asyncProducer()
		p.Input() <- numbered(0)
		require.NoError(f, p.(saramapipe.Pipelined).Flush(f.Context()))
		f.requireLog(1)
	})
}

func TestResultsStayReadableAfterShutdownRunsOutOfTime(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 1
		f.on(kmsg.Produce, always(mocks.Reply{Drop: true}))
		p := f.asyncProducer()
		p.Input() <- numbered(0)
		p.Input() <- numbered(1)
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		require.ErrorIs(f, p.(saramapipe.Pipelined).Shutdown(ctx), context.DeadlineExceeded)

		unknown := map[sarama.Encoder]bool{}
		for failure := range p.Errors() {
			require.ErrorIs(f, failure, sarama.ErrShuttingDown)
			unknown[failure.Msg.Value] = errors.Is(failure, saramapipe.ErrOutcomeUnknown)
		}
		require.Equal(f, map[sarama.Encoder]bool{numbered(0).Value: true, numbered(1).Value: false}, unknown)
	})
}

func TestSendMessagesListsFailuresInInputOrder(t *testing.T) {
	inBubble(t, func(f *fixture) {
		slow, quick := &sarama.ProducerMessage{Topic: "missing"}, &sarama.ProducerMessage{Topic: topic, Value: make(sarama.ByteEncoder, 2<<20)}
		err := f.syncProducer().SendMessages([]*sarama.ProducerMessage{numbered(0), slow, numbered(1), quick})
		failures, ok := err.(sarama.ProducerErrors) //nolint:errorlint // Users assert the bare type.
		require.True(f, ok)
		require.Len(f, failures, 2)
		require.Same(f, slow, failures[0].Msg)
		require.Same(f, quick, failures[1].Msg)
		f.requireLog(2)
	})
}

func TestAContextTellsSubmittedFromNotSubmitted(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 1
		f.on(kmsg.Produce, only(1, mocks.Reply{Delay: 5 * time.Second}))
		p := f.syncProducer().(interface { // sarama.SyncProducerContext, which the oldest sarama lacks
			sarama.SyncProducer
			SendMessageContext(context.Context, *sarama.ProducerMessage) (int32, int64, error)
			SendMessagesContext(context.Context, []*sarama.ProducerMessage) error
		})
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()

		err := p.SendMessagesContext(ctx, []*sarama.ProducerMessage{numbered(0), numbered(1), numbered(2)})
		require.ErrorIs(f, err, context.DeadlineExceeded)
		var failures sarama.ProducerErrors
		require.ErrorAs(f, err, &failures)
		require.Len(f, failures, 2)
		assert.Equal(f, context.DeadlineExceeded, failures[0].Err)
		assert.ErrorIs(f, failures[1].Err, producer.ErrNotSubmitted)

		partition, offset, err := p.SendMessageContext(ctx, numbered(2))
		require.ErrorIs(f, err, producer.ErrNotSubmitted)
		require.Equal(f, [2]int64{-1, -1}, [2]int64{int64(partition), offset})
		require.NoError(f, p.Close())
		f.requireLog(2)
	})
}

func TestNeitherResultChannelWaitsForTheOthersReader(t *testing.T) {
	for _, unread := range []string{"Errors", "Successes"} {
		inBubble(t, func(f *fixture) {
			f.conf.Producer.MaxMessageBytes = 1000
			p, err := f.pipe.NewAsyncProducer(f.addrs(), f.conf)
			require.NoError(f, err)
			const count = 100
			for i := range count {
				p.Input() <- numbered(i)
				p.Input() <- &sarama.ProducerMessage{Topic: topic, Value: make(sarama.ByteEncoder, 2000)}
				time.Sleep(time.Millisecond)
			}
			flushed := make(chan error, 1)
			go func() { flushed <- p.(saramapipe.Pipelined).Flush(f.Context()) }()
			readers := []func(i int){
				func(i int) { require.EqualValues(f, i, within(f, p.Successes()).Offset) },
				func(int) { require.ErrorContains(f, within(f, p.Errors()), "MaxMessageBytes") },
			}
			if unread == "Successes" {
				readers[0], readers[1] = readers[1], readers[0]
			}

			for i := range count {
				readers[0](i)
			}
			synctest.Wait()
			require.Empty(f, flushed, "Flush waits for %s", unread)
			require.Equal(f, count, p.(saramapipe.Pipelined).Stats().BufferedMessages, "unread %s count", unread)
			for i := range count {
				readers[1](i)
			}
			require.NoError(f, <-flushed)
			require.NoError(f, p.Close())
		})
	}
}

func within[T any](f *fixture, results <-chan T) (result T) {
	select {
	case result = <-results:
	case <-time.After(time.Minute):
		require.FailNow(f, "no result has come")
	}
	return result
}

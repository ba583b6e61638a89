package saramapipe_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func TestShutdownWaitsForABackoffFuncThatIsUnderWay(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var returned atomic.Bool
		f.conf.Producer.Retry.BackoffFunc = func(int, int) time.Duration {
			defer returned.Store(true)
			time.Sleep(500 * time.Millisecond)
			return 0
		}
		f.pipe.DeliveryTimeout = 100 * time.Millisecond
		f.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrNotEnoughReplicas}))
		p := f.producer()
		f.send(p, numbered(0))
		require.NoError(f, p.Shutdown(f.Context()))
		require.True(f, returned.Load())
	})
}

func TestAStuckBackoffFuncIsNotWaitedForOrCalledAgainPastShutdownsContext(t *testing.T) {
	for name, setUp := range map[string]func(*fixture, func(int, int) time.Duration){
		"Producer.Retry": func(f *fixture, stuck func(int, int) time.Duration) {
			f.conf.Producer.Retry.BackoffFunc = stuck
			f.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrNotEnoughReplicas}))
		},
		"Metadata.Retry": func(f *fixture, stuck func(int, int) time.Duration) {
			f.conf.Metadata.Retry.BackoffFunc, f.conf.Metadata.Full = stuck, false
			f.on(kmsg.Metadata, always(mocks.Reply{Err: sarama.ErrLeaderNotAvailable}))
		},
		"Producer.Transaction.Retry": func(f *fixture, stuck func(int, int) time.Duration) {
			f.idempotent()
			f.conf.Producer.Transaction.ID, f.conf.Producer.Transaction.Retry.BackoffFunc = "id", stuck
			f.on(kmsg.AddPartitionsToTxn, always(mocks.Reply{Err: sarama.ErrConcurrentTransactions}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				var calls atomic.Int32
				setUp(f, func(int, int) time.Duration {
					calls.Add(1)
					time.Sleep(time.Minute)
					return 0
				})
				f.broker.SetPartitions(topic, 2)
				f.conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
				p := f.producer()
				if p.IsTransactional() {
					require.NoError(f, p.BeginTxn(f.Context()))
				}
				f.send(p, numbered(0))
				f.send(p, numbered(1))

				ctx, cancel := context.WithTimeout(f.Context(), time.Second)
				defer cancel()
				start := time.Now()
				err := p.Shutdown(ctx)
				took, before := time.Since(start), calls.Load()
				time.Sleep(time.Hour)
				require.ErrorIs(f, err, context.DeadlineExceeded)
				require.Equal(f, time.Second, took)
				require.Positive(f, before)
				require.Equal(f, before, calls.Load())
			})
		})
	}
}

func TestCloseLetsACommitFinish(t *testing.T) {
	for _, slow := range []kmsg.Key{kmsg.Produce, kmsg.EndTxn} {
		inBubble(t, func(f *fixture) {
			p, committed := f.slowCommit(slow)
			require.NoError(f, p.Shutdown(f.Context()))
			require.NoError(f, <-committed, slow.Name())
		})
	}
}

func TestShutdownWaitsForACommitOnlyForOneRequestTimeout(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.RequestTimeout = 3 * time.Second
		p, committed := f.slowCommit(kmsg.EndTxn)
		began := time.Now()
		require.NoError(f, p.Shutdown(f.Context()))
		require.Equal(f, f.pipe.RequestTimeout, time.Since(began))
		require.ErrorIs(f, <-committed, saramapipe.ErrOutcomeUnknown)
	})
}

// slowCommit returns while a commit waits for the response to one kind of request.
func (f *fixture) slowCommit(slow kmsg.Key) (*saramapipe.Producer, <-chan error) {
	f.idempotent()
	f.conf.Producer.Transaction.ID = "id"
	f.on(slow, always(mocks.Reply{Delay: 10 * time.Second}))
	p, committed := f.producer(), make(chan error, 1)
	require.NoError(f, p.BeginTxn(f.Context()))
	f.send(p, numbered(0))
	go func() { committed <- p.CommitTxn(f.Context()) }()
	time.Sleep(time.Second)
	return p, committed
}

func TestARetryOpensNoConnectionOnAClosedClient(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.Produce, only(0, mocks.Reply{Delay: time.Second, Err: sarama.ErrNotLeaderForPartition}))
		client := f.client()
		p, err := f.pipe.NewAsyncProducerFromClient(client)
		require.NoError(f, err)
		p.Input() <- numbered(0)
		synctest.Wait()
		require.NoError(f, client.Close())

		var failures sarama.ProducerErrors
		err = p.Close()
		synctest.Wait()
		require.Zero(f, f.broker.Connections())
		require.ErrorAs(f, err, &failures)
		require.Equal(f, sarama.ErrClosedClient, failures[0].Err)
	})
}

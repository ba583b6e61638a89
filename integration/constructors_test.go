package integration_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
)

func TestAsyncProducerDelivers(t *testing.T) {
	t.Parallel()
	eachConstruction(t, func(f *fixture, client sarama.Client) {
		producer, err := construct(f, client, f.Pipe.NewAsyncProducer, f.Pipe.NewAsyncProducerFromClient)
		require.NoError(f.T, err)
		_, pipelined := producer.(saramapipe.Pipelined)
		assert.Equal(f.T, f.Pipe.Enable, pipelined)
		assert.Equal(f.T, !f.Pipe.Enable, fmt.Sprintf("%T", producer) == "*sarama.asyncProducer")

		f.pump(producer, f.tracked(3, 300))
		require.NoError(f.T, producer.Close())
	})
}

func TestSyncProducerDelivers(t *testing.T) {
	t.Parallel()
	eachConstruction(t, func(f *fixture, client sarama.Client) {
		producer, err := construct(f, client, f.Pipe.NewSyncProducer, f.Pipe.NewSyncProducerFromClient)
		require.NoError(f.T, err)
		_, pipelined := producer.(saramapipe.Pipelined)
		assert.Equal(f.T, f.Pipe.Enable, pipelined)
		assert.Equal(f.T, !f.Pipe.Enable, fmt.Sprintf("%T", producer) == "*sarama.syncProducer")
		assert.Implements(f.T, (*sarama.SyncProducerContext)(nil), producer)

		msgs := f.tracked(3, 100)
		require.NoError(f.T, producer.SendMessages(msgs))
		for _, msg := range msgs {
			f.Ledger.Succeeded(msg)
		}
		msg := f.Message(2)
		id := f.Ledger.Track(msg)
		partition, offset, err := producer.SendMessage(msg)
		require.NoError(f.T, err)
		f.Ledger.Resolve(id, audit.Result{Outcome: audit.Written, Partition: partition, Offset: offset})
		require.NoError(f.T, producer.Close())
	})
}

func TestCoreProducerDeliversWhateverEnableSays(t *testing.T) {
	t.Parallel()
	eachConstruction(t, func(f *fixture, client sarama.Client) {
		var err error
		f.Producer, err = construct(f, client, f.Pipe.NewProducer, f.Pipe.NewProducerFromClient)
		require.NoError(f.T, err)

		f.succeed(f.spread(3, 300)...)
		f.awaitProducerID(f.Producer)
		require.NoError(f.T, f.Producer.Shutdown(f.Ctx))
		stats := f.Producer.Stats()
		assert.True(f.T, stats.Numbered)
		assert.Zero(f.T, stats.BufferedMessages)
		assert.Zero(f.T, stats.BufferedBytes)
	})
}

// eachConstruction runs test with Enable on and off, with a client and with nil.
func eachConstruction(t *testing.T, test func(*fixture, sarama.Client)) {
	t.Helper()
	for _, enable := range []bool{true, false} {
		for _, fromClient := range []bool{false, true} {
			parallelSetups(t, fmt.Sprintf("enable=%t,fromClient=%t", enable, fromClient), func(t *testing.T, s setup) {
				f := newFixture(t, 3).with(s)
				f.Pipe.Enable = enable
				f.Conf.Producer.Retry.Max = min(f.Conf.Producer.Retry.Max, 20) // Sarama allocates for each possible retry.
				if !fromClient {
					test(f, nil)
					return
				}
				client := f.saramaClient()
				test(f, client)
				assert.NoError(t, client.RefreshMetadata(f.Topic), "the client outlives the producer")
			})
		}
	}
}

func construct[P any](
	f *fixture, client sarama.Client,
	fromAddrs func([]string, *sarama.Config) (P, error), fromClient func(sarama.Client) (P, error),
) (P, error) {
	if client != nil {
		return fromClient(client)
	}
	return fromAddrs(f.Cluster.Addrs(), f.Conf)
}

func TestSyncProducerServesConcurrentCallers(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 3).with(s)
		producer := f.startSync()

		var callers sync.WaitGroup
		for caller := range audit.Sender(16) {
			callers.Go(func() {
				for i := range int32(20) {
					msg := f.Message(i % 3)
					f.Ledger.TrackFrom(caller, msg)
					_, _, err := producer.SendMessageContext(f.Ctx, msg)
					assert.NoError(t, err)
					f.Resolve(msg, err)
				}
			})
		}
		callers.Wait()
		assert.Less(t, len(f.attempts()), 16*20, "callers share batches")
		require.NoError(t, producer.Close())
	})
}

func TestSyncSendWithAnEndedContextIsNotSubmitted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	producer := f.startSync()
	msgs := f.tracked(1, 3)

	partition, offset, err := producer.SendMessageContext(harness.Canceled(), msgs[0])
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, sarama.ErrMessageNotSubmitted)
	assert.Equal(t, []int64{-1, -1}, []int64{int64(partition), offset})

	err = producer.SendMessagesContext(harness.Canceled(), msgs[1:])
	assert.ErrorIs(t, err, context.Canceled)
	var failures sarama.ProducerErrors
	require.ErrorAs(t, err, &failures)
	assert.Len(t, failures, 2)

	for _, msg := range msgs {
		f.Ledger.Failed(msg, audit.NotWritten)
	}
	require.NoError(t, producer.Close())
}

func TestSyncSendEndsWithItsContextAndSparesTheNextRecord(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		producer := f.startSync()
		msgs := f.tracked(1, 3)
		warmUp, abandoned, next := msgs[0], msgs[1], msgs[2]
		require.NoError(t, producer.SendMessagesContext(f.Ctx, msgs[:1]))
		f.Ledger.Succeeded(warmUp)

		unanswered := f.onResponses(drop, first(1))
		ctx, cancel := context.WithCancel(f.Ctx)
		defer cancel()
		sent := inBackground(func() error {
			_, _, err := producer.SendMessageContext(ctx, abandoned)
			return err
		})
		unanswered.await(1)
		cancel()
		err := receive(f, sent, "the send to end")
		assert.ErrorIs(t, err, context.Canceled)
		assert.NotErrorIs(t, err, sarama.ErrMessageNotSubmitted)
		f.Ledger.Failed(abandoned, audit.Unknown)

		f.link.Cut()
		_, offset, err := producer.SendMessageContext(f.Ctx, next)
		require.NoError(t, err)
		f.Ledger.Succeeded(next)
		assert.EqualValues(t, 2, offset)
		require.NoError(t, producer.Close())
	})
}

// saramaClient returns a client that goes through the link and closes before the audit.
func (f *fixture) saramaClient() sarama.Client {
	f.T.Helper()
	client, err := sarama.NewClient(f.Cluster.Addrs(), f.Conf)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { assert.NoError(f.T, client.Close()) })
	return client
}

func (f *fixture) startAsync() sarama.AsyncProducer {
	f.T.Helper()
	producer, err := f.Pipe.NewAsyncProducer(f.Cluster.Addrs(), f.Conf)
	require.NoError(f.T, err)
	if pipelined, ok := producer.(saramapipe.Pipelined); ok {
		f.awaitProducerID(pipelined)
	}
	return producer
}

func (f *fixture) startSync() sarama.SyncProducerContext {
	f.T.Helper()
	producer, err := f.Pipe.NewSyncProducer(f.Cluster.Addrs(), f.Conf)
	require.NoError(f.T, err)
	f.awaitProducerID(producer.(saramapipe.Pipelined))
	return producer.(sarama.SyncProducerContext)
}

// tracked returns messages for the first partitions in turn, entered in the ledger.
func (f *fixture) tracked(partitions int32, count int) []*sarama.ProducerMessage {
	msgs := make([]*sarama.ProducerMessage, count)
	for i := range msgs {
		msgs[i] = f.Message(int32(i) % partitions)
		f.Ledger.Track(msgs[i])
	}
	return msgs
}

// pump sends tracked messages through an AsyncProducer, and expects a success for each.
func (f *fixture) pump(producer sarama.AsyncProducer, msgs []*sarama.ProducerMessage) {
	f.T.Helper()
	for sent, succeeded := 0, 0; succeeded < len(msgs); {
		input, next := producer.Input(), msgs[min(sent, len(msgs)-1)]
		if sent == len(msgs) {
			input = nil
		}
		select {
		case input <- next:
			sent++
		case msg := <-producer.Successes():
			f.Ledger.Succeeded(msg)
			succeeded++
		case failure := <-producer.Errors():
			f.T.Fatal(failure)
		case <-f.Ctx.Done():
			f.T.Fatalf("gave up with %d of %d successes", succeeded, len(msgs))
		}
	}
}

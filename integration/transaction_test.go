package integration_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

func TestReadersSeeCommittedTransactionsOnly(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 6, func(t *testing.T, f *txnFixture) {
		f.Conf.Producer.Flush.Frequency = never // Ending a transaction flushes.
		f.start()
		for i := range 9 {
			f.begin()
			for partition := range int32(i % 7) {
				f.write(partition, 20)
			}
			if i%3 == 1 {
				f.abort()
			} else {
				f.commit()
			}
		}

		assert.Equal(t, f.implicit(), f.requestCount(kmsg.AddPartitionsToTxn) == 0, "partitions are added implicitly")
		assert.Equal(t, f.implicit(), f.attempts()[0].version >= 12, "Produce v%d", f.attempts()[0].version)
		assert.Equal(t, f.implicit(), len(distinct(f.attempts(), attempt.producerEpoch)) > 1, "each transaction has its epoch")
	})
}

func TestATransactionsBatchesArePipelined(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.oneRecordPerRequest(deepWindow)
		f.start()
		f.begin()
		f.warmUp()

		lost := f.onResponses(drop)
		f.write(0, deepWindow)
		lost.await(deepWindow)
		committed := inBackground(func() error { return f.Producer.CommitTxn(f.Ctx) })
		assert.Zero(t, f.requestCount(kmsg.EndTxn))
		lost.lift()
		f.link.Cut()

		require.NoError(t, receive(f.fixture, committed, "the commit"))
		f.settle(audit.Written)
	})
}

// The broker's state from the transaction before has to shut out the batches behind the first.
func TestATransactionBeginsWithAFullWindowAndSurvivesTheLossOfItsFirstBatch(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.oneRecordPerRequest(window)
		f.start()
		f.begin()
		f.warmUp()
		f.commit()
		f.forgetAttempts()

		held := f.holdResponses()
		f.refuse(sarama.ErrNotEnoughReplicas, nth(1))
		f.begin()
		f.write(0, window)
		held.await(window)
		held.lift()
		f.commit()
		for _, behind := range f.attempts()[1:window] {
			assert.NotEqual(t, sarama.ErrNoError, behind.code)
		}
	})
}

func TestOffsetsTravelBesideTheRecordsAndFailWithThem(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.link.SetRoundTrip(besideRoundTrip)
		f.start()
		commit := func(offset int64) error {
			held := f.holdResponses()
			acked := f.onOtherResponses(kmsg.TxnOffsetCommit, func(*faultnet.Answer) faultnet.Verdict { return faultnet.Pass() })
			ends := f.requestCount(kmsg.EndTxn)
			f.begin()
			f.write(0, 1)
			require.NoError(t, f.Producer.AddMessageToTxn(&sarama.ConsumerMessage{Topic: f.Topic, Offset: offset}, sarama.NewConsumerGroupMetadata(f.Topic)))
			committed := inBackground(func() error { return f.Producer.CommitTxn(f.Ctx) })
			held.await(1)
			acked.await(1)
			assert.Equal(t, ends, f.requestCount(kmsg.EndTxn))
			held.lift()
			return receive(f.fixture, committed, "the commit")
		}
		require.NoError(t, commit(4))
		f.settle(audit.Written)

		f.refuse(sarama.ErrInvalidRecord, nth(1))
		require.Equal(t, sarama.ErrInvalidRecord, commit(9))
		f.abort()
		offset, _ := f.committedOffset(f.Topic)
		assert.EqualValues(t, 5, offset)
	})
}

func TestAnEmptyTransactionSendsNothing(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.start()
		f.begin()
		f.commit()
		f.begin()
		f.abort()
		assert.Zero(t, f.requestCount(kmsg.EndTxn))
	})
}

func TestTransactionCallsOutOfTurnAreRefused(t *testing.T) {
	t.Parallel()
	f := newTxnFixture(t, 1, sarama.DefaultVersion)
	f.start()
	group := sarama.NewConsumerGroupMetadata(f.Topic)

	assert.True(t, f.Producer.IsTransactional())
	assert.Equal(t, sarama.ErrTransactionNotReady, f.Producer.Produce(f.Ctx, f.Message(0), nil))
	assert.Equal(t, sarama.ErrTransactionNotReady, f.Producer.AddOffsetsToTxn(nil, group))
	assert.Equal(t, sarama.ErrTransitionNotAllowed, f.Producer.CommitTxn(f.Ctx))
	assert.Equal(t, sarama.ErrTransitionNotAllowed, f.Producer.AbortTxn(f.Ctx))
	f.begin()
	assert.Equal(t, sarama.ProducerTxnFlagInTransaction, f.Producer.TxnStatus())
	assert.Equal(t, sarama.ErrTransitionNotAllowed, f.Producer.BeginTxn(f.Ctx))
	assert.ErrorContains(t, f.Producer.AddOffsetsToTxn(nil, nil), "must not be nil")
	assert.ErrorContains(t, f.Producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{"a": {nil}}, group), "is nil")
	f.write(0, 1)
	f.commit()

	require.NoError(t, f.Producer.Shutdown(f.Ctx))
	assert.Equal(t, sarama.ErrShuttingDown, f.Producer.BeginTxn(f.Ctx))
}

func TestConsumerOffsetsShareTheTransactionsFate(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.start()
		group := f.Topic
		add := func(offset int64, metadata string) {
			offsets := map[string][]*sarama.PartitionOffsetMetadata{f.Topic: {{Offset: offset, Metadata: &metadata}}}
			require.NoError(t, f.Producer.AddOffsetsToTxn(offsets, sarama.NewConsumerGroupMetadata(group)))
		}
		expect := func(wantOffset int64, wantMetadata string) {
			offset, metadata := f.committedOffset(group)
			assert.Equal(t, wantOffset, offset)
			assert.Equal(t, wantMetadata, metadata)
		}

		f.begin()
		f.write(0, 2)
		add(9, "replaced")
		add(4, "with records")
		f.commit()
		expect(4, "with records")

		f.begin()
		add(5, "aborted")
		f.abort()
		expect(4, "with records")

		f.begin()
		add(6, "alone")
		f.commit()
		expect(6, "alone")
		assert.Equal(t, f.implicit(), f.requestCount(kmsg.AddOffsetsToTxn) == 0, "groups are added implicitly")
	})
}

func TestOffsetsOfAFormerGroupMemberFailTheTransaction(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.start()
		f.begin()
		f.write(0, 2)
		former := &sarama.ConsumerGroupMetadata{GroupID: f.Topic, GenerationID: 3, MemberID: "gone"}
		require.NoError(t, f.Producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{f.Topic: {{Offset: 1}}}, former))

		assert.Contains(t, []error{sarama.ErrIllegalGeneration, sarama.ErrUnknownMemberId}, f.Producer.CommitTxn(f.Ctx))
		assert.Equal(t, txnAbortable, f.Producer.TxnStatus())
		f.abort()
		f.commitOne()
	})
}

func TestSaramaStyleProducersRunTransactions(t *testing.T) {
	t.Parallel()
	type transactional interface {
		BeginTxn() error
		CommitTxn() error
		AbortTxn() error
		AddMessageToTxn(*sarama.ConsumerMessage, string, *string) error
		Close() error
	}
	run := func(t *testing.T, f *txnFixture, producer transactional, send func(*sarama.ProducerMessage)) {
		t.Helper()
		for i, outcome := range []audit.Outcome{audit.Written, audit.Written, audit.NotWritten} {
			require.NoError(t, producer.BeginTxn())
			for n := range int32(10) {
				send(f.track(f.Message(n % 3)).msg)
			}
			require.NoError(t, producer.AddMessageToTxn(&sarama.ConsumerMessage{Topic: f.Topic, Offset: int64(i)}, f.Topic, nil))
			if outcome == audit.Written {
				require.NoError(t, producer.CommitTxn())
			} else {
				require.NoError(t, producer.AbortTxn())
			}
			f.settle(outcome)
		}
		require.NoError(t, producer.Close())
		offset, _ := f.committedOffset(f.Topic)
		assert.EqualValues(t, 2, offset)
	}

	parallel(t, "async", func(t *testing.T) {
		underBothProtocols(t, 3, func(t *testing.T, f *txnFixture) {
			f.Conf.Producer.Return.Successes = false
			producer, err := f.Pipe.NewAsyncProducer(f.Cluster.Addrs(), f.Conf)
			require.NoError(t, err)
			run(t, f, producer, func(msg *sarama.ProducerMessage) { producer.Input() <- msg })
		})
	})
	parallel(t, "sync", func(t *testing.T) {
		underBothProtocols(t, 3, func(t *testing.T, f *txnFixture) {
			producer, err := f.Pipe.NewSyncProducer(f.Cluster.Addrs(), f.Conf)
			require.NoError(t, err)
			run(t, f, producer, func(msg *sarama.ProducerMessage) {
				_, _, err := producer.SendMessage(msg)
				require.NoError(t, err)
			})
		})
	})
}

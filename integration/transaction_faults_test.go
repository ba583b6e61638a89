package integration_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

func TestOneFailedBatchFailsTheCommitAndTheNextTransactionWorks(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 2, func(t *testing.T, f *txnFixture) {
		f.oneRecordPerRequest(window)
		f.start()
		f.begin()
		f.succeed(f.write(1, 1)...)
		f.warmUp()

		held := f.holdResponses()
		f.refuse(sarama.ErrInvalidRecord, nth(2))
		deliveries := f.write(0, 4*window)
		held.await(window)
		held.lift()

		assert.Equal(t, sarama.ErrInvalidRecord, f.Producer.CommitTxn(f.Ctx))
		assert.Equal(t, txnAbortable, f.Producer.TxnStatus())
		assert.Equal(t, sarama.ErrTransactionNotReady, f.Producer.Produce(f.Ctx, f.Message(0), nil))
		f.succeed(deliveries[0])
		f.failUnwritten(nil, deliveries[1:]...)
		f.failUnwritten(sarama.ErrInvalidRecord, deliveries[len(deliveries)-1])
		assert.Zero(t, f.requestCount(kmsg.EndTxn))

		f.abort()
		f.begin()
		f.write(0, window)
		f.write(1, window)
		f.commit()
	})
}

func TestAMessageThatFailsLocallyFailsTheCommit(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.start()
		f.begin()
		f.succeed(f.write(0, 1)...)
		f.writeMessage(f.Message(7))

		assert.Equal(t, sarama.ErrInvalidPartition, f.Producer.CommitTxn(f.Ctx))
		f.abort()
		f.commitOne()
	})
}

func TestAProducerThatCannotRenewItsEpochGoesOnAfterAFailedBatch(t *testing.T) {
	t.Parallel()
	f := newTxnFixture(t, 1, sarama.V2_4_0_0)
	f.start()
	f.commitOne()
	f.refuse(sarama.ErrInvalidRecord, nth(1))
	f.begin()
	f.failUnwritten(sarama.ErrInvalidRecord, f.write(0, 1)...)

	f.abort()
	f.commitOne()
}

func TestEndingATransactionIsBoundedWhileAllBrokersAreSilent(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.Pipe.DeliveryTimeout, f.Pipe.RequestTimeout = 2*expiry, expiry
		f.oneRecordPerRequest(window)
		f.start()
		f.begin()
		f.warmUp()

		restore := f.link.Silence()
		f.write(0, window)
		require.ErrorIs(t, f.Producer.CommitTxn(f.Ctx), saramapipe.ErrDeliveryTimeout)
		brief, cancel := context.WithTimeout(f.Ctx, 10*roundTrip)
		defer cancel()
		require.ErrorIs(t, f.Producer.AbortTxn(brief), context.DeadlineExceeded)
		assert.Equal(t, txnAbortable, f.Producer.TxnStatus())

		restore()
		f.link.Cut()
		f.abort()
		f.commitOne()
	})
}

func TestAnAbortDoesNotOvertakeABatchThatExpiredOnItsWay(t *testing.T) {
	t.Parallel()
	f := newTxnFixture(t, 1, sarama.DefaultVersion)
	f.Pipe.DeliveryTimeout = expiry
	f.start()
	f.begin()
	held := f.holdRequests()
	f.failMaybeWritten(saramapipe.ErrDeliveryTimeout, f.write(0, 1)...)

	brief, cancel := context.WithTimeout(f.Ctx, 50*roundTrip)
	defer cancel()
	require.ErrorIs(t, f.Producer.AbortTxn(brief), context.DeadlineExceeded)
	assert.Zero(t, f.requestCount(kmsg.EndTxn))
	held.lift()
	f.abort()
}

func TestACommitWithoutAResponseHasAnUnknownOutcomeUntilRepeated(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.start()
		f.begin()
		f.write(0, 3)

		lost := f.onOtherResponses(kmsg.EndTxn, func(*faultnet.Answer) faultnet.Verdict { return faultnet.Drop() })
		ctx, giveUp := context.WithCancel(f.Ctx)
		committed := inBackground(func() error { return f.Producer.CommitTxn(ctx) })
		lost.await(1)
		giveUp()
		err := receive(f.fixture, committed, "the commit")
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorIs(t, err, saramapipe.ErrOutcomeUnknown)
		assert.Zero(t, f.Producer.TxnStatus()&sarama.ProducerTxnFlagInError)

		lost.lift()
		f.commit()
		f.commitOne()
	})
}

func TestAnAbortNeverPassesForSuccessAfterTheCommitCompleted(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.start()
		f.begin()
		f.write(0, 3)
		lost := f.onOtherResponses(kmsg.EndTxn, func(*faultnet.Answer) faultnet.Verdict { return faultnet.Drop() })
		ctx, giveUp := context.WithCancel(f.Ctx)
		committed := inBackground(func() error { return f.Producer.CommitTxn(ctx) })
		lost.await(1)
		giveUp()
		require.Error(t, receive(f.fixture, committed, "the commit"))
		lost.lift()

		require.ErrorIs(t, f.Producer.AbortTxn(f.Ctx), saramapipe.ErrOutcomeUnknown)
		assert.Equal(t, txnFatal, f.Producer.TxnStatus())
		f.settle(audit.Written)
	})
}

func TestALateCommitCannotEndTheNextTransaction(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.start()
		f.begin()
		f.write(0, 1)
		delayed := make(chan faultnet.Request, 1)
		f.onNext(1, kmsg.EndTxn, func(request *faultnet.Request) faultnet.Verdict {
			delayed <- faultnet.Request{Broker: request.Broker, Wire: slices.Clone(request.Wire)}
			return faultnet.Cut()
		})
		f.commit()

		f.begin()
		f.succeed(f.write(0, 1)...)
		late := <-delayed
		deliver(t, late.Broker, late.Wire)
		f.succeed(f.write(0, 1)...)
		f.abort()
	})
}

// deliver sends a frame on a connection of its own, and waits for the response.
func deliver(t *testing.T, broker string, frame []byte) {
	t.Helper()
	conn, err := net.Dial("tcp", broker)
	require.NoError(t, err)
	defer func() { assert.NoError(t, conn.Close()) }()
	_, err = conn.Write(frame)
	require.NoError(t, err)
	var size int32
	require.NoError(t, binary.Read(conn, binary.BigEndian, &size))
	_, err = io.CopyN(io.Discard, conn, int64(size))
	require.NoError(t, err)
}

func TestAFencedProducerStaysFenced(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.start()
		f.commitOne()
		f.begin()
		f.succeed(f.write(0, window)...)

		successor := f.successor()
		f.write(0, 1)
		require.Error(t, f.Producer.CommitTxn(f.Ctx))
		fenced := []error{sarama.ErrProducerFenced, sarama.ErrInvalidProducerEpoch}
		assert.Contains(t, fenced, f.Producer.AbortTxn(f.Ctx))
		assert.Equal(t, txnFatal, f.Producer.TxnStatus())
		assert.Equal(t, sarama.ErrTransitionNotAllowed, f.Producer.BeginTxn(f.Ctx))
		f.settle(audit.NotWritten)

		require.NoError(t, f.Producer.Shutdown(f.Ctx))
		f.Producer = successor
		f.commitOne()
	})
}

func TestCoordinatorErrorsThatPassAreRetried(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.start()
		f.begin()
		f.write(0, window)
		codes := []sarama.KError{sarama.ErrConcurrentTransactions, sarama.ErrNotCoordinatorForConsumer, sarama.ErrOffsetsLoadInProgress}
		refused := f.onOtherResponses(kmsg.EndTxn, func(answer *faultnet.Answer) faultnet.Verdict {
			if len(codes) == 0 {
				return faultnet.Pass()
			}
			refusal := kmsg.NewPtrEndTxnResponse()
			refusal.ErrorCode, codes = int16(codes[0]), codes[1:]
			return faultnet.Replace(answer.Encode(refusal))
		})
		lookups := f.requestCount(kmsg.FindCoordinator)
		f.commit()
		refused.await(4)
		assert.Greater(t, f.requestCount(kmsg.FindCoordinator), lookups)
		f.commitOne()
	})
}

func TestWaitingForThePreviousTransactionCostsNoRetry(t *testing.T) {
	t.Parallel()
	f := newTxnFixture(t, 1, txnVersions["newest"])
	f.Conf.Producer.Retry.Max = 1
	f.start()
	f.refuse(sarama.ErrConcurrentTransactions, first(4))
	f.commitOne()
}

func TestATransactionFollowsItsCoordinator(t *testing.T) {
	t.Parallel()
	cluster := privateFake(t, 5)
	f := txnFixtureOn(t, cluster, 1, sarama.DefaultVersion)
	f.start()
	f.begin()
	f.succeed(f.write(0, window)...)
	before := cluster.Fake().CoordinatorFor(f.Topic)
	f.Poll("the coordinator to move", func() bool {
		cluster.Fake().RehashCoordinators()
		return cluster.Fake().CoordinatorFor(f.Topic) != before
	})
	f.commit()
	f.commitOne()
}

func TestATransactionThatNeverReachedItsCoordinatorCanBeAborted(t *testing.T) {
	t.Parallel()
	f := newTxnFixture(t, 1, sarama.DefaultVersion)
	f.Pipe.DeliveryTimeout = expiry
	f.start()
	lost := f.onNext(1<<20, kmsg.AddPartitionsToTxn, func(*faultnet.Request) faultnet.Verdict { return faultnet.Cut() })
	f.begin()
	f.failUnwritten(saramapipe.ErrDeliveryTimeout, f.write(0, 1)...)
	assert.Empty(t, f.attempts(), "batches sent before their partition was added")
	f.abort()
	lost.lift()
	f.commitOne()
}

func TestShutdownInterruptsACommitWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	f := newTxnFixture(t, 1, sarama.DefaultVersion)
	f.start()
	f.begin()
	f.write(0, 1)
	lost := f.onNext(1, kmsg.EndTxn, func(*faultnet.Request) faultnet.Verdict { return faultnet.Drop() })
	committed := inBackground(func() error { return f.Producer.CommitTxn(f.Ctx) })
	lost.await(1)

	ended, cancel := context.WithCancel(f.Ctx)
	cancel()
	require.ErrorIs(t, f.Producer.Shutdown(ended), context.Canceled)
	require.ErrorIs(t, receive(f.fixture, committed, "the commit"), sarama.ErrShuttingDown)
	f.successor() // It aborts what was left open.
	f.settle(audit.NotWritten)
}

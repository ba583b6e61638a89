package saramapipe_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

// commitOne commits a message, with a consumed offset for each group.
func (f *fixture) commitOne(p sarama.SyncProducer, groups ...string) {
	f.Helper()
	require.NoError(f, p.BeginTxn())
	_, _, err := p.SendMessage(numbered(0))
	require.NoError(f, err)
	for _, group := range groups {
		require.NoError(f, p.AddMessageToTxn(consumed, group, nil))
	}
	require.NoError(f, p.CommitTxn())
}

func (f *fixture) txnSyncProducer() sarama.SyncProducer {
	f.idempotent()
	f.conf.Producer.Transaction.ID = "id"
	return f.syncProducer()
}

// sarama spends Metadata.Retry on FindCoordinator within each of Transaction.Retry.
func TestATransactionRidesOutHalfAMinuteWithoutACoordinator(t *testing.T) {
	for _, from := range []kmsg.Key{kmsg.FindCoordinator, kmsg.AddPartitionsToTxn, kmsg.EndTxn} {
		inBubble(t, func(f *fixture) {
			var until atomic.Pointer[time.Time]
			f.broker.Script(func(request kmsg.Request) (reply mocks.Reply) {
				key := kmsg.Key(request.Key())
				if end := time.Now().Add(30 * time.Second); key == from {
					until.CompareAndSwap(nil, &end)
				}
				if end := until.Load(); end != nil && time.Now().Before(*end) && (key == from || key == kmsg.FindCoordinator) {
					reply.Err = sarama.ErrConsumerCoordinatorNotAvailable
				}
				return reply
			})
			f.commitOne(f.txnSyncProducer())
		})
	}
}

func TestAFailedFindCoordinatorIsNoVerdictOnTheTransaction(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.FindCoordinator, only(1, mocks.Reply{Err: sarama.ErrUnknown}))
		f.commitOne(f.txnSyncProducer(), "group")
	})
}

func TestEachGroupsCoordinatorIsFoundOnce(t *testing.T) {
	inBubble(t, func(f *fixture) {
		finds := f.on(kmsg.FindCoordinator, always(mocks.Reply{}))
		p := f.txnSyncProducer()
		for range 3 {
			f.commitOne(p, "id", "other")
		}
		require.Equal(f, 3, finds.seen())
	})
}

func TestTheMarkersOfTheLastTransactionCostNoWholeBackoff(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Transaction.Retry.Max, f.conf.Producer.Transaction.Retry.Backoff = 5, time.Second
		p, began := f.txnSyncProducer(), time.Now()
		f.on(kmsg.AddPartitionsToTxn, func(int) (reply mocks.Reply) {
			if time.Since(began) < 50*time.Millisecond {
				reply.Err = sarama.ErrConcurrentTransactions
			}
			return reply
		})
		f.commitOne(p)
		require.Less(f, time.Since(began), 100*time.Millisecond)
	})
}

func TestAskingForTheTransactionProtocolTakesNoRoundTripOfItsOwn(t *testing.T) {
	var took []time.Duration
	for _, version := range []sarama.KafkaVersion{sarama.V3_0_0_0, sarama.V4_0_0_0} {
		inBubble(t, func(f *fixture) {
			f.transactional(2, nil)
			f.conf.Version = version
			began := time.Now()
			f.startProducer()
			took = append(took, time.Since(began))
		})
	}
	require.Equal(t, took[0], took[1])
}

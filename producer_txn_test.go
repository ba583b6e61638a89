package saramapipe_test

import (
	"sync"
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

const txnRoundTrip = 70 * time.Millisecond

// txnBroker gives a transaction's requests a round trip each, and counts them.
type txnBroker struct {
	mu      sync.Mutex
	counts  map[kmsg.Key]int
	replies map[kmsg.Key]mocks.Reply // in place of the usual ones
}

func (b *txnBroker) takeCounts() map[kmsg.Key]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	counts := b.counts
	b.counts = map[kmsg.Key]int{}
	return counts
}

func (b *txnBroker) reply(key kmsg.Key, reply mocks.Reply) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replies[key] = reply
}

// startTransactional returns a producer on a cluster with the given transaction.version.
func (f *fixture) startTransactional(version int16) (*saramapipe.Producer, *txnBroker) {
	b := f.transactional(version)
	p, err := f.pipe.NewProducer(f.addrs(), f.conf)
	require.NoError(f, err)
	return p, b
}

func (f *fixture) transactional(version int16) *txnBroker {
	f.idempotent()
	f.conf.Version, f.conf.Producer.Transaction.ID = sarama.V4_0_0_0, "id"
	f.conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	b := &txnBroker{counts: map[kmsg.Key]int{}, replies: map[kmsg.Key]mocks.Reply{}}
	f.broker.Script(func(request kmsg.Request) (reply mocks.Reply) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch key := kmsg.Key(request.Key()); key {
		case kmsg.ApiVersions:
			versions := versionsWith(nil)
			versions.ApiKeys = append(versions.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: kmsg.DescribeTransactions.Int16()})
			versions.FinalizedFeaturesEpoch = 1
			versions.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "transaction.version", MaxVersionLevel: version}}
			reply.Response = versions
		case kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.EndTxn, kmsg.DescribeTransactions:
			b.counts[key]++
			reply = b.replies[key]
			reply.Delay = txnRoundTrip
		default:
		}
		return reply
	})
	return b
}

// transact returns the time that a transaction took, and that of its
// first result. The producer acts on each record before the next comes.
func (f *fixture) transact(p *saramapipe.Producer, records int, beforeCommit time.Duration) (took, firstResult time.Duration) {
	require.NoError(f, p.BeginTxn(f.Context()))
	began := time.Now()
	for n := range records {
		require.NoError(f, p.Produce(f.Context(), numbered(n), func(_ *sarama.ProducerMessage, err error) {
			if assert.NoError(f, err) && firstResult == 0 {
				firstResult = time.Since(began)
			}
		}))
		synctest.Wait()
	}
	time.Sleep(beforeCommit)
	require.NoError(f, p.CommitTxn(f.Context()))
	return time.Since(began), firstResult
}

func TestATransactionTakesTheFewestRoundTripsOfItsProtocol(t *testing.T) {
	for version, want := range map[int16]map[kmsg.Key]int{
		1: {kmsg.AddPartitionsToTxn: 1, kmsg.Produce: 1, kmsg.EndTxn: 1},
		2: {kmsg.Produce: 1, kmsg.EndTxn: 1},
	} {
		inBubble(t, func(f *fixture) {
			f.broker.SetPartitions(topic, 12)
			p, broker := f.startTransactional(version)
			defer func() { require.NoError(f, p.Shutdown(f.Context())) }()
			f.transact(p, 100, 0)
			broker.takeCounts()

			for range 3 {
				took, _ := f.transact(p, 100, 0)
				assert.Equal(f, want, broker.takeCounts(), "version %d", version)
				assert.Equal(f, time.Duration(len(want))*txnRoundTrip, took, "version %d", version)
			}

			unheld := time.Duration(len(want)-1) * txnRoundTrip
			_, firstResult := f.transact(p, 1, time.Second)
			assert.Equal(f, unheld+txnRoundTrip/16, firstResult, "the hold ends without a commit")
			_, firstResult = f.transact(p, 1, time.Second)
			assert.Equal(f, unheld, firstResult, "a record that follows a lone one is not held")
		})
	}
}

func TestSendMessagesIsNotHeldAtTheStartOfATransaction(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.transactional(2)
		p, err := f.pipe.NewSyncProducer(f.addrs(), f.conf)
		require.NoError(f, err)
		defer func() { require.NoError(f, p.Close()) }()
		var took time.Duration
		for range 2 {
			require.NoError(f, p.BeginTxn())
			began := time.Now()
			require.NoError(f, p.SendMessages([]*sarama.ProducerMessage{numbered(0), numbered(1)}))
			took = time.Since(began)
			require.NoError(f, p.CommitTxn())
		}
		assert.Equal(f, txnRoundTrip, took)
	})
}

func TestShutdownDoesNotWaitForTheCoordinatorToSettleTheStatus(t *testing.T) {
	inBubble(t, func(f *fixture) {
		p, broker := f.startTransactional(2)
		broker.reply(kmsg.Produce, mocks.Reply{Err: sarama.ErrInvalidProducerEpoch})
		broker.reply(kmsg.EndTxn, mocks.Reply{Drop: true})
		require.NoError(f, p.BeginTxn(f.Context()))
		require.NoError(f, p.Produce(f.Context(), numbered(0), nil))
		time.Sleep(2 * txnRoundTrip)

		began := time.Now()
		require.NoError(f, p.Shutdown(f.Context()))
		assert.Zero(f, time.Since(began))
	})
}

func TestTxnStatusIsSettledBeforeARefusedEpochIsReported(t *testing.T) {
	const abortable, fatal = sarama.ProducerTxnFlagAbortableError, sarama.ProducerTxnFlagFatalError
	for name, c := range map[string]struct {
		abort mocks.Reply
		want  sarama.ProducerTxnStatusFlag
	}{
		"after a timeout":   {mocks.Reply{}, abortable},
		"after a successor": {mocks.Reply{Err: sarama.ErrProducerFenced}, fatal},
		"without an answer": {mocks.Reply{Drop: true}, abortable},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				p, broker := f.startTransactional(2)
				defer func() { require.NoError(f, p.Shutdown(f.Context())) }()
				broker.reply(kmsg.Produce, mocks.Reply{Err: sarama.ErrInvalidProducerEpoch})
				broker.reply(kmsg.EndTxn, c.abort)
				require.NoError(f, p.BeginTxn(f.Context()))
				results := make(chan error, 2)
				send := func() {
					require.NoError(f, p.Produce(f.Context(), numbered(0), func(_ *sarama.ProducerMessage, err error) { results <- err }))
				}
				status := func() sarama.ProducerTxnStatusFlag {
					began := time.Now()
					defer func() { assert.Zero(f, time.Since(began)) }()
					return p.TxnStatus()
				}

				send()
				time.Sleep(txnRoundTrip * 3 / 2)
				assert.Equal(f, sarama.ProducerTxnFlagInTransaction, status(), "while the coordinator is asked")
				send()
				for range 2 {
					assert.ErrorIs(f, <-results, sarama.ErrInvalidProducerEpoch)
					assert.Equal(f, sarama.ProducerTxnFlagInError|c.want, status())
				}
			})
		})
	}
}

func TestTxnStatusIsSettledBeforeARefusedCommitReturns(t *testing.T) {
	inBubble(t, func(f *fixture) {
		p, broker := f.startTransactional(2)
		defer func() { require.NoError(f, p.Shutdown(f.Context())) }()
		broker.reply(kmsg.EndTxn, mocks.Reply{Err: sarama.ErrProducerFenced})
		require.NoError(f, p.BeginTxn(f.Context()))
		require.NoError(f, p.Produce(f.Context(), numbered(0), nil))
		require.ErrorIs(f, p.CommitTxn(f.Context()), sarama.ErrProducerFenced)
		assert.Equal(f, sarama.ProducerTxnFlagInError|sarama.ProducerTxnFlagFatalError, p.TxnStatus())
	})
}

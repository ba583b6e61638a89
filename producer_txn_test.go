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
	mu     sync.Mutex
	counts map[kmsg.Key]int
}

func (b *txnBroker) takeCounts() map[kmsg.Key]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	counts := b.counts
	b.counts = map[kmsg.Key]int{}
	return counts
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
	b := &txnBroker{counts: map[kmsg.Key]int{}}
	f.broker.Script(func(request kmsg.Request) (reply mocks.Reply) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch key := kmsg.Key(request.Key()); key {
		case kmsg.ApiVersions:
			reply.Response = txnVersions(version)
		case kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.EndTxn, kmsg.DescribeTransactions:
			b.counts[key]++
			reply.Delay = txnRoundTrip
		default:
		}
		return reply
	})
	return b
}

// txnVersions is the ApiVersions response of a cluster with the given transaction.version.
func txnVersions(version int16) *kmsg.ApiVersionsResponse {
	versions := versionsWith(nil)
	versions.FinalizedFeaturesEpoch = 1
	versions.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "transaction.version", MaxVersionLevel: version}}
	return versions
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

package integration_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
)

// txnTimeout is waited out, and must still leave time for a send.
const txnTimeout = 5 * time.Second

// Each of these has the coordinator abort the open transaction.
var endings = map[string]func(*txnFixture){
	"its timeout": func(*txnFixture) {},
	"a successor": func(f *txnFixture) { f.successor() },
	// Until the successor asks again, the coordinator's state is the same as after a timeout.
	"a successor's first attempt": func(f *txnFixture) {
		request := kmsg.NewPtrInitProducerIDRequest()
		request.TransactionalID, request.TransactionTimeoutMillis = &f.Topic, 1000
		response, err := request.RequestWith(f.Ctx, f.otherClient())
		require.NoError(f.T, err)
		require.Equal(f.T, sarama.ErrConcurrentTransactions, sarama.KError(response.ErrorCode))
	},
}

// Each of these is how a producer finds out that the coordinator has aborted its transaction.
var discoveries = map[string]func(*txnFixture) error{
	"a commit":                    func(f *txnFixture) error { return f.Producer.CommitTxn(f.Ctx) },
	"an abort":                    func(f *txnFixture) error { return f.Producer.AbortTxn(f.Ctx) },
	"a send":                      func(f *txnFixture) error { return f.errorOfSend(0) },
	"a send to another partition": func(f *txnFixture) error { return f.errorOfSend(1) },
	"an offset commit": func(f *txnFixture) error {
		offsets := map[string][]*sarama.PartitionOffsetMetadata{f.Topic: {{Offset: 1}}}
		require.NoError(f.T, f.Producer.AddOffsetsToTxn(offsets, sarama.NewConsumerGroupMetadata(f.Topic)))
		return f.Producer.CommitTxn(f.Ctx)
	},
}

func (f *txnFixture) errorOfSend(partition int32) error {
	d := f.write(partition, 1)[0]
	receive(f.fixture, d.done, "a result")
	return d.err
}

func TestATransactionThatTheCoordinatorHasAbortedIsFatal(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	for cause, end := range endings {
		for name, discover := range discoveries {
			parallel(t, fmt.Sprintf("ended by %s, found by %s", cause, name), func(t *testing.T) {
				underBothProtocols(t, 2, func(t *testing.T, f *txnFixture) {
					if cause == "its timeout" {
						f.Conf.Producer.Transaction.Timeout = txnTimeout
					}
					f.start()
					inits := f.requestCount(kmsg.InitProducerID)
					f.begin()
					f.succeed(f.write(0, 1)...)
					end(f)
					f.awaitAbortMarker()

					var code sarama.KError
					require.ErrorAs(t, discover(f), &code)
					assert.Contains(t, []sarama.KError{sarama.ErrProducerFenced, sarama.ErrInvalidProducerEpoch, sarama.ErrInvalidTxnState}, code)
					assert.Equal(t, txnFatal, f.Producer.TxnStatus())
					assert.Equal(t, inits, f.requestCount(kmsg.InitProducerID))
					f.settle(audit.NotWritten)
				})
			})
		}
	}
}

func TestSaramaCannotGoOnAfterTheTimeoutEither(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
		f.Conf.Producer.Transaction.Timeout = txnTimeout
		producer, err := sarama.NewSyncProducer(f.Cluster.Addrs(), f.Conf)
		require.NoError(t, err)
		defer func() { assert.NoError(t, producer.Close()) }()
		send := func() error { return producer.SendMessages([]*sarama.ProducerMessage{f.track(f.Message(0)).msg}) }
		require.NoError(t, producer.BeginTxn())
		require.NoError(t, send())
		f.awaitAbortMarker()

		require.Error(t, send())
		require.Error(t, producer.AbortTxn())
		assert.Equal(t, txnFatal, producer.TxnStatus())
		f.settle(audit.NotWritten)
	})
}

// awaitAbortMarker waits until partition 0 has no open transaction.
func (f *txnFixture) awaitAbortMarker() {
	f.T.Helper()
	admin := f.admin()
	f.Poll("the coordinator to abort", func() bool {
		offsets, err := admin.ListCommittedOffsets(f.Ctx, f.Topic)
		require.NoError(f.T, err)
		stable, _ := offsets.Lookup(f.Topic, 0)
		return stable.Offset > 0
	})
}

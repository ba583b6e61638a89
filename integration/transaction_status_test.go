package integration_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/audit"
)

// txnTimeout is waited out once, and must still leave time for the next transaction.
const txnTimeout = 5 * time.Second

// Each of these is how a producer finds out that the coordinator has aborted its transaction.
var discoveries = map[string]func(*txnFixture) error{
	"a commit":                    func(f *txnFixture) error { return f.Producer.CommitTxn(f.Ctx) },
	"a send":                      func(f *txnFixture) error { return f.errorOfSend(0) },
	"a send to another partition": func(f *txnFixture) error { return f.errorOfSend(1) },
	"a send and a commit": func(f *txnFixture) error {
		f.write(0, 1)
		return f.Producer.CommitTxn(f.Ctx)
	},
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

func TestTxnStatusSaysWhetherAnAbortWillWork(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	for _, cause := range []string{"its timeout", "a successor"} {
		for name, discover := range discoveries {
			parallel(t, fmt.Sprintf("ended by %s, found by %s", cause, name), func(t *testing.T) {
				underBothProtocols(t, 2, func(t *testing.T, f *txnFixture) {
					timesOut := cause == "its timeout"
					if timesOut {
						f.Conf.Producer.Transaction.Timeout = txnTimeout
					}
					f.start()
					f.begin()
					f.succeed(f.write(0, 1)...)
					id := f.attempts()[0]
					if !timesOut {
						f.successor()
					}
					f.awaitAbortMarker()

					require.Error(t, discover(f))
					if f.Producer.TxnStatus() == txnAbortable {
						require.True(t, timesOut, "a producer goes on beside its successor")
						f.abort()
						f.commitOne()
						return
					}
					assert.Equal(t, txnFatal, f.Producer.TxnStatus())
					assert.False(t, timesOut && f.implicit(), "an abort would have worked")
					f.settle(audit.NotWritten)
					f.requireFenced(id.ProducerID, id.Epoch)
				})
			})
		}
	}
}

func TestAnAbortAfterTheTimeoutWorksIfTheCoordinatorAllows(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	underBothProtocols(t, 1, func(_ *testing.T, f *txnFixture) {
		f.Conf.Producer.Transaction.Timeout = txnTimeout
		f.start()
		f.begin()
		f.succeed(f.write(0, 1)...)
		id := f.attempts()[0]
		f.awaitAbortMarker()

		err := f.Producer.AbortTxn(f.Ctx)
		f.settle(audit.NotWritten)
		if err != nil {
			f.requireFenced(id.ProducerID, id.Epoch)
			return
		}
		f.commitOne()
	})
}

// awaitAbortMarker waits until partition 0 has no open transaction.
func (f *txnFixture) awaitAbortMarker() {
	f.T.Helper()
	admin := kadm.NewClient(f.otherClient())
	f.Poll("the coordinator to abort", func() bool {
		offsets, err := admin.ListCommittedOffsets(f.Ctx, f.Topic)
		require.NoError(f.T, err)
		stable, _ := offsets.Lookup(f.Topic, 0)
		return stable.Offset > 0
	})
}

// requireFenced shows that the coordinator would not have let the producer renew its
// epoch. Under the first protocol, whether it does after a timeout depends on its release.
func (f *txnFixture) requireFenced(id int64, epoch int16) {
	f.T.Helper()
	if f.Cluster.Before(3, 0) {
		return // Without DescribeTransactions the producer does not try.
	}
	client := f.otherClient()
	request := kmsg.InitProducerIDRequest{TransactionalID: &f.Topic, TransactionTimeoutMillis: 1000, ProducerID: id, ProducerEpoch: epoch}
	var code sarama.KError
	f.Poll("the coordinator to decide", func() bool {
		response, err := request.RequestWith(f.Ctx, client)
		require.NoError(f.T, err)
		code = sarama.KError(response.ErrorCode)
		return code != sarama.ErrConcurrentTransactions
	})
	assert.Contains(f.T, []sarama.KError{sarama.ErrProducerFenced, sarama.ErrInvalidProducerEpoch}, code)
}

package integration_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const (
	txnReady     = sarama.ProducerTxnFlagReady
	txnAbortable = sarama.ProducerTxnFlagInError | sarama.ProducerTxnFlagAbortableError
	txnFatal     = sarama.ProducerTxnFlagInError | sarama.ProducerTxnFlagFatalError
)

// besideRoundTrip is long enough that offsets travel beside the records under both protocols.
const besideRoundTrip = 3 * roundTrip

// txnVersions select the first transaction protocol, and the second where the cluster has it.
var txnVersions = map[string]sarama.KafkaVersion{"first": sarama.V2_8_0_0, "newest": sarama.V4_1_0_0}

// txnFixture audits what a read-committed consumer sees, so a message counts as
// written when its transaction commits, and as absent when it aborts.
type txnFixture struct {
	*fixture
	open []*delivery
}

func newTxnFixture(t *testing.T, partitions int32, version sarama.KafkaVersion) *txnFixture {
	t.Helper()
	return txnFixtureOn(t, shared, partitions, version)
}

func txnFixtureOn(t *testing.T, cluster *kafkatest.Cluster, partitions int32, version sarama.KafkaVersion) *txnFixture {
	t.Helper()
	harness.Needs(t, harness.Transactions)
	f := &txnFixture{fixture: newFixtureOn(t, cluster, kafkatest.Topic{Partitions: partitions}).with(patient)}
	f.Conf.Version = version
	f.Conf.Producer.Transaction.ID = f.Topic
	f.Conf.Producer.Transaction.Timeout = 2 * harness.TestTimeout
	f.Conf.Producer.Transaction.Retry.Max = 10_000
	f.Conf.Producer.Transaction.Retry.Backoff = 2 * roundTrip
	f.ReadOptions = []kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadCommitted())}
	return f
}

func underBothProtocols(t *testing.T, partitions int32, test func(*testing.T, *txnFixture)) {
	t.Helper()
	for name, version := range txnVersions {
		parallel(t, name, func(t *testing.T) {
			test(t, newTxnFixture(t, partitions, version))
		})
	}
}

// implicit reports whether the producer ought to use the second protocol.
func (f *txnFixture) implicit() bool {
	f.T.Helper()
	response, err := kmsg.NewPtrApiVersionsRequest().RequestWith(f.Ctx, f.otherClient())
	require.NoError(f.T, err)
	for _, feature := range response.FinalizedFeatures {
		if feature.Name == "transaction.version" && feature.MaxVersionLevel >= 2 {
			return f.Conf.Version.IsAtLeast(sarama.V4_0_0_0)
		}
	}
	return false
}

func (f *txnFixture) begin() {
	f.T.Helper()
	require.NoError(f.T, f.Producer.BeginTxn(f.Ctx))
}

func (f *txnFixture) track(msg *sarama.ProducerMessage) *delivery {
	f.Ledger.Track(msg)
	d := &delivery{msg: msg, done: make(chan struct{})}
	f.open = append(f.open, d)
	return d
}

// write adds count messages for a partition to the open transaction.
func (f *txnFixture) write(partition int32, count int) []*delivery {
	f.T.Helper()
	deliveries := make([]*delivery, count)
	for i := range deliveries {
		deliveries[i] = f.writeMessage(f.Message(partition))
	}
	return deliveries
}

func (f *txnFixture) writeMessage(msg *sarama.ProducerMessage) *delivery {
	f.T.Helper()
	d := f.track(msg)
	require.NoError(f.T, f.Producer.Produce(f.Ctx, msg, func(_ *sarama.ProducerMessage, err error) {
		d.err = err
		close(d.done)
	}))
	return d
}

// warmUp fills the open transaction until the window to partition 0 is at its ceiling.
func (f *txnFixture) warmUp() {
	f.T.Helper()
	f.openWindowWith(f.write)
}

func (f *txnFixture) commit() {
	f.T.Helper()
	require.NoError(f.T, f.Producer.CommitTxn(f.Ctx))
	require.Equal(f.T, txnReady, f.Producer.TxnStatus())
	f.settle(audit.Written)
}

func (f *txnFixture) abort() {
	f.T.Helper()
	require.NoError(f.T, f.Producer.AbortTxn(f.Ctx))
	require.Equal(f.T, txnReady, f.Producer.TxnStatus())
	f.settle(audit.NotWritten)
}

// commitOne shows that the producer still works.
func (f *txnFixture) commitOne() {
	f.T.Helper()
	f.begin()
	f.write(0, 3)
	f.commit()
}

func (f *txnFixture) settle(outcome audit.Outcome) {
	for _, d := range f.open {
		if outcome == audit.Written {
			f.Ledger.Succeeded(d.msg)
		} else {
			f.Ledger.Failed(d.msg, outcome)
		}
	}
	f.open = nil
}

// successor starts another producer with the same transactional ID.
func (f *txnFixture) successor() *saramapipe.Producer {
	f.T.Helper()
	conf := *f.Conf
	conf.Net.Proxy.Enable = false
	successor, err := f.Pipe.NewProducer(f.Cluster.Addrs(), &conf)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { assert.NoError(f.T, successor.Shutdown(f.Ctx)) })
	return successor
}

// onNext applies a verdict to the next requests of a kind.
func (f *txnFixture) onNext(count int, key kmsg.Key, verdict func(*faultnet.Request) faultnet.Verdict) *fault {
	struck := &fault{}
	struck.release = f.link.OnRequest(func(request *faultnet.Request) faultnet.Verdict {
		if request.Key != key || struck.strikes.Load() >= int64(count) {
			return faultnet.Pass()
		}
		struck.strikes.Add(1)
		return verdict(request)
	})
	return f.inject(struck)
}

// committedOffset returns a group's stable offset for partition 0, or -1.
func (f *txnFixture) committedOffset(group string) (offset int64, metadata string) {
	f.T.Helper()
	client := f.otherClient()
	f.Poll("a stable offset", func() bool {
		request := kmsg.OffsetFetchRequest{
			Group: group, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: f.Topic, Partitions: []int32{0}}},
		}
		response, err := request.RequestWith(f.Ctx, client)
		require.NoError(f.T, err)
		if sarama.KError(response.ErrorCode) == sarama.ErrGroupIDNotFound {
			offset = -1
			return true
		}
		if response.ErrorCode != 0 || response.Topics[0].Partitions[0].ErrorCode != 0 {
			return false
		}
		partition := response.Topics[0].Partitions[0]
		if offset = partition.Offset; partition.Metadata != nil {
			metadata = *partition.Metadata
		}
		return true
	})
	return offset, metadata
}

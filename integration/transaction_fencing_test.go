package integration_test

import (
	"errors"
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

// rival takes the fixture's transactional ID with its client's default retries, and writes to a topic of its own.
type rival struct {
	*txnFixture
	topic string
}

func (f *txnFixture) rival() rival {
	return rival{f, f.CreateTopic(kafkatest.Topic{Partitions: 1})}
}

func (r rival) start(enable bool, version sarama.KafkaVersion) (sarama.SyncProducer, error) {
	conf := sarama.NewConfig()
	conf.Version, conf.Net.MaxOpenRequests = version, 1
	conf.Producer.Idempotent, conf.Producer.RequiredAcks, conf.Producer.Return.Successes = true, sarama.WaitForAll, true
	conf.Producer.Transaction.ID = r.Conf.Producer.Transaction.ID
	return saramapipe.Config{Enable: enable}.NewSyncProducer(r.Cluster.Addrs(), conf)
}

// startSarama returns stock sarama's producer, which knows only the first protocol.
func (r rival) startSarama() sarama.SyncProducer {
	r.T.Helper()
	producer, err := r.start(false, sarama.V2_8_0_0)
	require.NoError(r.T, err)
	r.T.Cleanup(func() { assert.NoError(r.T, producer.Close()) })
	return producer
}

func (r rival) beginAndSend(producer sarama.SyncProducer) error {
	return errors.Join(producer.BeginTxn(), r.send(producer))
}

func (r rival) send(producer sarama.SyncProducer) error {
	_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: r.topic, Value: sarama.StringEncoder("new")})
	return err
}

func startAndCommit(enable bool, version sarama.KafkaVersion) func(rival) error {
	return func(r rival) error {
		producer, err := r.start(enable, version)
		if err != nil {
			return err
		}
		return errors.Join(r.beginAndSend(producer), producer.CommitTxn(), producer.Close())
	}
}

// Each of these takes the ID and commits a transaction.
var takeovers = map[string]func(rival) error{
	"sarama at 2.8": startAndCommit(false, sarama.V2_8_0_0),
	"sarama at 4.1": startAndCommit(false, sarama.V4_1_0_0),
	"saramapipe":    startAndCommit(true, sarama.V4_1_0_0),
	"franz-go": func(r rival) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(r.Cluster.Addrs()...), kgo.TransactionalID(r.Conf.Producer.Transaction.ID))
		if err != nil {
			return err
		}
		defer client.Close()
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		return errors.Join(client.ProduceSync(r.Ctx, &kgo.Record{Topic: r.topic}).FirstErr(), client.EndTransaction(r.Ctx, kgo.TryCommit))
	},
}

func TestABusyInstanceGivesWayToItsSuccessor(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	for name, takeOver := range takeovers {
		parallel(t, name, func(t *testing.T) {
			underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
				r := f.rival()
				f.start()
				f.commitOne()

				successor := inBackground(func() error { return takeOver(r) })
				recoveries := 0
				for len(successor) == 0 && f.Producer.TxnStatus() != txnFatal {
					if f.transactSlowly() != nil && f.Producer.TxnStatus() == txnAbortable && f.Producer.AbortTxn(f.Ctx) == nil {
						recoveries++
					}
				}
				assert.NoError(t, receive(f.fixture, successor, "the successor"))
				assert.Zero(t, recoveries)
				require.Error(t, f.transactSlowly())
				assert.Equal(t, txnFatal, f.Producer.TxnStatus())
			})
		})
	}
}

// transactSlowly keeps a transaction open for ten round trips, and commits it.
func (f *txnFixture) transactSlowly() error {
	err := f.Producer.BeginTxn(f.Ctx)
	for n := 0; n < 10 && err == nil; n++ {
		err = f.errorOfSend(0)
	}
	if err == nil {
		err = f.Producer.CommitTxn(f.Ctx)
	}
	if err == nil {
		f.settle(audit.Written)
	} else {
		f.settle(audit.NotWritten)
	}
	return err
}

// To the coordinator, the epoch after ours with an aborted transaction looks like the result of our own abort.
func TestAnIdleInstanceStaysFencedAfterItsSuccessorHasAborted(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	for name, hidden := range map[string]bool{"a send is refused for its epoch": false, "a send fails for another reason": true} {
		parallel(t, name, func(t *testing.T) {
			underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
				r := f.rival()
				f.start()
				f.commitOne()
				successor := r.startSarama()
				require.NoError(t, r.beginAndSend(successor))
				require.NoError(t, successor.AbortTxn())

				if hidden && f.implicit() { // Under the first protocol, AddPartitionsToTxn is refused before that.
					f.refuse(sarama.ErrInvalidRecord, nth(1))
				}
				f.begin()
				require.Error(t, f.errorOfSend(0))
				assert.Error(t, f.Producer.AbortTxn(f.Ctx))
				assert.Equal(t, txnFatal, f.Producer.TxnStatus())
				assert.Error(t, f.transactSlowly())

				require.NoError(t, r.beginAndSend(successor))
				require.NoError(t, successor.CommitTxn())
			})
		})
	}
}

// Kafka aborts an open transaction on any InitProducerId with its producer ID, whatever the epoch.
func TestARepeatedRenewalSparesTheSuccessorsTransaction(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	if shared.Before(3, 0) {
		t.Skip("needs DescribeTransactions, from Kafka 3.0")
	}
	f := newTxnFixture(t, 1, txnVersions["first"])
	r := f.rival()
	f.start()
	f.refuse(sarama.ErrInvalidRecord, nth(1))
	f.begin()
	require.Error(t, f.errorOfSend(0))
	f.settle(audit.NotWritten)

	mend := make(chan func(), 1)
	f.onNext(1, kmsg.InitProducerID, func(*faultnet.Request) faultnet.Verdict {
		mend <- f.link.Silence()
		return faultnet.Drop()
	})
	aborted := inBackground(func() error { return f.Producer.AbortTxn(f.Ctx) })
	restore := receive(f.fixture, mend, "the renewal")
	successor := r.startSarama()
	require.NoError(t, r.beginAndSend(successor))
	restore()
	f.link.Cut()

	require.NoError(t, receive(f.fixture, aborted, "the abort"), "the transaction had ended")
	assert.Equal(t, txnFatal, f.Producer.TxnStatus())
	require.NoError(t, successor.CommitTxn())
}

func TestAProducerDoesNotTakeItsOwnLostRequestForASuccessor(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	for _, key := range []kmsg.Key{kmsg.EndTxn, kmsg.InitProducerID} {
		parallel(t, key.Name(), func(t *testing.T) {
			underBothProtocols(t, 1, func(t *testing.T, f *txnFixture) {
				f.start()
				if key == kmsg.InitProducerID {
					f.refuse(sarama.ErrInvalidRecord, nth(1))
				}
				f.begin()
				assert.Equal(t, key == kmsg.EndTxn, f.errorOfSend(0) == nil)

				lost := f.onOtherResponses(key, func(*faultnet.Answer) faultnet.Verdict { return faultnet.Cut() })
				aborted := inBackground(func() error { return f.Producer.AbortTxn(f.Ctx) })
				lost.await(3)
				lost.lift()
				require.NoError(t, receive(f.fixture, aborted, "the abort"))
				f.settle(audit.NotWritten)
				f.commitOne()
			})
		})
	}
}

package coordinator_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/coordinator"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/retry"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// fixture is a client, and the one broker that all of its connections lead to.
type fixture struct {
	*testing.T
	conf   *sarama.Config
	client *coordinator.Client

	// script has the outcomes of the next requests but FindCoordinator: an error code,
	// or any other error for no response. Later ones succeed.
	script    []error
	requests  []kmsg.Request
	found     []string // the keys of FindCoordinator
	epoch     int16
	described kmsg.DescribeTransactionsResponseTransactionState
	features  []kmsg.ApiVersionsResponseFinalizedFeature
}

func (f *fixture) Close()                      {}
func (f *fixture) Address() string             { return "seed:1" }
func (f *fixture) Progress() (time.Time, bool) { return time.Time{}, false }

// network leads to the fixture alone.
type network struct {
	cluster.Network
	conn cluster.Conn
}

func (network) Ready() []cluster.Conn       { return nil }
func (network) InUse() []string             { return nil }
func (n network) Share(string) cluster.Conn { return n.conn }

func (f *fixture) Do(_ context.Context, request kmsg.Request) (kmsg.Response, error) {
	response := request.ResponseKind()
	if find, ok := request.(*kmsg.FindCoordinatorRequest); ok {
		f.found = append(f.found, find.CoordinatorKey)
		return response, nil
	}
	f.requests = append(f.requests, request)
	var code sarama.KError
	if len(f.script) > 0 {
		next := f.script[0]
		f.script = f.script[1:]
		var isCode bool
		if code, isCode = errors.AsType[sarama.KError](next); !isCode {
			return nil, next
		}
	}
	switch r := response.(type) {
	case *kmsg.ApiVersionsResponse:
		r.FinalizedFeatures = f.features
		for _, key := range []kmsg.Key{kmsg.Produce, kmsg.EndTxn, kmsg.TxnOffsetCommit} {
			r.ApiKeys = append(r.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: key.Request().MaxVersion()})
		}
	case *kmsg.InitProducerIDResponse:
		r.ErrorCode, r.ProducerID, r.ProducerEpoch = int16(code), 7, f.epoch
	case *kmsg.DescribeTransactionsResponse:
		r.TransactionStates = append(r.TransactionStates, f.described)
	case *kmsg.EndTxnResponse:
		r.ErrorCode, r.ProducerID, r.ProducerEpoch = int16(code), 7, f.epoch
	case *kmsg.AddPartitionsToTxnResponse:
		for _, topic := range request.(*kmsg.AddPartitionsToTxnRequest).Topics {
			r.Topics = append(r.Topics, kmsg.AddPartitionsToTxnResponseTopic{
				Topic: topic.Topic, Partitions: []kmsg.AddPartitionsToTxnResponseTopicPartition{{ErrorCode: int16(code)}, {Partition: 1}},
			})
		}
	}
	return response, nil
}

// inBubble runs a test after Init, with ten retries of a second each.
func inBubble(t *testing.T, version sarama.KafkaVersion, txnVersion int16, want txn.Protocol, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, conf: sarama.NewConfig()}
		f.features = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "transaction.version", MaxVersionLevel: txnVersion}}
		f.conf.Version, f.conf.Producer.Transaction.ID = version, "id"
		f.client = coordinator.NewClient(cluster.Config{
			Sarama: f.conf, Directory: cluster.NewDirectory(f.conf, []string{"seed:1"}), RequestTimeout: time.Minute,
			Network: network{conn: f},
		}, retry.Policy{Max: 10, Backoff: time.Second})
		defer f.client.Close()
		protocol, err := f.client.Init(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, protocol)
		f.requests, f.found = nil, nil
		test(f)
	})
}

func explicit(t *testing.T, test func(*fixture)) {
	t.Helper()
	inBubble(t, sarama.V4_0_0_0, 1, txn.Explicit, test)
}

func TestTheProtocolDecidesWhetherEndTxnGivesAnEpoch(t *testing.T) {
	keepsEpoch := func(f *fixture) {
		f.epoch = 1
		require.Equal(f, txn.Outcome{Request: txn.EndTxn}, f.client.EndTxn(f.Context(), true))
		require.Equal(f, engine.ProducerID{ID: 7}, f.client.ProducerID())
	}
	inBubble(t, sarama.V2_4_0_0, 2, txn.FixedEpoch, keepsEpoch)
	inBubble(t, sarama.V3_8_0_0, 2, txn.Explicit, keepsEpoch)
	explicit(t, keepsEpoch)
	inBubble(t, sarama.V4_0_0_0, 2, txn.Implicit, func(f *fixture) {
		f.epoch = 1
		require.True(f, f.client.EndTxn(f.Context(), true).NewEpoch)
		f.epoch = -1
		require.Equal(f, txn.Outcome{Request: txn.EndTxn, BadEpoch: true}, f.client.EndTxn(f.Context(), true))
		require.Equal(f, engine.ProducerID{ID: 7, Epoch: 1}, f.client.ProducerID())
	})
}

func TestAnOutcomeCoversEveryAttempt(t *testing.T) {
	const fenced = sarama.ErrProducerFenced
	for name, c := range map[string]struct {
		script []error
		commit bool
		want   txn.Outcome
		finds  int
	}{
		"refused":         {[]error{fenced}, true, txn.Outcome{Err: fenced, Refused: fenced}, 0},
		"lost, refused":   {[]error{io.EOF, fenced}, true, txn.Outcome{Err: fenced, Refused: fenced, Unanswered: true, MayHaveCommitted: true}, 1},
		"a lost abort":    {[]error{io.EOF}, false, txn.Outcome{Unanswered: true}, 1},
		"NOT_COORDINATOR": {[]error{sarama.ErrNotCoordinatorForConsumer}, true, txn.Outcome{MayHaveCommitted: true}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			explicit(t, func(f *fixture) {
				f.script, c.want.Request = c.script, txn.EndTxn
				require.Equal(f, c.want, f.client.EndTxn(f.Context(), c.commit))
				require.Len(f, f.found, c.finds)
			})
		})
	}
}

func TestPartitionsThatComeMeanwhileJoinTheRetry(t *testing.T) {
	explicit(t, func(f *fixture) {
		f.script = []error{sarama.ErrConcurrentTransactions}
		start := time.Now()
		outcome := f.client.AddPartitionsToTxn(f.Context(), []txn.Partition{{Topic: "b"}}, func() ([]txn.Partition, error) {
			return []txn.Partition{{Topic: "a", Index: int32(len(f.requests))}}, nil
		})
		require.NoError(f, outcome.Err)
		require.Len(f, outcome.Partitions, 3)
		require.Equal(f, 20*time.Millisecond, time.Since(start))
		require.Equal(f, []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "a", Partitions: []int32{0, 1}}, {Topic: "b", Partitions: []int32{0}}},
			f.requests[1].(*kmsg.AddPartitionsToTxnRequest).Topics)
	})
}

func TestRetriesThatRunOutAreNoRefusal(t *testing.T) {
	explicit(t, func(f *fixture) {
		f.script = slices.Repeat([]error{sarama.ErrOffsetsLoadInProgress}, 20)
		outcome := f.client.AddPartitionsToTxn(f.Context(), []txn.Partition{{Topic: "a"}}, func() ([]txn.Partition, error) { return nil, nil })
		require.Len(f, f.requests, 11)
		require.ErrorIs(f, outcome.Err, sarama.ErrAddPartitionsToTxn)
		require.ErrorIs(f, outcome.Err, sarama.ErrOffsetsLoadInProgress)
		require.Zero(f, outcome.Refused)
	})
}

func TestAPartitionThatIsNeverListedIsNotAdded(t *testing.T) {
	explicit(t, func(f *fixture) {
		outcome := f.client.AddPartitionsToTxn(f.Context(), []txn.Partition{{Topic: "a"}, {Topic: "a", Index: 2}},
			func() ([]txn.Partition, error) { return nil, nil })
		require.ErrorIs(f, outcome.Err, sarama.ErrAddPartitionsToTxn)
		require.ErrorIs(f, outcome.Err, sarama.ErrIncompleteResponse)
		require.Zero(f, outcome.Refused)
	})
}

func TestOffsetsGoToTheirGroupsCoordinator(t *testing.T) {
	explicit(t, func(f *fixture) {
		for _, group := range []string{"g", "g", "h"} {
			require.NoError(f, f.client.AddOffsetsToTxn(f.Context(), group).Err)
			require.NoError(f, f.client.TxnOffsetCommit(f.Context(), txn.Offsets{Group: sarama.ConsumerGroupMetadata{GroupID: group}}).Err)
		}
		require.Equal(f, []string{"g", "h"}, f.found)
	})
}

func TestARecoveryRenewsTheEpochOnlyAfterATimeout(t *testing.T) {
	for name, c := range map[string]struct {
		state            string
		described, given int16
		requests         int
		want             sarama.KError
	}{
		"a timeout":                 {"CompleteAbort", 1, 1, 2, sarama.ErrNoError},
		"a successor":               {"Empty", 1, 1, 1, sarama.ErrProducerFenced},
		"a successor's abort":       {"CompleteAbort", 2, 1, 1, sarama.ErrProducerFenced},
		"a successor comes between": {"CompleteAbort", 1, 3, 2, sarama.ErrProducerFenced},
	} {
		explicit(t, func(f *fixture) {
			f.described = kmsg.DescribeTransactionsResponseTransactionState{State: c.state, ProducerID: 7, ProducerEpoch: c.described}
			f.epoch = c.given
			require.Equal(f, c.want, f.client.Recover(f.Context()).Refused, name)
			require.Len(f, f.requests, c.requests, name)
		})
	}
}

package coordinator_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
	"github.com/saramapipe/saramapipe/internal/txn"
	"github.com/saramapipe/saramapipe/internal/txn/coordinator"
)

// fixture is a client, and the one broker that all of its connections lead to.
type fixture struct {
	*testing.T
	conf   *sarama.Config
	client *coordinator.Client

	serving sync.Mutex // Init sends two requests side by side.

	// script has the outcomes of the next requests but FindCoordinator: an error code,
	// nil for a success, or any other error for no response. Later ones succeed.
	script    []error
	requests  []kmsg.Request
	found     []string // the keys of FindCoordinator
	epoch     int16
	described []kmsg.DescribeTransactionsResponseTransactionState
	features  []kmsg.ApiVersionsResponseFinalizedFeature
}

// conn leads to the fixture, and serves its source within Wake.
type conn struct {
	protocol.Conn
	fixture *fixture
	source  protocol.Source
}

func (f *fixture) connect(_ protocol.Endpoint, source protocol.Source) protocol.Conn {
	return conn{fixture: f, source: source}
}

func (conn) Stop() {}

func (c conn) Wake() {
	c.fixture.serving.Lock()
	defer c.fixture.serving.Unlock()
	call, _ := c.source.Next()
	call.MaybeWritten = true
	call.Done(c.fixture.respond(call.Request))
}

func (f *fixture) respond(request kmsg.Request) (kmsg.Response, error) {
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
		if next != nil && (!errors.As(next, &code) || code == sarama.ErrUnsupportedVersion) {
			return nil, next
		}
	}
	switch r := response.(type) {
	case *kmsg.ApiVersionsResponse:
		r.FinalizedFeatures = f.features
		for _, key := range []kmsg.Key{kmsg.Produce, kmsg.EndTxn, kmsg.TxnOffsetCommit, kmsg.DescribeTransactions} {
			r.ApiKeys = append(r.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: key.Request().MaxVersion()})
		}
	case *kmsg.InitProducerIDResponse:
		r.ErrorCode, r.ProducerID, r.ProducerEpoch = int16(code), 7, f.epoch
	case *kmsg.DescribeTransactionsResponse:
		r.TransactionStates = f.described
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
		directory := cluster.NewDirectory(f.conf, []string{"seed:1"})
		control := cluster.NewControl(f.connect, directory, time.Minute)
		defer control.Close()
		lookups := cluster.Config{Sarama: f.conf, Directory: directory, Control: control, RequestTimeout: time.Minute}
		f.client = coordinator.NewClient(lookups, retry.Policy{Max: 10, Backoff: time.Second}, retry.Policy{})
		protocol, outcome := f.client.Init(t.Context())
		require.NoError(t, outcome.Err)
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
		require.Equal(f, txn.Outcome{Request: txn.EndTxn}, untimed(f.client.EndTxn(f.Context(), true)))
		require.Equal(f, engine.ProducerID{ID: 7}, f.client.ProducerID())
	}
	inBubble(t, sarama.V2_4_0_0, 2, txn.FixedEpoch, keepsEpoch)
	inBubble(t, sarama.V3_8_0_0, 2, txn.Explicit, keepsEpoch)
	explicit(t, keepsEpoch)
	inBubble(t, sarama.V4_0_0_0, 2, txn.Implicit, func(f *fixture) {
		f.epoch = 1
		require.True(f, untimed(f.client.EndTxn(f.Context(), true)).NewEpoch)
		f.epoch = -1
		require.Equal(f, txn.Outcome{Request: txn.EndTxn, NeedsEpoch: true}, untimed(f.client.EndTxn(f.Context(), true)))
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
				require.Equal(f, c.want, untimed(f.client.EndTxn(f.Context(), c.commit)))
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

func (f *fixture) describe(state string, epoch int16, code sarama.KError) {
	f.described = []kmsg.DescribeTransactionsResponseTransactionState{{State: state, ProducerID: 7, ProducerEpoch: epoch, ErrorCode: int16(code)}}
}

func (f *fixture) keys() (keys []kmsg.Key) {
	for _, request := range f.requests {
		keys = append(keys, kmsg.Key(request.Key()))
	}
	return keys
}

func TestARenewalIsRepeatedOnlyWhileTheIDMayBeOurs(t *testing.T) {
	for name, c := range map[string]struct {
		state      string
		epoch      int16
		code, want sarama.KError
	}{
		"nothing has changed":          {state: "CompleteAbort"},
		"the first attempt was served": {state: "Empty", epoch: 1},
		"a successor is writing":       {state: "Ongoing", epoch: 1, want: sarama.ErrProducerFenced},
		"a successor has committed":    {state: "CompleteCommit", epoch: 1, want: sarama.ErrProducerFenced},
		"a later successor":            {state: "Empty", epoch: 2, want: sarama.ErrProducerFenced},
		"the ID has expired":           {code: 105, want: sarama.ErrInvalidProducerIDMapping},
	} {
		explicit(t, func(f *fixture) {
			f.describe(c.state, c.epoch, c.code)
			f.script = []error{io.EOF}
			want := []kmsg.Key{kmsg.InitProducerID, kmsg.DescribeTransactions}
			if c.want == sarama.ErrNoError {
				want = append(want, kmsg.InitProducerID)
			}
			require.Equal(f, c.want, untimed(f.client.RenewEpoch(f.Context(), true)).Refused, name)
			require.Equal(f, want, f.keys(), name)
		})
	}
}

func TestAnEpochIsRenewedWhereTheOwnerCannotBeChecked(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){
		"the broker lacks the request": func(f *fixture) { f.script = []error{sarama.ErrUnsupportedVersion} },
		"it describes nothing":         func(*fixture) {},
		"it may lack the request": func(f *fixture) {
			f.conf.ApiVersionsRequest, f.conf.Version = false, sarama.V2_8_0_0
			f.describe("Ongoing", 5, sarama.ErrNoError) // A check would fail.
		},
	} {
		explicit(t, func(f *fixture) {
			prepare(f)
			require.Equal(f, txn.Outcome{Request: txn.InitProducerID, NewEpoch: true}, untimed(f.client.RenewEpoch(f.Context(), false)), name)
		})
	}
}

func TestAnAbortThatFindsAnotherUnderWayDoesNotClaimIt(t *testing.T) {
	for first, want := range map[error]sarama.KError{io.EOF: sarama.ErrNoError, sarama.ErrConcurrentTransactions: sarama.ErrProducerFenced} {
		inBubble(t, sarama.V4_0_0_0, 2, txn.Implicit, func(f *fixture) {
			f.describe("Ongoing", 0, sarama.ErrNoError)
			f.script = []error{nil, first}
			ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond) // ends before the retry
			defer cancel()
			require.ErrorIs(f, f.client.EndTxn(ctx, false).Err, context.DeadlineExceeded)
			f.describe("CompleteAbort", 1, sarama.ErrNoError)
			require.Equal(f, want, untimed(f.client.EndTxn(f.Context(), false)).Refused, first)
		})
	}
}

func TestAnAbortUnderTheSecondProtocolNeedsAnOpenTransactionOfOurs(t *testing.T) {
	const fenced = sarama.ErrProducerFenced
	for name, c := range map[string]struct {
		state string
		epoch int16
		want  txn.Outcome
	}{
		"it is open":              {"Ongoing", 0, txn.Outcome{NewEpoch: true}},
		"it was never opened":     {"CompleteCommit", 0, txn.Outcome{NeedsEpoch: true}},
		"it is committed":         {"CompleteCommit", 1, txn.Outcome{Err: sarama.ErrInvalidTxnState, Refused: sarama.ErrInvalidTxnState}},
		"someone else aborted it": {"CompleteAbort", 1, txn.Outcome{Err: fenced, Refused: fenced}},
	} {
		inBubble(t, sarama.V4_0_0_0, 2, txn.Implicit, func(f *fixture) {
			f.describe(c.state, c.epoch, sarama.ErrNoError)
			c.want.Request = txn.EndTxn
			require.Equal(f, c.want, untimed(f.client.EndTxn(f.Context(), false)), name)
			require.Equal(f, c.want.NewEpoch, slices.Contains(f.keys(), kmsg.EndTxn), name)
		})
	}
}

func untimed(outcome txn.Outcome) txn.Outcome {
	outcome.Timing = txn.Timing{}
	return outcome
}

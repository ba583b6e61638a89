package cluster_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/cluster/topics"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// fixture is a network of brokers, and the sink of all lookups.
type fixture struct {
	*testing.T
	conf     cluster.Config
	events   chan any // what the sink was told
	replaced bool

	mu      sync.Mutex
	respond func(address string, request kmsg.Request) (kmsg.Response, error) // neither means silence
	asked   []string
	open    int
}

// fakeConn serves its source within Wake. An error is that of a dial.
type fakeConn struct {
	*fixture
	address string
	source  protocol.Source
	stop    sync.Once
}

func (f *fixture) connect(target protocol.Endpoint, source protocol.Source) protocol.Conn {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open++
	address, _ := target.Address(f.Context())
	return &fakeConn{fixture: f, address: address, source: source}
}

func (c *fakeConn) Wake() {
	call, _ := c.source.Next()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asked = append(c.asked, c.address)
	if response, err := c.respond(c.address, call.Request); response != nil || err != nil {
		call.Done(response, err)
	}
}

func (c *fakeConn) Stop() {
	c.stop.Do(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.open--
	})
}

func (*fakeConn) Reconnect(error)             {}
func (*fakeConn) Status() protocol.ConnStatus { return protocol.ConnStatus{} }

func (f *fixture) connections() int {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.open
}

// refreshed is the event of a refresh that succeeded.
type refreshed struct{ replaced bool }

func (f *fixture) MarkAllStale()                {}
func (f *fixture) BeginRefresh() engine.Refresh { return engine.Refresh{Topics: []string{"t"}} }
func (f *fixture) Refreshed(engine.Refresh, []engine.TopicMetadata) {
	f.events <- refreshed{f.replaced}
}
func (f *fixture) RefreshFailed(_ engine.Refresh, cause error)  { f.events <- cause }
func (f *fixture) SetProducerID(id engine.ProducerID, _ string) { f.events <- id }
func (f *fixture) ProducerIDFailed(cause error)                 { f.events <- cause }

func (f *fixture) UpdateBrokers(response *kmsg.MetadataResponse, replaced bool) {
	f.conf.Directory.Update(response)
	f.replaced = replaced
}

// inBubble starts with cluster "ours", whose broker "b:1" is asked before "seed:1".
func inBubble(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, events: make(chan any, 100)}
		conf := sarama.NewConfig()
		f.conf = cluster.Config{Sarama: conf, RequestTimeout: 30 * time.Second, Log: logging.Logger{To: slog.New(slog.DiscardHandler)}}
		f.forgetCluster()
		f.conf.Directory.Update(metadataOf("ours", "b"))
		t.Cleanup(func() {
			f.conf.Control.Close()
			require.Zero(t, f.connections())
		})
		test(f)
	})
}

func (f *fixture) forgetCluster() {
	f.conf.Directory = cluster.NewDirectory(f.conf.Sarama, []string{"seed:1"})
	f.conf.Control = cluster.NewControl(f.connect, f.conf.Directory, time.Minute)
}

func metadataOf(id, host string) *kmsg.MetadataResponse {
	return &kmsg.MetadataResponse{ClusterID: &id, Brokers: []kmsg.MetadataResponseBroker{{NodeID: 1, Host: host, Port: 1}}}
}

func (f *fixture) set(respond func(address string, request kmsg.Request) (kmsg.Response, error)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.respond, f.asked = respond, nil
}

func (f *fixture) always(response kmsg.Response, err error) {
	f.set(func(string, kmsg.Request) (kmsg.Response, error) { return response, err })
}

func newRequest() kmsg.Request { return kmsg.NewPtrMetadataRequest() }

func TestTheDirectoryFollowsMovesAndKeepsUnlistedBrokers(t *testing.T) {
	d := cluster.NewDirectory(sarama.NewConfig(), nil)
	require.Empty(t, d.Update(metadataOf("ours", "old")))
	require.Equal(t, []int32{1}, d.Update(metadataOf("ours", "new")))
	d.Update(&kmsg.MetadataResponse{})
	require.False(t, d.Learn(2, nil))
	_, err := d.Address(2)
	require.Equal(t, sarama.ErrBrokerNotFound, err)

	endpoints := []kmsg.ProduceResponseBroker{{NodeID: 1, Host: "stale", Port: 1}, {NodeID: 2, Host: "::1", Port: 2}}
	for id, want := range map[int32]string{1: "new:1", 2: "[::1]:2"} {
		require.True(t, d.Learn(id, endpoints))
		address, err := d.Address(id)
		require.NoError(t, err)
		require.Equal(t, want, address)
	}
}

func TestABrokerOfAnotherClusterIsRefusedOnceOursIsKnown(t *testing.T) {
	d := cluster.NewDirectory(sarama.NewConfig(), nil)
	verify := func(id string) error {
		return d.VerifyMember("b:1", nil, func(kmsg.Request) (kmsg.Response, error) { return metadataOf(id, "b"), nil })
	}
	require.NoError(t, verify("theirs"))
	d.Update(metadataOf("ours", "b"))
	require.NoError(t, verify("ours"))
	require.ErrorContains(t, verify("theirs"), "b:1 belongs to cluster theirs, not to ours")
}

func TestASilentBrokerCostsOneHedgeDelayAndIsNotAskedAgain(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.set(func(address string, _ kmsg.Request) (response kmsg.Response, _ error) {
			if address == "seed:1" {
				response = metadataOf("ours", "b")
			}
			return response, nil
		})
		hedge, start := cluster.NewHedge(f.conf), time.Now()
		for range 2 {
			_, err := hedge.Do(f.Context(), newRequest, nil)
			require.NoError(f, err)
		}
		require.Equal(f, 2100*time.Millisecond, time.Since(start))
		require.Equal(f, []string{"b:1", "seed:1", "seed:1"}, f.asked)
	})
}

func TestAHedgeEndsWithEveryCauseOrWithItsContext(t *testing.T) {
	inBubble(t, func(f *fixture) {
		hedge := cluster.NewHedge(f.conf)
		f.always(nil, io.EOF)
		_, err := hedge.Do(f.Context(), newRequest, nil)
		require.ErrorIs(f, err, sarama.ErrOutOfBrokers)
		require.ErrorIs(f, err, io.EOF)

		f.always(nil, nil)
		ctx, cancel := context.WithTimeoutCause(f.Context(), time.Second, sarama.ErrShuttingDown)
		defer cancel()
		_, err = hedge.Do(ctx, newRequest, nil)
		require.Equal(f, sarama.ErrShuttingDown, err)
	})
}

func (f *fixture) newRefresher(policy retry.Policy) *cluster.Refresher {
	return cluster.NewRefresher(cluster.RefresherConfig{Config: f.conf, Sink: f, Topics: new(topics.Store), Wanted: syncx.NewSignal(), Retry: policy})
}

// refresher returns a running refresher, and a function that has it refresh once.
func (f *fixture) refresher() (*cluster.Refresher, func() any) {
	r := f.newRefresher(retry.Policy{})
	go r.Run(f.Context())
	return r, func() any {
		r.Wanted.Notify()
		return <-f.events
	}
}

func TestAnotherClusterIsAdoptedWhenOursGivesNoResponse(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r, refresh := f.refresher()
		f.always(metadataOf("theirs", "c"), nil)
		require.True(f, refresh().(refreshed).replaced)
		require.Len(f, r.Reached, 1)
		require.False(f, refresh().(refreshed).replaced)
	})
}

func TestARefreshThatChangesNothingTurnsToAnotherBrokerEverMoreRarely(t *testing.T) {
	for brokers, switches := range map[int]int{1: 0, 3: 3} {
		inBubble(t, func(f *fixture) {
			metadata := metadataOf("ours", "b")
			for id := int32(2); len(metadata.Brokers) < brokers; id++ {
				metadata.Brokers = append(metadata.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: "b", Port: id})
			}
			_, refresh := f.refresher()
			f.always(metadata, nil)
			require.Equal(f, refreshed{}, <-f.events)
			require.Equal(f, refreshed{}, <-f.events)
			require.Equal(f, []string{"b:1", "b:1"}, f.asked, "periodic ones do not count")
			for range 50 { // It turns after about 0, 1, 3 and 7 s.
				refresh()
				time.Sleep(100 * time.Millisecond)
			}
			require.Len(f, slices.Compact(slices.Clone(f.asked)), switches+1)
			require.Len(f, slices.Compact(slices.Sorted(slices.Values(f.asked))), brokers, "each gets a turn")
		})
	}
}

func TestLookupsThatComeTogetherShareARequestAndFailApart(t *testing.T) {
	inBubble(t, func(f *fixture) {
		metadata := metadataOf("ours", "b")
		metadata.Topics = []kmsg.MetadataResponseTopic{
			{Topic: kmsg.StringPtr("good"), Partitions: []kmsg.MetadataResponseTopicPartition{{Partition: 1, Leader: 1}, {Leader: 1}}},
			{Topic: kmsg.StringPtr("denied"), ErrorCode: int16(sarama.ErrTopicAuthorizationFailed)},
		}
		f.always(metadata, nil)
		r := f.newRefresher(retry.Policy{Max: 3})
		lists := cluster.NewLists(f.Context(), r)
		var lookups sync.WaitGroup
		for topic, want := range map[string]error{
			"good": nil, "denied": sarama.ErrTopicAuthorizationFailed, "left out": sarama.ErrUnknownTopicOrPartition,
			"": sarama.ErrInvalidTopic, strings.Repeat("x", 1<<15): sarama.ErrInvalidTopic,
		} {
			lookups.Go(func() {
				_, err := lists.LookUp(topic, topics.All)
				assert.ErrorIs(f, err, want)
			})
		}
		synctest.Wait()
		go r.Run(f.Context())
		lookups.Wait()
		require.Len(f, f.asked, 1)
		require.Equal(f, []int32{0, 1}, r.Topics.Get("good").Lists[topics.All])
	})
}

func TestATopicThatOneBrokerHasNotHeardOfIsLookedUpAtAnother(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.set(func(address string, request kmsg.Request) (kmsg.Response, error) {
			metadata := metadataOf("ours", "b")
			metadata.Brokers = append(metadata.Brokers, kmsg.MetadataResponseBroker{NodeID: 2, Host: "b", Port: 2})
			topic := kmsg.MetadataResponseTopic{Topic: request.(*kmsg.MetadataRequest).Topics[0].Topic}
			if address == "b:1" {
				topic.ErrorCode = int16(sarama.ErrUnknownTopicOrPartition)
			} else {
				topic.Partitions = []kmsg.MetadataResponseTopicPartition{{Leader: 2}}
			}
			metadata.Topics = append(metadata.Topics, topic)
			return metadata, nil
		})
		r := f.newRefresher(retry.Policy{Max: 1})
		go r.Run(f.Context())
		partitions, err := cluster.NewLists(f.Context(), r).LookUp("new", topics.All)
		require.NoError(f, err)
		require.Equal(f, []int32{0}, partitions)
		require.Equal(f, []string{"b:1", "b:2"}, f.asked)
	})
}

func TestBootstrapKeepsToMetadataRetryAndTimeout(t *testing.T) {
	second := func(int, int) time.Duration { return time.Second }
	for _, c := range []struct {
		policy   retry.Policy
		timeout  time.Duration
		cause    error
		attempts int
	}{
		{retry.Policy{Max: 3, Backoff: time.Second}, 0, io.EOF, 4},
		{retry.Policy{Max: 3, Backoff: time.Second}, 1500 * time.Millisecond, io.EOF, 2},
		{retry.Policy{Max: 3, BackoffFunc: second}, 1500 * time.Millisecond, io.EOF, 2},
		{retry.Policy{Max: 3, Backoff: time.Second}, 0, sarama.ErrSASLAuthenticationFailed, 1},
		{retry.Policy{Max: 3, Backoff: time.Second}, 0, sarama.Wrap(sarama.ErrSASLAuthenticationFailed, io.EOF), 4},
	} {
		inBubble(t, func(f *fixture) {
			f.conf.Sarama.Metadata.Timeout = c.timeout
			f.forgetCluster()
			f.always(nil, c.cause)
			err := f.newRefresher(c.policy).Bootstrap(f.Context())
			require.ErrorContains(f, err, c.cause.Error())
			require.Equal(f, c.attempts > 1, errors.Is(err, sarama.ErrOutOfBrokers))
			require.Len(f, f.asked, c.attempts)
		})
	}
}

func TestRequireRetriesOnlyWhatCanPass(t *testing.T) {
	for code, attempts := range map[sarama.KError]int{sarama.ErrOffsetsLoadInProgress: 3, sarama.ErrClusterAuthorizationFailed: 1} {
		inBubble(t, func(f *fixture) {
			f.always(&kmsg.InitProducerIDResponse{ErrorCode: int16(code)}, nil)
			ids := &cluster.ProducerIDs{Config: f.conf, Sink: f}
			f.conf.Directory.Update(metadataOf("", "b"))
			require.Equal(f, code, ids.Require(f.Context(), retry.Policy{Max: 2, Backoff: time.Second}))
			require.Len(f, f.asked, attempts)
		})
	}
}

func TestAnOptionalProducerIDIsAskedForUntilItComes(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.always(nil, io.EOF)
		ids := &cluster.ProducerIDs{Config: f.conf, Sink: f, Wanted: syncx.NewSignal(), Reached: syncx.NewSignal(), Optional: true}
		f.conf.Directory.Update(metadataOf("", "b"))
		go ids.Run(f.Context())
		require.Zero(f, f.connections(), "it waits for the cluster to be reached")
		ids.Reached.Notify()
		time.Sleep(time.Hour)
		require.Empty(f, f.events, "a failure that may pass is not reported")

		f.always(&kmsg.InitProducerIDResponse{ErrorCode: int16(sarama.ErrClusterAuthorizationFailed)}, nil)
		require.Equal(f, sarama.ErrClusterAuthorizationFailed, <-f.events)

		f.always(&kmsg.InitProducerIDResponse{ProducerID: 7}, nil)
		start := time.Now()
		ids.Reached.Notify()
		require.Equal(f, engine.ProducerID{ID: 7}, <-f.events)
		require.Zero(f, time.Since(start))
	})
}

func TestAControlConnectionIsCheckedOnceAndClosedWhenIdle(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var keys []kmsg.Key
		f.set(func(address string, request kmsg.Request) (kmsg.Response, error) {
			if keys = append(keys, kmsg.Key(request.Key())); request.Key() != kmsg.Metadata.Int16() {
				return request.ResponseKind(), nil
			}
			return metadataOf(map[string]string{"b:1": "ours", "c:1": "theirs"}[address], "b"), nil
		})
		_, _, err := f.conf.Ask(f.Context(), "c:1", kmsg.NewPtrEndTxnRequest())
		require.ErrorIs(f, err, cluster.ErrWrongCluster)
		require.Zero(f, f.connections())

		for range 2 {
			_, _, err = f.conf.Ask(f.Context(), "b:1", kmsg.NewPtrEndTxnRequest())
			require.NoError(f, err)
		}
		require.Equal(f, []kmsg.Key{kmsg.Metadata, kmsg.Metadata, kmsg.EndTxn, kmsg.EndTxn}, keys)

		for _, idle := range []time.Duration{time.Minute, 10 * time.Second} { // a coordinator's, and then a lookup's
			_, err = cluster.NewHedge(f.conf).Do(f.Context(), newRequest, nil)
			require.NoError(f, err)
			time.Sleep(idle - time.Millisecond)
			require.Equal(f, 1, f.connections())
			time.Sleep(time.Millisecond)
			require.Zero(f, f.connections())
		}
	})
}

func TestOnlyAConnectionFromBeforeARefusalMakesRoom(t *testing.T) {
	inBubble(t, func(f *fixture) {
		_, refresh := f.refresher()
		f.always(metadataOf("ours", "b"), nil)
		before := time.Now()
		refresh()
		f.conf.Control.MakeRoom(f.Context(), "b:1", before)
		require.Equal(f, before, time.Now(), "it has paused")
		require.Equal(f, 1, f.connections())

		f.conf.Control.MakeRoom(f.Context(), "b:1", before.Add(time.Nanosecond))
		require.Zero(f, f.connections())
	})
}

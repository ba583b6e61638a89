package cluster_test

import (
	"context"
	"io"
	"log"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/logging"
	"github.com/saramapipe/saramapipe/internal/retry"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// fixture is a network of brokers, and the sink of all lookups.
type fixture struct {
	*testing.T
	conf   cluster.Config
	events chan any // what the sink was told

	mu      sync.Mutex
	respond func(address string, request kmsg.Request) (kmsg.Response, error) // neither means silence
	asked   []string
	open    int
}

type fakeConn struct {
	*fixture
	address string
	closed  chan struct{}
}

func (c *fakeConn) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	c.mu.Lock()
	c.asked = append(c.asked, c.address)
	response, err := c.respond(c.address, request)
	c.mu.Unlock()
	if response != nil || err != nil {
		return response, err
	}
	select {
	case <-ctx.Done():
	case <-c.closed:
	}
	return nil, io.ErrClosedPipe
}

func (c *fakeConn) WrittenAt() time.Time { return time.Time{} }

func (c *fakeConn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	close(c.closed)
}

func (f *fixture) dial(address string, _ cluster.Verify) cluster.Conn {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open++
	return &fakeConn{f, address, make(chan struct{})}
}

func (f *fixture) MarkAllStale()                                { f.events <- "stale" }
func (f *fixture) BeginRefresh() engine.Refresh                 { return engine.Refresh{Topics: []string{"t"}} }
func (f *fixture) RefreshFailed(_ engine.Refresh, cause error)  { f.events <- cause }
func (f *fixture) SetProducerID(id engine.ProducerID, _ string) { f.events <- id }
func (f *fixture) ProducerIDFailed(cause error)                 { f.events <- cause }

func (f *fixture) ApplyMetadata(m cluster.Metadata) {
	f.conf.Directory.Update(m.Response)
	f.events <- m
}

// inBubble starts with cluster "ours", whose broker "b:1" is asked before "seed:1".
func inBubble(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, events: make(chan any, 100)}
		conf := sarama.NewConfig()
		f.conf = cluster.Config{
			Sarama: conf, Directory: cluster.NewDirectory(conf, []string{"seed:1"}), Dial: f.dial,
			RequestTimeout: 30 * time.Second, Log: logging.Logger{Out: log.New(io.Discard, "", 0)},
		}
		f.conf.Directory.Update(metadataOf("ours", "b"))
		t.Cleanup(func() {
			synctest.Wait()
			require.Zero(t, f.open, "connections left open")
		})
		test(f)
	})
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
		return d.VerifyMember("b:1", func(kmsg.Request) (kmsg.Response, error) { return metadataOf(id, "b"), nil })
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
		defer hedge.Close()
		for range 2 {
			_, err := hedge.Do(f.Context(), newRequest, nil)
			require.NoError(f, err)
			require.Equal(f, 1, f.open)
		}
		require.Equal(f, 300*time.Millisecond, time.Since(start))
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

// refresher returns a running refresher, and a function that has it refresh once.
func (f *fixture) refresher() (*cluster.Refresher, func() any) {
	r := &cluster.Refresher{Config: f.conf, Sink: f, Wanted: syncx.NewSignal(), Recovered: syncx.NewSignal(), RefreshClient: func(...string) {}}
	go r.Run(f.Context())
	return r, func() any {
		r.Wanted.Notify()
		return <-f.events
	}
}

func TestAnotherClusterIsAdoptedAtTheThirdRefreshInARow(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r, refresh := f.refresher()
		f.always(metadataOf("theirs", "c"), nil)
		for range 2 {
			require.ErrorContains(f, refresh().(error), "belongs to cluster theirs")
			require.Empty(f, r.Recovered)
		}
		require.True(f, refresh().(cluster.Metadata).Replaced)
		require.Len(f, r.Recovered, 1)
		require.False(f, refresh().(cluster.Metadata).Replaced)
	})
}

func TestARefreshThatChangesNothingTurnsToAnotherBrokerUnlessPeriodic(t *testing.T) {
	inBubble(t, func(f *fixture) {
		_, refresh := f.refresher()
		f.always(metadataOf("ours", "b"), nil)
		refresh()
		require.Equal(f, "stale", <-f.events)
		for range 3 {
			refresh()
		}
		require.Equal(f, []string{"b:1", "b:1", "b:1", "seed:1"}, f.asked)
	})
}

func TestRequireRetriesOnlyWhatCanPass(t *testing.T) {
	for code, attempts := range map[sarama.KError]int{sarama.ErrOffsetsLoadInProgress: 3, sarama.ErrClusterAuthorizationFailed: 1} {
		inBubble(t, func(f *fixture) {
			f.always(&kmsg.InitProducerIDResponse{ErrorCode: int16(code)}, nil)
			ids := &cluster.ProducerIDs{Config: f.conf, Sink: f}
			require.Equal(f, code, ids.Require(f.Context(), retry.Policy{Max: 2, Backoff: time.Second}))
			require.Len(f, f.asked, attempts)
		})
	}
}

func TestAnOptionalProducerIDIsAskedForUntilItComes(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.always(nil, io.EOF)
		ids := &cluster.ProducerIDs{Config: f.conf, Sink: f, Wanted: syncx.NewSignal(), Recovered: syncx.NewSignal()}
		ids.Wanted.Notify()
		go ids.Run(f.Context())
		time.Sleep(time.Hour)
		require.Empty(f, f.events, "a failure that may pass is not reported")

		f.always(&kmsg.InitProducerIDResponse{ErrorCode: int16(sarama.ErrClusterAuthorizationFailed)}, nil)
		require.Equal(f, sarama.ErrClusterAuthorizationFailed, <-f.events)

		f.always(&kmsg.InitProducerIDResponse{ProducerID: 7}, nil)
		start := time.Now()
		ids.Recovered.Notify()
		require.Equal(f, engine.ProducerID{ID: 7}, <-f.events)
		require.Zero(f, time.Since(start))
	})
}

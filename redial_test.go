package saramapipe_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

const redialRoundTrip = 70 * time.Millisecond

// redialling is a producer that has closed its idle connection to a cluster with an ID.
type redialling struct {
	sarama.SyncProducer

	mu        sync.Mutex
	clusterID string
	adjust    func(kmsg.Request, *mocks.Reply)
}

// metadataWithClusterID returns a source of the mock broker's metadata, which has no cluster ID of its own.
func (f *fixture) metadataWithClusterID() func(clusterID string) kmsg.Response {
	client := f.client()
	broker, err := f.pipe.NewAsyncBroker(client, mocks.BrokerID)
	require.NoError(f, err)
	listed, err := broker.Do(f.Context(), kmsg.NewPtrMetadataRequest())
	require.NoError(f, err)
	require.NoError(f, broker.Close())
	require.NoError(f, client.Close())
	return func(clusterID string) kmsg.Response {
		metadata := *listed.(*kmsg.MetadataResponse)
		metadata.ClusterID = &clusterID
		return &metadata
	}
}

func (f *fixture) startRedialling() *redialling {
	r := &redialling{clusterID: "ours", adjust: func(kmsg.Request, *mocks.Reply) {}}
	metadataOf := f.metadataWithClusterID()
	f.broker.Script(func(request kmsg.Request) mocks.Reply {
		r.mu.Lock()
		defer r.mu.Unlock()
		reply := mocks.Reply{Delay: redialRoundTrip}
		if request.Key() == kmsg.Metadata.Int16() {
			reply.Response = metadataOf(r.clusterID)
		}
		r.adjust(request, &reply)
		return reply
	})
	f.pipe.IdleTimeout = time.Second
	p, err := f.pipe.NewSyncProducer(f.addrs(), f.conf)
	require.NoError(f, err)
	r.SyncProducer = p
	f.Cleanup(func() { assert.NoError(f, r.Close()) })
	require.NoError(f, r.send(0))
	time.Sleep(2 * f.pipe.IdleTimeout)
	return r
}

func (r *redialling) send(n int) error {
	_, _, err := r.SendMessage(numbered(n))
	return err
}

func (r *redialling) become(clusterID string, adjust func(kmsg.Request, *mocks.Reply)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clusterID, r.adjust = clusterID, adjust
}

func TestARedialChecksTheClusterInTheRoundTripOfApiVersions(t *testing.T) {
	for name, adjust := range map[string]func(kmsg.Request, *mocks.Reply){
		"in order": func(kmsg.Request, *mocks.Reply) {},
		"behind a proxy that reorders": func(request kmsg.Request, reply *mocks.Reply) {
			if reply.Reorder = true; request.Key() == kmsg.Metadata.Int16() {
				reply.Delay /= 2
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				r := f.startRedialling()
				r.become("ours", adjust)
				began := time.Now()
				require.NoError(f, r.send(1))
				assert.Equal(f, 2*redialRoundTrip, time.Since(began))
			})
		})
	}
}

func TestARedialThatReachesAnotherClusterSendsNoRecord(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Retry.Max = 0
		r := f.startRedialling()
		r.become("theirs", func(kmsg.Request, *mocks.Reply) {})
		require.ErrorIs(f, r.send(1), saramapipe.ErrWrongCluster)
		f.requireLog(1)
	})
}

func TestARedialSurvivesABrokerThatHasLostAVersion(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const newest = 4
		r := f.startRedialling()
		r.become("ours", func(request kmsg.Request, reply *mocks.Reply) {
			switch key := kmsg.Key(request.Key()); {
			case key == kmsg.ApiVersions:
				reply.Response = versionsWith(map[kmsg.Key]int16{kmsg.Metadata: newest})
			case key == kmsg.Metadata && request.GetVersion() > newest:
				reply.Drop, reply.HangUp = true, true
			}
		})
		require.NoError(f, r.send(1))
		f.requireLog(2)
	})
}

// Another client may take the place of a lost connection, where a broker limits them.
func TestAControlConnectionMakesWayForTheRecordsOfItsBroker(t *testing.T) {
	inBubble(t, func(f *fixture) {
		g := f.behindGateway(0)
		p := f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))

		g.locked(func() { g.limit = 1 })
		g.cut(func(number int) bool { return number == firstProduceDial })
		require.NoError(f, <-f.send(p, numbered(1)))
		f.requireLog(2)
	})
}

func TestLookupsAndTransactionsGoOnAtABrokerThatTakesNoFurtherConnection(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.idempotent()
		f.conf.Producer.Transaction.ID = "id"
		g := f.behindGateway(0)
		p, err := f.pipe.NewSyncProducer(f.addrs(), f.conf)
		require.NoError(f, err)
		defer func() { require.NoError(f, p.Close()) }()
		commit := func(n int) {
			require.NoError(f, p.BeginTxn())
			require.NoError(f, p.SendMessages([]*sarama.ProducerMessage{numbered(n)}))
			require.NoError(f, p.CommitTxn())
		}
		commit(0)

		g.locked(func() { g.limit = 1 })
		g.cut(func(number int) bool { return number == controlDial })
		g.locked(func() { g.next = &mocks.Reply{Err: sarama.ErrNotLeaderForPartition} })
		commit(1)
		f.requireLog(2)
	})
}

func TestASearchOfTheLogOpensNoConnectionOfItsOwn(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.RequiredAcks = sarama.WaitForAll
		_, dials := f.threeAddresses(0)
		metadata := f.metadataWithClusterID()("ours").(*kmsg.MetadataResponse)
		metadata.Topics[0].AuthorizedOperations = 1 << kmsg.ACLOperationRead
		var produces, fetches atomic.Int64
		f.broker.Script(func(request kmsg.Request) mocks.Reply {
			switch kmsg.Key(request.Key()) {
			case kmsg.ApiVersions:
				return mocks.Reply{Response: versionsWith(nil)}
			case kmsg.Metadata:
				response := *metadata
				return mocks.Reply{Response: &response}
			case kmsg.Produce:
				lost := produces.Add(1) == 2
				return mocks.Reply{Drop: lost, HangUp: lost}
			case kmsg.Fetch:
				fetches.Add(1)
				fallthrough
			case kmsg.ListOffsets:
				return mocks.Reply{Response: request.ResponseKind()}
			default:
				return mocks.Reply{}
			}
		})
		p := f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		before := dials.Load()
		require.NoError(f, <-f.send(p, numbered(1)))
		assert.Positive(f, fetches.Load())
		assert.Equal(f, before+1, dials.Load(), "the records' redial")
	})
}

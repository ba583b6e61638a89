package saramapipe_test

import (
	"sync"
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

func (f *fixture) startRedialling() *redialling {
	r := &redialling{clusterID: "ours", adjust: func(kmsg.Request, *mocks.Reply) {}}
	broker, err := f.pipe.NewAsyncBroker(f.client(), mocks.BrokerID)
	require.NoError(f, err)
	listed, err := broker.Do(f.Context(), kmsg.NewPtrMetadataRequest())
	require.NoError(f, err)
	require.NoError(f, broker.Close())
	f.broker.Script(func(request kmsg.Request) mocks.Reply {
		r.mu.Lock()
		defer r.mu.Unlock()
		reply := mocks.Reply{Delay: redialRoundTrip}
		if request.Key() == kmsg.Metadata.Int16() {
			metadata := *listed.(*kmsg.MetadataResponse)
			metadata.ClusterID = new(r.clusterID)
			reply.Response = &metadata
		}
		r.adjust(request, &reply)
		return reply
	})
	f.pipe.IdleTimeout = time.Second
	r.SyncProducer, err = f.pipe.NewSyncProducer(f.addrs(), f.conf)
	require.NoError(f, err)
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
				versions := apiVersionsWith(kmsg.ApiVersionsResponseFinalizedFeature{}).(*kmsg.ApiVersionsResponse)
				versions.ApiKeys[kmsg.Metadata].MaxVersion, reply.Response = newest, versions
			case key == kmsg.Metadata && request.GetVersion() > newest:
				reply.Drop, reply.HangUp = true, true
			}
		})
		require.NoError(f, r.send(1))
		f.requireLog(2)
	})
}

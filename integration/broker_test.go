package integration_test

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

func TestAsyncBrokerGivesEachGoroutineItsOwnResponse(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	broker := f.startBroker()
	before := f.link.Stats().Accepted

	var callers sync.WaitGroup
	for caller := range 32 {
		callers.Go(func() {
			for i := range 20 {
				name := fmt.Sprintf("%s-absent-%d-%d", f.Topic, caller, i)
				response, err := broker.Do(f.Ctx, describe(name))
				if assert.NoError(t, err) {
					assert.Equal(t, name, *response.(*kmsg.MetadataResponse).Topics[0].Topic)
				}
			}
		})
	}
	callers.Wait()
	assert.Equal(t, 1, f.link.Stats().Accepted-before, "they share one connection")
}

func TestAsyncBrokerFailsAFullWindowInOrderWhenOneRequestExpires(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.Pipe.MaxInFlight, f.Pipe.RequestTimeout = window, expiry
	broker := f.startBroker()
	refreshes := f.requestCount(kmsg.Metadata)

	unanswered := f.onOtherResponses(kmsg.ListGroups, func(*faultnet.Answer) faultnet.Verdict { return faultnet.Drop() })
	failed := make(chan int, window)
	for i := range window {
		require.NoError(t, broker.Send(f.Ctx, kmsg.NewPtrListGroupsRequest(), func(_ kmsg.Response, err error) {
			assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
			failed <- i
		}))
	}
	unanswered.await(window)
	assert.False(t, broker.Ready())
	handshakes := f.requestCount(kmsg.ApiVersions)
	for i := range window {
		assert.Equal(t, i, receive(f, failed, "a failure"))
	}
	f.awaitWire("a metadata refresh", func() bool { return f.requestCount(kmsg.Metadata) > refreshes })

	_, err := broker.Do(f.Ctx, describe(f.Topic))
	require.NoError(t, err)
	assert.Equal(t, saramapipe.StateReady, broker.State())
	assert.Greater(t, f.requestCount(kmsg.ApiVersions), handshakes, "the versions went with the connection")
	assert.Equal(t, window, f.requestCount(kmsg.ListGroups), "nothing is sent twice")
}

func TestAsyncBrokerCloseFailsWhatIsUnfinished(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	broker := f.startBroker()

	held := f.holdMetadata()
	unfinished := inBackground(func() error {
		_, err := broker.Do(f.Ctx, describe(f.Topic))
		return err
	})
	held.await(1)
	require.NoError(t, broker.Close())
	held.lift()
	assert.ErrorIs(t, receive(f, unfinished, "the request to fail"), saramapipe.ErrBrokerClosed)
	_, err := broker.Do(f.Ctx, describe(f.Topic))
	assert.ErrorIs(t, err, saramapipe.ErrBrokerClosed)
}

func (f *fixture) startBroker() *saramapipe.AsyncBroker {
	f.T.Helper()
	broker, err := f.Pipe.NewAsyncBroker(f.saramaClient(), f.leader(0).ID)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { assert.NoError(f.T, broker.Close()) })
	return broker
}

func describe(topic string) *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
}

package saramapipe

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

func TestCorrelationIDsWrapWithoutTurningNegative(t *testing.T) {
	q := inflightQueue{ring: make([]*call, 3), ids: correlationIDs{next: math.MaxInt32 - 1}}
	calls := map[int32]*call{}
	for _, want := range []int32{math.MaxInt32 - 1, math.MaxInt32, 0} {
		calls[want] = &call{Call: &protocol.Call{Request: kmsg.NewPtrMetadataRequest()}}
		require.Equal(t, want, q.register(calls[want], q.throttledUntil, timeouts{}))
	}
	for id, want := range calls {
		got, err := q.match(id)
		require.NoError(t, err)
		require.Same(t, want, got)
		require.True(t, q.ids.wasIssued(id))
	}
	for _, id := range []int32{math.MaxInt32 - 2, 1, -1} {
		require.False(t, q.ids.wasIssued(id))
	}
}

func TestAResponseMatchesOneCallOnce(t *testing.T) {
	q := inflightQueue{ring: make([]*call, 2)}
	register := func(request kmsg.Request) *call {
		c := &call{Call: &protocol.Call{Request: request}}
		q.register(c, q.throttledUntil, timeouts{})
		return c
	}
	older, newer := register(kmsg.NewPtrMetadataRequest()), register(kmsg.NewPtrMetadataRequest())
	got, err := q.match(newer.id)
	require.NoError(t, err)
	require.Same(t, newer, got)
	q.setResponse(newer, kmsg.NewPtrMetadataResponse(), q.throttledUntil)
	popped, _ := q.pop(false)
	require.Nil(t, popped, "it waits for the older one")
	_, err = q.match(newer.id)
	require.ErrorContains(t, err, "correlation ID 1")

	withoutAcks := register(&kmsg.ProduceRequest{Acks: 0})
	got, err = q.match(withoutAcks.id)
	require.NoError(t, err)
	require.Nil(t, got, "a response to acks=0 is ignored")
	_, err = q.match(withoutAcks.id + 1)
	require.Error(t, err)
	got, _ = q.match(older.id)
	require.Same(t, older, got)
}

package buffer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/buffer"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

func TestTheMessageThatCrossesTheLimitIsLetIn(t *testing.T) {
	a := buffer.NewAccount(100)
	group := a.Add(99)
	require.True(t, a.HasRoom())
	a.Add(500)
	a.Adjust(-100)
	require.False(t, a.HasRoom())
	require.Equal(t, []int{2, 499}, []int{a.Messages(), a.Bytes()})

	room := a.WhenRoom()
	a.Remove(group, 1, 99)
	require.False(t, syncx.IsClosed(room), "it is still full")
	a.Remove(group, 1, 400)
	require.True(t, syncx.IsClosed(room))
}

func TestSendersCanBeWokenWithoutRoom(t *testing.T) {
	a := buffer.NewAccount(1)
	a.Add(1)
	room := a.WhenRoom()
	a.WakeSenders()
	require.True(t, syncx.IsClosed(room))
	require.False(t, syncx.IsClosed(a.WhenRoom()))
}

func TestAFlushWaitsForAllEarlierMessagesAndNoLaterOne(t *testing.T) {
	a := buffer.NewAccount(100)
	require.True(t, syncx.IsClosed(a.WhenDelivered()))
	first := a.Add(1)
	afterFirst := a.WhenDelivered()
	second := a.Add(1)
	afterSecond := a.WhenDelivered()
	require.Equal(t, afterSecond, a.WhenDelivered(), "a Flush with nothing new adds no group")
	a.Add(1)

	a.Remove(second, 1, 1)
	require.False(t, syncx.IsClosed(afterSecond))
	a.Remove(first, 1, 1)
	require.True(t, syncx.IsClosed(afterFirst))
	require.True(t, syncx.IsClosed(afterSecond))
}

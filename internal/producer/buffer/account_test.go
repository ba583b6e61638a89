package buffer_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/producer/buffer"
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

	a.Remove(group, 1, 99)
	require.False(t, a.HasRoom())
	a.Remove(group, 1, 400)
	require.True(t, a.HasRoom())
}

func TestOnlyAsManyWaitersWakeAsFit(t *testing.T) {
	a := buffer.NewAccount(100)
	group := a.Add(100)
	var line []*buffer.Waiter
	left := map[int]error{}
	for i := range 4 {
		line = append(line, a.Wait(60, func(group *buffer.FlushGroup, err error) {
			require.NotContains(t, left, i)
			require.Equal(t, err == nil, group != nil)
			left[i] = err
		}))
	}
	a.Refuse(line[1], context.Canceled)
	a.AdmitWaiters()
	require.Equal(t, 3, a.Waiting(), "it is still full")

	a.Remove(group, 1, 100)
	a.AdmitWaiters()
	require.Equal(t, []int{1, 2, 120}, []int{a.Waiting(), a.Messages(), a.Bytes()})
	require.NotContains(t, left, 3)

	a.Refuse(line[0], context.Canceled) // too late
	a.RefuseWaiters(context.DeadlineExceeded)
	require.Equal(t, map[int]error{0: nil, 1: context.Canceled, 2: nil, 3: context.DeadlineExceeded}, left)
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

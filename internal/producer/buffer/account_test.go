package buffer_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/producer/buffer"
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

func isDelivered(group *buffer.FlushGroup) bool {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return group.Await(ended) == nil
}

func TestAStuckMessageKeepsNoLaterGroupInMemory(t *testing.T) {
	a := buffer.NewAccount(100)
	a.Add(1)
	a.Flush()
	later := weak.Make(a.Add(1))
	a.Flush()
	a.Remove(later.Value(), 1, 1)
	runtime.GC()
	require.Nil(t, later.Value())
	require.False(t, isDelivered(a.Flush()))
}

func TestAFlushWaitsForAllEarlierMessagesAndNoLaterOne(t *testing.T) {
	a := buffer.NewAccount(100)
	require.True(t, isDelivered(a.Flush()))
	first := a.Add(1)
	afterFirst := a.Flush()
	second := a.Add(1)
	afterSecond := a.Flush()
	require.Same(t, afterSecond, a.Flush(), "a Flush with nothing new adds no group")
	a.Add(1)

	a.Remove(second, 1, 1)
	require.False(t, isDelivered(afterSecond))
	a.Remove(first, 1, 1)
	require.True(t, isDelivered(afterFirst))
	require.True(t, isDelivered(afterSecond))
}

func TestCreditCountsLikeAnyOtherMessage(t *testing.T) {
	a := buffer.NewAccount(100)
	require.Nil(t, a.AddOnCredit(1))
	group := a.Add(30)
	a.GrantCredit()
	require.Same(t, group, a.AddOnCredit(60))
	require.Nil(t, a.AddOnCredit(11))
	require.Same(t, group, a.AddOnCredit(10))
	require.Equal(t, []int{3, 100}, []int{a.Messages(), a.Bytes()})
	require.False(t, a.HasRoom())

	a.Remove(group, 2, 90)
	delivered := a.Flush()
	require.False(t, isDelivered(delivered))
	a.Remove(group, 1, 10)
	require.True(t, isDelivered(delivered))
	require.Equal(t, []int{0, 0}, []int{a.Messages(), a.Bytes()})
}

func TestCreditEndsWithWhateverElseTakesRoomOrEndsAGroup(t *testing.T) {
	for name, end := range map[string]func(*buffer.Account){
		"Add":          func(a *buffer.Account) { a.Add(1) },
		"Adjust":       func(a *buffer.Account) { a.Adjust(1) },
		"Flush":        func(a *buffer.Account) { a.Flush() },
		"RevokeCredit": (*buffer.Account).RevokeCredit,
	} {
		a := buffer.NewAccount(100)
		a.GrantCredit()
		require.NotNil(t, a.AddOnCredit(1), name)
		end(a)
		require.Nil(t, a.AddOnCredit(1), name)
	}
}

func TestSendersTogetherTakeNoMoreThanTheCredit(t *testing.T) {
	const limit = 100_000
	a := buffer.NewAccount(limit)
	var taken atomic.Int64
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for taken.Load() < limit {
				if a.AddOnCredit(1) != nil {
					taken.Add(1)
				}
			}
		})
	}
	for a.HasRoom() {
		a.RevokeCredit()
		a.GrantCredit()
		runtime.Gosched()
	}
	senders.Wait()
	require.Equal(t, []int{limit, limit, limit}, []int{int(taken.Load()), a.Messages(), a.Bytes()})
}

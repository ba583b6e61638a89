package saramaclient

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
)

// lookTimeout bounds the wait for a client whose cache is blocked, which would stop sarama's
// producer altogether. It is paid once: until that call returns, the last view stands in.
const lookTimeout = 250 * time.Millisecond

// View is where the client looks for its cluster. It is never changed once it is made.
type View struct {
	// Brokers are the IDs of those that it knows.
	Brokers []int32
	// Addresses are theirs, or without any, that of the seed which it will try next.
	Addresses []string
	// Renewals counts the times that it has replaced all of its brokers, as it does after
	// RefreshBrokers even if their addresses stay the same.
	Renewals int
	Closed   bool
}

// viewer holds the latest view.
type viewer struct {
	latest  atomic.Pointer[View]
	overdue atomic.Int32 // the looks that are no longer waited for

	mu      sync.Mutex       // keeps looks in order, and guards brokers
	brokers []*sarama.Broker // the latest that it had
}

// Look returns the client's present view. The client announces no change, so this is the
// only way to learn of RefreshBrokers or Close. The first call waits for as long as it takes.
func (c *Client) Look() View {
	v := &c.viewer
	switch {
	case v.latest.Load() == nil:
		c.look()
	case v.overdue.Load() == 0:
		if done := start(c.look); !endsWithin(done, lookTimeout) {
			v.overdue.Add(1)
			go func() {
				<-done
				v.overdue.Add(-1)
			}()
		}
	}
	return *v.latest.Load()
}

func (c *Client) look() {
	v := &c.viewer
	v.mu.Lock()
	defer v.mu.Unlock()
	var view View
	if before := v.latest.Load(); before != nil {
		view = View{Addresses: before.Addresses, Renewals: before.Renewals}
	}
	if brokers := c.Brokers(); len(brokers) > 0 {
		view.Brokers, view.Addresses = make([]int32, len(brokers)), make([]string, len(brokers))
		for i, b := range brokers {
			view.Brokers[i], view.Addresses[i] = b.ID(), b.Addr()
		}
		if len(v.brokers) > 0 && !slices.ContainsFunc(brokers, func(b *sarama.Broker) bool { return slices.Contains(v.brokers, b) }) {
			view.Renewals++
		}
		v.brokers = brokers
	} else if c.Closed() { // Asked for a seed, it would connect again, and nobody would close that.
		view.Closed = true
	} else if seed := c.LeastLoadedBroker(); seed != nil { // The client reveals a seed in no other way.
		view.Addresses = []string{seed.Addr()}
	}
	v.latest.Store(&view)
}

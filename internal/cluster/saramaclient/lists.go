package saramaclient

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Users refresh their client and then expect its new partitions, but it announces no
// change. So while records come, the lists in use are read again, all at once, after
//
//	rereadGap + topics * rereadGapPerTopic
//
// which keeps that below a hundredth of a core. The sender who finds them that old waits
// for it, but no longer than rereadTimeout, since even the client's cache can block.
const (
	rereadGap         = 10 * time.Millisecond
	rereadGapPerTopic = 50 * time.Microsecond
	rereadTimeout     = 2 * time.Millisecond
)

// listCache is a copy of the client's partition lists that never blocks.
type listCache struct {
	version   atomic.Uint64
	rereadAt  atomic.Pointer[time.Time] // nil until there is a topic
	rereading atomic.Bool

	mu     sync.Mutex // guards topics
	topics map[string]lists
}

type lists struct{ all, writable []int32 }

func (l lists) equal(other lists) bool {
	return slices.Equal(l.all, other.all) && slices.Equal(l.writable, other.writable)
}

// Version changes whenever what [Client.Known] returns does.
func (c *Client) Version(now time.Time) uint64 {
	if at := c.lists.rereadAt.Load(); at != nil && !now.Before(*at) && c.lists.rereading.CompareAndSwap(false, true) {
		done, timeout := make(chan struct{}), time.NewTimer(rereadTimeout)
		defer timeout.Stop()
		c.Go(func() {
			defer close(done)
			defer c.lists.rereading.Store(false)
			c.reread()
		})
		select {
		case <-done:
		case <-timeout.C:
		}
	}
	return c.lists.version.Load()
}

// Known returns a topic's lists as they were last read, or none.
func (c *Client) Known(topic string) (all, writable []int32) {
	c.lists.mu.Lock()
	defer c.lists.mu.Unlock()
	known := c.lists.topics[topic]
	return known.all, known.writable
}

// Partitions is the client's, and has [Client.Known] follow the topic.
func (c *Client) Partitions(topic string) ([]int32, error) {
	all, err := c.Client.Partitions(topic)
	if err == nil {
		found := c.readCached(topic, all)
		found.all = all
		c.lists.put(topic, found)
	}
	return all, err
}

// WritablePartitions is the client's, and has [Client.Known] follow the topic.
func (c *Client) WritablePartitions(topic string) ([]int32, error) {
	writable, err := c.Client.WritablePartitions(topic)
	if err == nil {
		found := c.readCached(topic, writable)
		found.writable = writable
		c.lists.put(topic, found)
	}
	return writable, err
}

// readCached returns nothing unless the client has a leader for one of the given
// partitions. Asked for a list that it lacks, it would turn to the cluster, which takes
// long and may re-create a deleted topic.
func (c *Client) readCached(topic string, partitions []int32) (found lists) {
	if slices.ContainsFunc(partitions, func(p int32) bool { return !c.PartitionNotReadable(topic, p) }) {
		// A list that fails is left empty, so the next record looks it up and gets the error.
		found.all, _ = c.Client.Partitions(topic)
		found.writable, _ = c.Client.WritablePartitions(topic)
	}
	return found
}

func (c *Client) reread() {
	c.lists.mu.Lock()
	topics := maps.Clone(c.lists.topics)
	c.lists.mu.Unlock()
	for topic, known := range topics {
		if found := c.readCached(topic, known.all); !found.equal(known) {
			c.lists.put(topic, found)
		}
	}
	c.lists.rereadAt.Store(new(time.Now().Add(rereadGap + time.Duration(len(topics))*rereadGapPerTopic)))
}

func (l *listCache) put(topic string, found lists) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.topics == nil {
		l.topics = map[string]lists{}
		l.rereadAt.Store(new(time.Now().Add(rereadGap)))
	}
	l.topics[topic] = found
	l.version.Add(1)
}

// Has reports whether these are the lists that [Client.Known] returns.
func (c *Client) Has(topic string, all, writable []int32) bool {
	var known lists
	known.all, known.writable = c.Known(topic)
	return known.equal(lists{all, writable})
}

package saramaclient

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saramapipe/saramapipe/internal/cluster/topics"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Users refresh their client and then expect its new partitions, but it announces no
// change. So while records come, the lists in use are read again, all at once, after
//
//	rereadGap + topics * rereadGapPerTopic
//
// which keeps that below a hundredth of a core. The old ones serve for another rereadGap
// meanwhile, so a stream does not wait. After a pause senders do, but no longer than
// rereadTimeout, since even the client's cache can block.
const (
	rereadGap         = 5 * time.Millisecond
	rereadGapPerTopic = 50 * time.Microsecond
	rereadTimeout     = 2 * time.Millisecond
)

// Lists keeps the client's partition lists in a store, where reading them never blocks.
type Lists struct {
	*Client
	store *topics.Store
	next  atomic.Pointer[reread]
}

// reread is one reading of all lists.
type reread struct {
	due   mono.Time
	start func() <-chan struct{} // once
	wait  sync.Once
}

// Lists returns the source of the lists in store.
func (c *Client) Lists(store *topics.Store) *Lists {
	l := &Lists{Client: c, store: store}
	l.rereadAt(mono.Now().Add(rereadGap))
	return l
}

func (l *Lists) rereadAt(due mono.Time) {
	l.next.Store(&reread{due: due, start: sync.OnceValue(func() <-chan struct{} { return start(l.reread) })})
}

// Freshen has the lists read again if that is due.
func (l *Lists) Freshen(now mono.Time) {
	if r := l.next.Load(); !now.Before(r.due) {
		if done := r.start(); now.Sub(r.due) >= rereadGap {
			r.wait.Do(func() { endsWithin(done, rereadTimeout) })
		}
	}
}

func (l *Lists) reread() {
	names := l.store.Names()
	defer l.rereadAt(mono.Now().Add(rereadGap + time.Duration(len(names))*rereadGapPerTopic))
	for _, name := range names {
		known := l.store.Get(name).Lists
		if found := l.readCached(name, known[topics.All]); !found.Equal(known) {
			l.store.Update(name, func(t *topics.Topic) { t.Lists = found })
		}
	}
}

// LookUp asks the client for a list, and has the store follow the topic from then on.
func (l *Lists) LookUp(name string, list topics.List) ([]int32, error) {
	ask := l.Partitions
	if list == topics.Writable {
		ask = l.WritablePartitions
	}
	partitions, err := ask(name)
	if err == nil {
		found := l.readCached(name, partitions)
		found[list] = partitions
		l.store.Update(name, func(t *topics.Topic) { t.Lists = found })
	}
	return partitions, err
}

// readCached returns nothing unless the client has a leader for one of the given
// partitions. Asked for a list that it lacks, it would turn to the cluster, which takes
// long and may re-create a deleted topic.
func (l *Lists) readCached(name string, partitions []int32) (found topics.Lists) {
	if slices.ContainsFunc(partitions, func(p int32) bool { return !l.PartitionNotReadable(name, p) }) {
		// A list that fails is left empty, so the next record looks it up and gets the error.
		found[topics.All], _ = l.Partitions(name)
		found[topics.Writable], _ = l.WritablePartitions(name)
	}
	return found
}

// Recount has the client refresh a topic.
func (l *Lists) Recount(name string) error { return l.RefreshMetadata(name) }

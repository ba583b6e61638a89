package partitioner

import "time"

// Partitioners must see the lists that the client has now: users refresh it and
// then expect the new partitions. But reading its cache can block. So the lists
// are read on another goroutine whenever they are older than listsMaxAge, and a
// sender waits for that no longer than listsTimeout.
const (
	listsMaxAge  = time.Millisecond
	listsTimeout = 2 * time.Millisecond
)

// partitionLists is one reading of a topic's partitions from the client.
type partitionLists struct {
	all, writable partitionList
	readAt        time.Time
	read          chan struct{} // closed once the fields above are set
}

type partitionList struct {
	partitions []int32
	err        error
}

func (t *topic) freshenLists(now time.Time) {
	if t.lookup != nil || now.Sub(t.lists.readAt) < listsMaxAge {
		return
	}
	t.startLookup(false)
	timeout := time.NewTimer(listsTimeout)
	defer timeout.Stop()
	select {
	case <-t.lookup.read:
		t.lists = t.lookup
	case <-timeout.C:
	}
}

// startLookup reads the lists unless that is under way, after a refresh if asked.
func (t *topic) startLookup(refresh bool) {
	if t.lookup != nil {
		return
	}
	lists := &partitionLists{read: make(chan struct{})}
	t.lookup = lists
	t.conf.Client.Go(func() {
		lists.readFrom(t.conf, t.name, refresh)
		close(lists.read)

		t.mu.Lock()
		defer t.mu.Unlock()
		t.lists, t.lookup = lists, nil
		if refresh {
			t.growthChecked = lists.readAt
		}
		t.routeWaiting()
	})
}

func (l *partitionLists) readFrom(conf *Config, topic string, refresh bool) {
	client := conf.Client
	if refresh {
		if err := client.RefreshMetadata(topic); err != nil {
			conf.Log.Debugf("looking for new partitions of %s failed: %v", topic, err)
		}
	}
	l.all.partitions, l.all.err = client.Partitions(topic)
	if l.writable = l.all; l.all.err == nil {
		l.writable.partitions, l.writable.err = client.WritablePartitions(topic)
	}
	l.readAt = time.Now()
}

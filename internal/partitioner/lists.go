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

// list is a topic's partitions, all of them or the writable ones. Each is read only
// for the records that need it, since the client takes long to report an empty one.
type list struct {
	read   func(topic string) ([]int32, error)
	latest reading
	lookup *reading // the one under way, if any
}

// reading is what one lookup got from the client.
type reading struct {
	partitions []int32
	err        error
	at         time.Time
	done       chan struct{} // closed once the fields above are set
}

// freshen leaves an empty list alone: a record has to wait for its lookup anyway.
func (t *topic) freshen(l *list, accepted time.Time) {
	if l.lookup != nil || len(l.latest.partitions) == 0 || accepted.Sub(l.latest.at) < listsMaxAge {
		return
	}
	t.startLookup(l, false)
	timeout := time.NewTimer(listsTimeout)
	defer timeout.Stop()
	select {
	case <-l.lookup.done:
		l.latest = *l.lookup
	case <-timeout.C:
	}
}

// startLookup reads a list unless that is under way, after a refresh if asked.
func (t *topic) startLookup(l *list, refresh bool) {
	if l.lookup != nil {
		return
	}
	r := &reading{done: make(chan struct{})}
	l.lookup = r
	t.conf.Client.Go(func() {
		if refresh {
			if err := t.conf.Client.RefreshMetadata(t.name); err != nil {
				t.conf.Log.Debugf("looking for new partitions of %s failed: %v", t.name, err)
			}
		}
		r.partitions, r.err = l.read(t.name)
		r.at = time.Now()
		close(r.done)

		t.mu.Lock()
		defer t.mu.Unlock()
		l.latest, l.lookup = *r, nil
		if refresh {
			t.growthChecked = r.at
		}
		t.lookupEnded(l)
	})
}

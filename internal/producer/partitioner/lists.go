package partitioner

import "time"

// list is a topic's partitions, all of them or the writable ones. Each is looked up only
// for the records that need it, since it takes long to learn that one is empty.
type list struct {
	partitions []int32
	lookUp     func(topic string) ([]int32, error)
	lookingUp  bool
}

// follow takes the source's lists if they may have changed.
func (t *topic) follow(now time.Time) {
	if version := t.conf.Source.Version(now); version != t.version {
		t.version = version
		t.all.partitions, t.writable.partitions = t.conf.Source.Known(t.name)
	}
}

// startLookup looks a list up unless that is under way, after a refresh if asked.
func (t *topic) startLookup(l *list, refresh bool) {
	if l.lookingUp {
		return
	}
	l.lookingUp = true
	t.conf.Source.Go(func() {
		if refresh {
			if err := t.conf.Source.RefreshMetadata(t.name); err != nil {
				t.conf.Log.Debugf("looking for new partitions of %s failed: %v", t.name, err)
			}
		}
		found, err := l.lookUp(t.name)

		t.mu.Lock()
		defer t.mu.Unlock()
		now := time.Now()
		t.follow(now)
		if l.lookingUp = false; len(l.partitions) == 0 {
			l.partitions = found
		}
		if refresh {
			t.growthChecked = now
		}
		t.lookupEnded(l, len(found) > 0, err, now)
	})
}

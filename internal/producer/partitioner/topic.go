package partitioner

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/eapache/go-resiliency/breaker"

	"github.com/saramapipe/saramapipe/internal/cluster/topics"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/syncx/panics"
)

const (
	// growthCheckGap is the shortest time between two refreshes that were prompted
	// by a partitioner choosing a partition beyond the list.
	growthCheckGap = time.Second
	// maxRunTime is about how long a record waits while a slow partitioner places the next ones.
	maxRunTime = time.Millisecond
	// clockStride is how many records share a reading of the clock, which costs as much as
	// a quick partitioner, once that many have shown the partitioner to be quick.
	clockStride = 8
)

// topic is one topic's partitioner, with the records that wait for its lists.
type topic struct {
	conf    *Config
	stopped *atomic.Bool
	name    string
	number  int

	// mu guards the fields below, and keeps the partitioner to one call at a time.
	mu          sync.Mutex
	partitioner sarama.Partitioner // set once
	lists       topics.Lists
	version     uint64 // the store's, when they were taken
	// lookingUp is by list. Each is looked up only for the records that need it, since it
	// takes long to learn that one is empty.
	lookingUp     [2]bool
	waiting       []Entry
	expiry        *time.Timer
	breaker       lookupBreaker
	growthChecked mono.Time // the latest refresh for a partition beyond the list
}

func (t *topic) route(burst []Entry) (n int, queued bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	first := &burst[0]
	if len(t.waiting) == 0 {
		if n := t.place(burst, 0, first.Accepted); n > 0 {
			return n, false
		}
	}
	// Checked under t.mu, which Stop takes after setting the flag.
	if t.stopped.Load() {
		first.Err = sarama.ErrShuttingDown
		return 1, false
	}
	if t.waiting = append(t.waiting, *first); len(t.waiting) == 1 {
		t.watchExpiry()
		t.startLookup(first)
	}
	return 1, true
}

// placeUnlessWaiting is place for entries that must not be queued.
func (t *topic) placeUnlessWaiting(entries []Entry, from int, now mono.Time) (end int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) > 0 {
		return from
	}
	return t.place(entries, from, now)
}

// place partitions or fails entries, and returns the index at which it has stopped: that of
// one which needs a lookup, is another topic's or may not join those before it.
func (t *topic) place(entries []Entry, from int, now mono.Time) (n int) {
	defer func() {
		if r := recover(); r != nil {
			entries[n].Err = panics.Recovered("the Partitioner", r)
			n++
		}
	}()
	if version := t.conf.Topics.Version(); version != t.version {
		t.version, t.lists = version, t.conf.Topics.Get(t.name).Lists
	}
	for n = from; t.choose(&entries[n], now); {
		if n++; n == len(entries) || entries[n].Message.Source.Topic != t.name || !mayJoin(entries, n, now) {
			break
		}
	}
	return n
}

// mayJoin reports whether there is an entry n that those before it may wait for.
func mayJoin(entries []Entry, n int, began mono.Time) bool {
	return n < len(entries) && entries[n].Err == nil && (n > clockStride && n%clockStride != 0 || mono.Since(began) <= maxRunTime)
}

// choose runs the partitioner, once for each message. It reports false if the lists at
// hand will not do.
func (t *topic) choose(e *Entry, now mono.Time) (settled bool) {
	if t.breaker.isOpen(now) {
		e.Err = breaker.ErrBreakerOpen
		return true
	}
	msg := e.Message.Source
	if e.TopicNumber = t.number; !e.listed {
		e.list, e.listed = t.listFor(msg), true
	}
	partitions := t.lists[e.list]
	count := int32(len(partitions))
	if count == 0 {
		return false
	}
	t.breaker.succeeded() // also if a periodic refresh has brought the list
	if sticky, ok := t.partitioner.(*Sticky); ok && msg.Key == nil {
		e.Among, e.preferRack = partitions, sticky.preferRack
		return true
	}
	if !e.chosen {
		e.choice, e.Err = t.partitioner.Partition(msg, count)
		e.chosen = true
	}
	switch {
	case e.Err != nil:
	case e.choice >= 0 && e.choice < count:
		msg.Partition = partitions[e.choice]
	case e.choice >= count && mono.Since(t.growthChecked) >= growthCheckGap:
		return false // The partition may have been added since the last refresh.
	default:
		e.Err = sarama.ErrInvalidPartition
	}
	return true
}

// listFor returns the list that the partitioner chooses from for msg.
func (t *topic) listFor(msg *sarama.ProducerMessage) topics.List {
	if t.partitioner == nil {
		t.partitioner = t.conf.NewPartitioner(t.name)
	}
	if requiresConsistency(t.partitioner, msg) {
		return topics.All
	}
	return topics.Writable
}

// startLookup looks up the list that e needs, unless that is under way. If the partitioner
// has chosen beyond the list, a refresh comes first.
func (t *topic) startLookup(e *Entry) {
	list, refresh := e.list, e.chosen && len(t.lists[e.list]) > 0
	if t.lookingUp[list] {
		return
	}
	t.lookingUp[list] = true
	go panics.Handle(func() {
		if refresh {
			if err := t.conf.Source.Recount(t.name); err != nil {
				t.conf.Log.Debugf("looking for new partitions of %s failed: %v", t.name, err)
			}
		}
		found, err := t.conf.Source.LookUp(t.name, list)

		t.mu.Lock()
		defer t.mu.Unlock()
		now := mono.Now()
		if t.lookingUp[list] = false; refresh {
			t.growthChecked = now
		}
		t.lookupEnded(list, len(found) > 0, err, now)
	})
}

// lookupEnded emits the records that a lookup has settled. As in sarama, one that
// finds nothing fails only the oldest record, and the next gets a lookup of its own.
// That may well succeed: the source keeps what it learned in spite of an error.
func (t *topic) lookupEnded(list topics.List, found bool, err error, now mono.Time) {
	switch {
	case found:
		t.breaker.succeeded()
	case errors.Is(err, sarama.ErrShuttingDown):
		for len(t.waiting) > 0 {
			t.failFirst(err)
		}
	case len(t.waiting) > 0 && t.waiting[0].list == list:
		if err != nil {
			t.breaker.failed(now)
		}
		t.failFirst(cmp.Or[error](err, sarama.ErrLeaderNotAvailable))
	}
	t.placeWaiting(now)
}

// placeWaiting emits records up to the first that needs a lookup, and starts that. They
// go one by one, since the user's encoders are still to run.
func (t *topic) placeWaiting(now mono.Time) {
	for len(t.waiting) > 0 {
		if first := &t.waiting[0]; t.place(t.waiting[:1], 0, now) == 0 {
			t.startLookup(first)
			return
		}
		t.emitFirst()
	}
}

func (t *topic) failFirst(cause error) {
	t.waiting[0].Err = cause
	t.emitFirst()
}

func (t *topic) emitFirst() {
	t.conf.Emit(t.waiting[:1])
	t.waiting[0] = Entry{}
	if t.waiting = t.waiting[1:]; len(t.waiting) == 0 {
		t.waiting = nil
		if t.expiry != nil {
			t.expiry.Stop()
		}
	}
}

func (t *topic) failWaiting(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.waiting) > 0 {
		t.failFirst(cause)
	}
}

// watchExpiry holds the waiting records to DeliveryTimeout.
func (t *topic) watchExpiry() {
	timeout := t.conf.DeliveryTimeout
	if timeout == 0 || len(t.waiting) == 0 {
		return
	}
	t.expiry = time.AfterFunc(timeout-mono.Since(t.waiting[0].Accepted), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for len(t.waiting) > 0 && mono.Since(t.waiting[0].Accepted) >= timeout {
			t.failFirst(engine.ErrDeliveryTimeout)
		}
		t.placeWaiting(mono.Now())
		t.expiry.Stop()
		t.watchExpiry()
	})
}

// Package partitioner runs the user's sarama.Partitioner on each record.
//
// A record whose topic's partitions are not known yet waits in a queue of that
// topic, in order, so that no sender and no other topic waits with it.
package partitioner

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/cluster/topics"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// Source puts the partition lists into [Config.Topics].
type Source interface {
	// Freshen precedes each record, and returns when the stored lists may be used.
	Freshen(now mono.Time)

	// These two may block for seconds. LookUp does what sarama.Client's Partitions and
	// WritablePartitions do. Recount refreshes a known topic, in case it has grown.
	LookUp(topic string, list topics.List) ([]int32, error)
	Recount(topic string) error
}

// Config is the fixed settings of a [Router].
type Config struct {
	Topics         *topics.Store
	Source         Source
	NewPartitioner sarama.PartitionerConstructor
	// DeliveryTimeout, unless 0, bounds a record's wait from its acceptance.
	DeliveryTimeout time.Duration
	// Emit gets each entry that Route has queued, exactly once, as Route would have left
	// it. It is called on another goroutine and under the topic's lock, so it must not
	// call the Router.
	Emit func([]Entry)
	Log  logging.Logger
}

// Entry is a record on its way from its sender to a batch.
type Entry struct {
	message.Record
	// Accepted is set by Route. So is TopicNumber, which counts the router's topics from 0, unless Err is.
	Accepted    mono.Time
	TopicNumber int
	// Err, once set, is the record's result.
	Err error
	// Fault is a failure that becomes its result only once it has a partition, so that it keeps its place there.
	Fault error
	// Then is a message that was refused while this entry was the last to wait.
	Then *Refusal
	// Among is set for a record that [Sticky] leaves to [Rotations]: the writable partitions.
	Among []int32

	// Alone says that the record needs an interceptor or an encoder of the user's, and shares no burst.
	Alone bool

	list           topics.List // that the partitioner chooses from
	choice         int32       // in that list
	listed, chosen bool

	preferRack bool // for Among
}

// Refusal is a message that was not accepted. It stays its sender's, so only its address may be used.
type Refusal struct {
	Message *sarama.ProducerMessage
	Topic   string
	Err     error
}

// Router holds one partitioner for each topic. It is safe for concurrent use.
type Router struct {
	conf    Config
	stopped atomic.Bool
	newest  atomic.Pointer[topic] // saves a producer of one topic the map and its lock

	mu     sync.RWMutex // guards topics
	topics map[string]*topic
}

// NewRouter returns a router that has seen no topic.
func NewRouter(conf Config) *Router { return &Router{conf: conf, topics: map[string]*topic{}} }

// Route deals with the first n entries of a burst, and at least with one. Each gets its
// message's Partition, or Among, or Err.
//
// If the first must wait for its topic's partitions, or behind records that do, Route
// queues a copy of it for Emit instead. It queues no later entry, which Emit could then
// pass on before the caller has passed on those ahead of it.
//
// The usual case does not go through Emit, since what is passed to a function value
// moves to the heap.
func (r *Router) Route(burst []Entry) (n int, queued bool) {
	first := &burst[0]
	first.Accepted = mono.Now()
	if first.Err != nil {
		return 1, false
	}
	r.conf.Source.Freshen(first.Accepted)
	n, queued = r.topic(first.Message.Source.Topic).route(burst)
	// A burst goes on across topics, so that records of many still share a turn of the loop's lock.
	for placed := 0; !queued && n > placed && mayJoin(burst, n, first.Accepted); {
		placed, n = n, r.topic(burst[n].Message.Source.Topic).placeUnlessWaiting(burst, n, first.Accepted)
	}
	for i := 1; i < n; i++ {
		burst[i].Accepted = first.Accepted
	}
	return n, queued
}

// QueueRefusal keeps a refusal behind the entries that wait for its topic's partitions, and
// reports whether there are any. Of several in one place, Emit gets the first.
func (r *Router) QueueRefusal(refusal *Refusal) (queued bool) {
	t := r.topic(refusal.Topic)
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := len(t.waiting); n > 0 && t.waiting[n-1].Then == nil {
		t.waiting[n-1].Then = refusal
	}
	return len(t.waiting) > 0
}

func (r *Router) topic(name string) *topic {
	if t := r.newest.Load(); t != nil && t.name == name {
		return t
	}
	r.mu.RLock()
	t := r.topics[name]
	r.mu.RUnlock()
	if t != nil {
		return t
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.topics[name] == nil {
		r.topics[name] = &topic{conf: &r.conf, stopped: &r.stopped, name: name, number: len(r.topics)}
		r.newest.Store(r.topics[name])
	}
	return r.topics[name]
}

// Stop fails the records that wait, and any that would wait from now on, with
// sarama.ErrShuttingDown.
func (r *Router) Stop() {
	r.stopped.Store(true)
	r.mu.RLock()
	all := slices.Collect(maps.Values(r.topics))
	r.mu.RUnlock()
	for _, t := range all {
		t.failWaiting(sarama.ErrShuttingDown)
	}
}

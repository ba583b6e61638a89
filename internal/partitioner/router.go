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

	"github.com/saramapipe/saramapipe/internal/logging"
	"github.com/saramapipe/saramapipe/internal/message"
)

// Source supplies the partition lists.
type Source interface {
	// Version changes whenever what Known returns may have, and is 0 while it knows
	// nothing. It is called for every record.
	Version(now time.Time) uint64
	// Known returns the lists at hand, which are never changed. It does not block.
	Known(topic string) (all, writable []int32)

	// These three do what sarama.Client's do, and may block for seconds.
	Partitions(topic string) ([]int32, error)
	WritablePartitions(topic string) ([]int32, error)
	RefreshMetadata(topics ...string) error
	// Go runs f, which calls those methods, on a goroutine of its own.
	Go(f func())
}

// Config is the fixed settings of a [Router].
type Config struct {
	Source         Source
	NewPartitioner sarama.PartitionerConstructor
	// DeliveryTimeout, unless 0, bounds a record's wait from its acceptance.
	DeliveryTimeout time.Duration
	// Emit gets each record that Route has queued, exactly once: with what Route
	// would have returned for it. It is called on another goroutine and under the
	// topic's lock, so it must not call the Router.
	Emit func(r *message.Record, accepted time.Time, open Choice, err error)
	Log  logging.Logger
}

// Router holds one partitioner for each topic. It is safe for concurrent use.
type Router struct {
	conf    Config
	stopped atomic.Bool
	newest  atomic.Pointer[topic] // saves a producer of one topic the map lookup

	mu     sync.RWMutex // guards topics
	topics map[string]*topic
}

// NewRouter returns a router that has seen no topic.
func NewRouter(conf Config) *Router { return &Router{conf: conf, topics: map[string]*topic{}} }

// Route sets Partition in a record's message, or returns the Choice that will, or the
// error that fails it. If the topic's partitions are not known yet, or earlier records
// wait for them, it queues a copy of the record for Emit instead.
//
// The usual case does not go through Emit, since a pointer that is passed to a
// function value would move every record to the heap.
func (r *Router) Route(record *message.Record, accepted time.Time) (open Choice, queued bool, err error) {
	return r.topic(record.Message.Source.Topic).route(record, accepted, func() {})
}

// RouteBehind is Route for a sender that still holds earlier records. It calls passOn,
// under the topic's lock, before it queues this one, so that Emit cannot overtake them.
func (r *Router) RouteBehind(record *message.Record, accepted time.Time, passOn func()) (open Choice, queued bool, err error) {
	return r.topic(record.Message.Source.Topic).route(record, accepted, passOn)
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
		r.topics[name] = newTopic(&r.conf, &r.stopped, name)
		r.newest.Store(r.topics[name])
	}
	return r.topics[name]
}

// Stop fails the records that wait, and any that would wait from now on, with
// sarama.ErrShuttingDown.
func (r *Router) Stop() {
	r.stopped.Store(true)
	r.mu.RLock()
	topics := slices.Collect(maps.Values(r.topics))
	r.mu.RUnlock()
	for _, t := range topics {
		t.failWaiting(sarama.ErrShuttingDown)
	}
}

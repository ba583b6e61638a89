// Package topics holds a producer's one copy of what is known about each topic.
package topics

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// List names one of a topic's [Lists].
type List uint8

const (
	// All is every partition.
	All List = iota
	// Writable is those that have a leader.
	Writable
)

// Lists are the partitions that a partitioner chooses from, as sarama's client has them.
type Lists [2][]int32

// Equal reports whether both lists are the same.
func (l Lists) Equal(other Lists) bool { return slices.EqualFunc(l[:], other[:], slices.Equal) }

// LackLeaders reports whether some partition is not writable.
func (l Lists) LackLeaders() bool { return len(l[Writable]) < len(l[All]) }

// Topic is a snapshot: nothing that it refers to is ever changed. Its leaders come from our own
// Metadata requests. So do its lists, unless the user has supplied a client.
type Topic struct {
	engine.TopicMetadata
	Lists Lists
}

// Store holds the latest snapshot of each topic. It is safe for concurrent use, and its zero
// value is empty.
type Store struct {
	version atomic.Uint64

	mu     sync.Mutex // guards byName
	byName map[string]Topic
}

// Version changes with each update, so that a reader can keep a snapshot until then.
func (s *Store) Version() uint64 { return s.version.Load() }

// Get returns the zero Topic for one that is unknown.
func (s *Store) Get(name string) Topic {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName[name]
}

// Names returns the known topics.
func (s *Store) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.byName))
}

// Update replaces a topic by what change makes of its copy, and forgets it if nothing is left.
func (s *Store) Update(name string, change func(*Topic)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName = map[string]Topic{}
	}
	t := s.byName[name]
	if change(&t); len(t.Leaders) == 0 && t.Lists.Equal(Lists{}) {
		delete(s.byName, name)
	} else {
		s.byName[name] = t
	}
	s.version.Add(1)
}

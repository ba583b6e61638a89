package cluster

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
)

// Topics holds what Metadata last said of each topic that has partitions. It is safe for
// concurrent use, and its zero value is empty.
type Topics struct {
	version atomic.Uint64

	mu     sync.Mutex // guards byName
	byName map[string]topic
}

// topic is never changed once it is made.
type topic struct {
	engine.TopicMetadata
	all, writable []int32 // as sarama's client has them
	// err is the topic's error code, or else LEADER_NOT_AVAILABLE if a partition has that.
	err sarama.KError
}

// topicsIn returns the topics of a response by name.
func topicsIn(response *kmsg.MetadataResponse) map[string]topic {
	var names []string
	topics := make(map[string]topic, len(response.Topics))
	for i := range response.Topics {
		if described := &response.Topics[i]; described.Topic != nil {
			names, topics[*described.Topic] = append(names, *described.Topic), listsOf(described)
		}
	}
	for i, metadata := range protocol.TopicMetadata(names, response, false) {
		t := topics[names[i]]
		t.TopicMetadata = metadata
		topics[names[i]] = t
	}
	return topics
}

func listsOf(described *kmsg.MetadataResponseTopic) topic {
	t := topic{err: sarama.KError(described.ErrorCode)}
	if t.err != sarama.ErrNoError && t.err != sarama.ErrLeaderNotAvailable {
		return t
	}
	for _, partition := range described.Partitions {
		t.all = append(t.all, partition.Partition)
		if sarama.KError(partition.ErrorCode) == sarama.ErrLeaderNotAvailable {
			t.err = sarama.ErrLeaderNotAvailable
		} else {
			t.writable = append(t.writable, partition.Partition)
		}
	}
	slices.Sort(t.all)
	slices.Sort(t.writable)
	return t
}

// Version changes whenever what [Topics.Known] returns may have.
func (t *Topics) Version(time.Time) uint64 { return t.version.Load() }

// Known returns a topic's partitions, and those of them that have a leader.
func (t *Topics) Known(name string) (all, writable []int32) {
	known := t.get(name)
	return known.all, known.writable
}

// Leaders returns a topic's metadata, which has no leaders if it is unknown.
func (t *Topics) Leaders(name string) engine.TopicMetadata { return t.get(name).TopicMetadata }

func (t *Topics) get(name string) topic {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byName[name]
}

// update takes the given topics, and with replace forgets all others. It reports whether
// any of them has other leaders than before, and names those of them that were known.
func (t *Topics) update(topics map[string]topic, replace bool) (changed bool, moved []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.byName
	if replace || before == nil {
		t.byName = make(map[string]topic, len(topics))
	}
	for name, latest := range topics {
		if old, known := before[name]; latest.ID != old.ID || !maps.Equal(latest.Leaders, old.Leaders) {
			if changed = true; known {
				moved = append(moved, name)
			}
		}
		if len(latest.all) > 0 {
			t.byName[name] = latest
		} else {
			delete(t.byName, name)
		}
	}
	t.version.Add(1)
	return changed, moved
}

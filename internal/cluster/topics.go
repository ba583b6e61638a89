package cluster

import (
	"maps"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster/topics"
	"github.com/saramapipe/saramapipe/internal/protocol"
)

// topic is what a Metadata response says of one.
type topic struct {
	topics.Topic
	// err is the topic's error code, or else LEADER_NOT_AVAILABLE if a partition has that.
	err sarama.KError
}

func (t topic) exists() bool { return len(t.Lists[topics.All]) > 0 }

// topicsIn returns the topics of a response by name.
func topicsIn(response *kmsg.MetadataResponse) map[string]topic {
	var names []string
	found := make(map[string]topic, len(response.Topics))
	for i := range response.Topics {
		if described := &response.Topics[i]; described.Topic != nil {
			names, found[*described.Topic] = append(names, *described.Topic), listsOf(described)
		}
	}
	for i, metadata := range protocol.TopicMetadata(names, response, false) {
		t := found[names[i]]
		t.TopicMetadata = metadata
		found[names[i]] = t
	}
	return found
}

func listsOf(described *kmsg.MetadataResponseTopic) topic {
	t := topic{err: sarama.KError(described.ErrorCode)}
	if t.err != sarama.ErrNoError && t.err != sarama.ErrLeaderNotAvailable {
		return t
	}
	var all, writable []int32
	for _, partition := range described.Partitions {
		all = append(all, partition.Partition)
		if sarama.KError(partition.ErrorCode) == sarama.ErrLeaderNotAvailable {
			t.err = sarama.ErrLeaderNotAvailable
		} else {
			writable = append(writable, partition.Partition)
		}
	}
	slices.Sort(all)
	slices.Sort(writable)
	t.Lists = topics.Lists{topics.All: all, topics.Writable: writable}
	return t
}

// store takes the given topics, and with replace forgets all others. It reports whether
// any of them has other leaders than before, and names those of them that were known.
func (r *Refresher) store(found map[string]topic, replace bool) (changed bool, moved []string) {
	for name, latest := range found {
		if old := r.Topics.Get(name); latest.ID != old.ID || !maps.Equal(latest.Leaders, old.Leaders) {
			if changed = true; len(old.Leaders) > 0 {
				moved = append(moved, name)
			}
		}
	}
	names := slices.Collect(maps.Keys(found))
	if replace {
		names = append(names, r.Topics.Names()...)
	}
	for _, name := range names {
		var latest topics.Topic
		if found[name].exists() {
			latest = found[name].Topic
		}
		r.Topics.Update(name, func(t *topics.Topic) {
			if r.Client != nil {
				latest.Lists = t.Lists
			}
			*t = latest
		})
	}
	return changed, moved
}

package engine

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Leader names the broker that leads a partition, or says why none does.
type Leader struct {
	Broker int32
	// Epoch is -1 where the protocol has no leader epochs.
	Epoch int32
	Err   error
}

var noLeader = Leader{Broker: -1, Epoch: -1}

// TopicMetadata is what a Metadata response says about one topic.
type TopicMetadata struct {
	// ID is zero where the protocol has no topic IDs.
	ID      [16]byte
	Leaders map[int32]Leader
	// Missing is the error for the partitions that are not in Leaders.
	Missing error
	// Permanent says that asking again will not mend Missing.
	Permanent bool
	// MayRead says that the authorised operations list READ, and NoRead why not. Neither is set if they were not asked for.
	MayRead bool
	NoRead  error
}

// Refresh is one request for metadata.
type Refresh struct {
	Topics []string
	// Idle says that no record waits for any of them, so that asking must not
	// create a topic that has been deleted.
	Idle bool
	id   int
}

// Topic is what its partitions have in common.
type Topic[M any] struct {
	name        string
	byIndex     partitionIndex[M]
	engine      *Engine[M]
	id          [16]byte
	leaders     map[int32]Leader // the latest metadata, for partitions not in use yet
	partitions  []*Partition[M]
	stale       bool
	refreshing  int           // the refresh under way that covers it, or 0
	askedAt     mono.Time     // when the latest began
	refreshTook time.Duration // by the latest that was answered
	sizeLimit   sizeLimit
	readBack    readBack
	servesFetch bool // some Fetch has been answered
	// setsTimestamps says that the broker stamps its records: message.timestamp.type is LogAppendTime.
	setsTimestamps bool
	price          flow.BatchPrice // last, since it is large and seldom read
}

// Topic returns the state of a topic, which it creates on first use, with the leaders that the
// caller has fetched already.
func (e *Engine[M]) Topic(name string) *Topic[M] {
	t := e.topics[name]
	if t == nil {
		t = &Topic[M]{name: name, engine: e, price: flow.BatchPrice{Compressed: e.opts.Compressed}, readBack: e.untriedReadBack()}
		if e.opts.KnownTopic != nil {
			known := e.opts.KnownTopic(name)
			t.id, t.leaders = known.ID, known.Leaders
		}
		e.topics[name] = t
		e.topicList = append(e.topicList, t)
	}
	return t
}

// Name returns the topic's name.
func (t *Topic[M]) Name() string { return t.name }

func (t *Topic[M]) hasRecords() bool {
	return slices.ContainsFunc(t.partitions, func(p *Partition[M]) bool { return p.oldest() != nil })
}

func (e *Engine[M]) markStale(t *Topic[M]) {
	if !t.stale {
		t.stale = true
		e.stale = append(e.stale, t)
		e.effects.Refresh = true
	}
}

// MarkAllStale makes the next refresh cover every topic in use.
func (e *Engine[M]) MarkAllStale() {
	for _, t := range e.topicList {
		e.markStale(t)
	}
}

// BeginRefresh returns the topics to ask about. Unless there are none, the
// caller ends it with [Engine.Refreshed] or [Engine.RefreshFailed] before it
// begins another.
func (e *Engine[M]) BeginRefresh(now mono.Time) Refresh {
	r := Refresh{id: e.refreshID, Idle: !slices.ContainsFunc(e.stale, (*Topic[M]).hasRecords)}
	var later []*Topic[M]
	for _, t := range e.stale {
		if t.stale = !r.Idle && !t.hasRecords(); t.stale {
			later = append(later, t)
		} else {
			r.Topics, t.refreshing, t.askedAt = append(r.Topics, t.name), r.id, now
		}
	}
	e.stale, e.effects.Refresh = later, len(later) > 0
	e.refreshID++
	return r
}

// Refreshed applies the response to r: the metadata of each of its topics, in order.
func (e *Engine[M]) Refreshed(r Refresh, topics []TopicMetadata, now mono.Time) {
	e.now = now
	for i, metadata := range topics {
		t := e.topics[r.Topics[i]]
		recreated := len(metadata.Leaders) > 0 && metadata.ID != t.id
		if recreated {
			t.id, t.sizeLimit = metadata.ID, sizeLimit{}
		}
		t.readBack.onMetadata(&metadata, now)
		t.leaders, t.refreshing, t.refreshTook = metadata.Leaders, 0, now.Sub(t.askedAt)
		for _, p := range t.partitions {
			if recreated {
				p.route.forgetLog()
			}
			p.route.applyMetadata(metadata, r.id)
			p.advance()
		}
	}
}

// RefreshFailed reports that r brought no metadata. A refused login is a response, and so no outage to wait out.
func (e *Engine[M]) RefreshFailed(r Refresh, cause error, loginRefused bool, now mono.Time) {
	e.now = now
	for _, name := range r.Topics {
		t := e.topics[name]
		t.refreshing = 0
		for _, p := range t.partitions {
			if p.retry.outage.unanswered = !loginRefused; p.route.endWait(r.id) {
				p.route.learnedNothing(cause)
				p.advance()
			}
		}
	}
}

// ClusterReplaced reports that the addresses now lead to another cluster, where
// our producer ID may be someone else's. It precedes that cluster's first metadata.
func (e *Engine[M]) ClusterReplaced(now mono.Time) {
	e.now = now
	for _, t := range e.topicList {
		t.leaders, t.readBack, t.servesFetch = nil, e.untriedReadBack(), false
	}
	for _, p := range e.partitions {
		p.route.forgetLog()
		p.route.Leader = noLeader
		p.stream.OnNewCluster()
	}
	if e.opts.Sequencing != SequenceNever {
		e.dropProducerID()
	}
	for _, p := range e.partitions {
		p.advance()
	}
}

package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/flow"
)

// maxStaleResponses is how many reports of an older leader epoch in a row are
// put down to lagging brokers. More mean that the cluster has gone back in time.
const maxStaleResponses = 10

// ErrStaleMetadata fails records that have waited for a leader which is not outdated.
var ErrStaleMetadata = errors.New("saramapipe: metadata keeps naming an outdated leader")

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

type topic[M any] struct {
	name        string
	id          [16]byte
	leaders     map[int32]Leader // the latest metadata, for partitions not in use yet
	byIndex     partitionIndex[M]
	partitions  []*Partition[M]
	stale       bool
	refreshing  int           // the refresh under way that covers it, or 0
	askedAt     time.Time     // when the latest began
	lookupTook  time.Duration // by the latest that was answered
	sizeLimit   sizeLimit
	price       flow.BatchPrice
	readBack    readBack
	servesFetch bool // some Fetch has been answered
	// setsTimestamps says that the broker stamps its records: message.timestamp.type is LogAppendTime.
	setsTimestamps bool
}

// route is what a partition knows of its leader, and what it is waiting to learn.
type route struct {
	Leader
	highestEpoch   int32 // above Epoch if we have gone back to an older leader
	awaitedRefresh int   // if not 0, nothing is sent until this refresh has ended
	outage         outage
	staleResponses int
}

func (e *Engine[M]) topic(name string) *topic[M] {
	t := e.lastTopic
	if t != nil && t.name == name {
		return t
	}
	if t = e.topics[name]; t == nil {
		t = &topic[M]{name: name, price: flow.BatchPrice{Compressed: e.opts.Compressed}}
		t.readBack = e.untriedReadBack()
		e.adoptKnown(t)
		e.topics[name] = t
		e.topicList = append(e.topicList, t)
	}
	e.lastTopic = t
	return t
}

func (t *topic[M]) hasRecords() bool {
	return slices.ContainsFunc(t.partitions, func(p *Partition[M]) bool { return p.oldest() != nil })
}

func (e *Engine[M]) markStale(t *topic[M]) {
	if !t.stale {
		t.stale = true
		e.stale = append(e.stale, t)
		e.effects.Refresh = true
	}
}

// awaitRefresh holds the partition until a refresh that begins after now has ended.
func (p *Partition[M]) awaitRefresh() {
	p.engine.markStale(p.topic)
	p.route.awaitedRefresh = p.engine.refreshID
}

// joinRefresh is awaitRefresh, but makes do with a refresh that is under way. Only a
// later one can confirm the leader that has refused a pass.
func (p *Partition[M]) joinRefresh() {
	if p.topic.refreshing == 0 || p.stream.Confirming() {
		p.awaitRefresh()
	} else {
		p.route.awaitedRefresh = p.topic.refreshing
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
func (e *Engine[M]) BeginRefresh(now time.Time) Refresh {
	r := Refresh{id: e.refreshID, Idle: !slices.ContainsFunc(e.stale, (*topic[M]).hasRecords)}
	var later []*topic[M]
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

// Refreshed applies the answer to r: the metadata of each of its topics, in order.
func (e *Engine[M]) Refreshed(r Refresh, topics []TopicMetadata, now time.Time) {
	e.now = now
	for i, metadata := range topics {
		t := e.topics[r.Topics[i]]
		recreated := len(metadata.Leaders) > 0 && metadata.ID != t.id
		if recreated {
			t.id, t.sizeLimit = metadata.ID, sizeLimit{}
		}
		t.readBack.onMetadata(&metadata, now)
		t.leaders, t.refreshing, t.lookupTook = metadata.Leaders, 0, now.Sub(t.askedAt)
		for _, p := range t.partitions {
			if recreated {
				p.forgetLog()
			}
			p.applyMetadata(metadata, r.id)
			p.advance()
		}
	}
}

// RefreshFailed reports that no broker answered r.
func (e *Engine[M]) RefreshFailed(r Refresh, cause error, now time.Time) {
	e.now = now
	for _, name := range r.Topics {
		t := e.topics[name]
		t.refreshing = 0
		for _, p := range t.partitions {
			if p.route.outage.unanswered = true; p.endWait(r.id) {
				p.learnedNothing(cause)
				p.advance()
			}
		}
	}
}

// ClusterReplaced reports that the addresses now lead to another cluster, where
// our producer ID may be someone else's. It precedes that cluster's first metadata.
func (e *Engine[M]) ClusterReplaced(now time.Time) {
	e.now = now
	for _, t := range e.topicList {
		t.leaders, t.readBack, t.servesFetch = nil, e.untriedReadBack(), false
	}
	for _, p := range e.partitions {
		p.forgetLog()
		p.route.Leader = noLeader
		p.stream.Fence()
	}
	if e.opts.Sequencing != SequenceNever {
		e.dropProducerID()
	}
	for _, p := range e.partitions {
		p.advance()
	}
}

// forgetLog drops what the partition knew of a log that has been replaced.
func (p *Partition[M]) forgetLog() {
	p.route.Epoch, p.route.highestEpoch = -1, -1 // The epochs of two logs cannot be compared.
	p.stream.OnNewLog()
	p.search = nil
}

func (p *Partition[M]) applyMetadata(metadata TopicMetadata, refreshID int) {
	leader, listed := metadata.Leaders[p.index]
	if !listed {
		leader.Err = metadata.Missing
	}
	awaited := p.endWait(refreshID)
	p.route.outage.unanswered = false
	switch {
	case leader.Err != nil:
		p.setLeader(Leader{Broker: noLeader.Broker, Epoch: p.route.Epoch})
		if awaited && metadata.Permanent && p.stream.InFlight() == 0 {
			p.failAll(leader.Err)
		} else if awaited {
			p.lookupFailed(leader.Err)
		}
	case p.isStale(leader):
		if awaited {
			p.learnedNothing(ErrStaleMetadata)
		}
	default:
		p.route.outage = outage{}
		p.setLeader(leader)
		if awaited && p.stream.Confirming() {
			p.bumpEpoch()
		}
	}
}

// isStale reports whether leader is older than what we know. Without topic IDs
// that cannot be told from a recreated topic, so the report is believed.
func (p *Partition[M]) isStale(leader Leader) bool {
	older := p.topic.id != [16]byte{} && leader.Epoch >= 0 && leader.Epoch < p.route.Epoch
	if older && p.route.staleResponses < maxStaleResponses {
		p.route.staleResponses++
		return true
	}
	p.route.staleResponses = 0
	return false
}

// endWait reports whether the refresh with this ID is the one awaited.
func (p *Partition[M]) endWait(refreshID int) bool {
	if p.route.awaitedRefresh == 0 || p.route.awaitedRefresh > refreshID {
		return false
	}
	p.route.awaitedRefresh = 0
	return true
}

// learnedNothing lets the partition try the leader that it knows, if that is
// all it needs.
func (p *Partition[M]) learnedNothing(cause error) {
	if p.route.Broker == noLeader.Broker || p.stream.Confirming() {
		p.lookupFailed(cause)
	}
}

func (p *Partition[M]) setLeader(leader Leader) {
	if leader.Broker != p.route.Broker || leader.Epoch != p.route.Epoch {
		p.stream.OnNewLeader()
		p.search = nil
	}
	p.route.Leader, p.route.highestEpoch = leader, max(p.route.highestEpoch, leader.Epoch)
}

// followHint takes the leader that a refusal named, if that is news.
func (p *Partition[M]) followHint(hint Leader) {
	if hint.Epoch > p.route.Epoch {
		p.setLeader(hint)
	}
}

// followLeader moves a drained partition to a connection of its leader.
func (p *Partition[M]) followLeader() {
	if p.conn != nil && p.conn.Broker != p.route.Broker {
		p.setConn(nil)
	}
	switch {
	case p.conn != nil:
	case p.route.Broker != noLeader.Broker:
		p.setConn(p.engine.broker(p.route.Broker).assignConn())
		// The wait was for the old leader's sake.
		p.pause.active, p.route.awaitedRefresh = false, 0
		p.lingerAfterMove()
	case p.oldest() != nil && !p.pause.active && p.route.awaitedRefresh == 0:
		p.joinRefresh()
	}
}

package engine

import "errors"

// maxStaleResponses is how many reports of an older leader epoch in a row are
// put down to lagging brokers. More mean that the cluster has gone back in time.
const maxStaleResponses = 10

// ErrStaleMetadata fails records that have waited for a leader which is not outdated.
var ErrStaleMetadata = errors.New("saramapipe: metadata keeps naming an outdated leader")

// route is what a partition knows of its leader, and what it is waiting to learn.
type route[M any] struct {
	p *Partition[M]
	Leader
	highestEpoch   int32 // above Epoch if we have gone back to an older leader
	awaitedRefresh int   // if not 0, nothing is sent until this refresh has ended
	staleResponses int
}

// awaitRefresh holds the partition until a refresh that begins after now has ended.
func (r *route[M]) awaitRefresh() {
	p := r.p
	p.engine.markStale(p.topic)
	r.awaitedRefresh = p.engine.refreshID
}

// joinRefresh is awaitRefresh, but makes do with a refresh that is under way. Only a
// later one can confirm the leader that has refused a pass.
func (r *route[M]) joinRefresh() {
	p := r.p
	if p.topic.refreshing == 0 || p.stream.Confirming() {
		r.awaitRefresh()
	} else {
		r.awaitedRefresh = p.topic.refreshing
	}
}

// forgetLog drops what the partition knew of a log that has been replaced.
func (r *route[M]) forgetLog() {
	r.Epoch, r.highestEpoch = -1, -1 // The epochs of two logs cannot be compared.
	r.p.stream.OnNewLog()
	r.p.reader.search = nil
}

func (r *route[M]) applyMetadata(metadata TopicMetadata, refreshID int) {
	p := r.p
	leader, listed := metadata.Leaders[p.index]
	if !listed {
		leader.Err = metadata.Missing
	}
	awaited := r.endWait(refreshID)
	p.retry.outage.unanswered = false
	switch {
	case leader.Err != nil:
		r.setLeader(Leader{Broker: noLeader.Broker, Epoch: r.Epoch})
		if awaited && metadata.Permanent && p.stream.InFlight() == 0 {
			p.failAll(leader.Err)
		} else if awaited {
			p.retry.refreshFailed(leader.Err)
		}
	case r.isStale(leader):
		if awaited {
			r.learnedNothing(ErrStaleMetadata)
		}
	default:
		p.retry.outage = outage{}
		r.setLeader(leader)
		if awaited && p.stream.Confirming() {
			p.numbering.bumpEpoch()
		}
	}
}

// isStale reports whether leader is older than what we know. Without topic IDs
// that cannot be told from a recreated topic, so the report is believed.
func (r *route[M]) isStale(leader Leader) bool {
	older := r.p.topic.id != [16]byte{} && leader.Epoch >= 0 && leader.Epoch < r.Epoch
	if older && r.staleResponses < maxStaleResponses {
		r.staleResponses++
		return true
	}
	r.staleResponses = 0
	return false
}

// endWait reports whether the refresh with this ID is the one awaited.
func (r *route[M]) endWait(refreshID int) bool {
	if r.awaitedRefresh == 0 || r.awaitedRefresh > refreshID {
		return false
	}
	r.awaitedRefresh = 0
	return true
}

// learnedNothing lets the partition try the leader that it knows, if that is
// all it needs.
func (r *route[M]) learnedNothing(cause error) {
	if r.Broker == noLeader.Broker || r.p.stream.Confirming() {
		r.p.retry.refreshFailed(cause)
	}
}

func (r *route[M]) setLeader(leader Leader) {
	if leader.Broker != r.Broker || leader.Epoch != r.Epoch {
		r.p.stream.OnNewLeader()
		r.p.reader.search = nil
	}
	r.Leader, r.highestEpoch = leader, max(r.highestEpoch, leader.Epoch)
}

// followHint takes the leader that a refusal named, if that is news.
func (r *route[M]) followHint(hint Leader) {
	if hint.Epoch > r.Epoch {
		r.setLeader(hint)
	}
}

// follow moves a drained partition to a connection of its leader.
func (r *route[M]) follow() {
	p := r.p
	if p.conn != nil && p.conn.Broker != r.Broker {
		p.mover.setConn(nil)
	}
	switch {
	case p.conn != nil:
	case r.Broker != noLeader.Broker:
		p.mover.setConn(p.engine.broker(r.Broker).assignConn())
		// The wait was for the old leader's sake.
		p.retry.pause.active, r.awaitedRefresh = false, 0
		p.linger.afterMove()
	case p.oldest() != nil && !p.retry.pause.active && r.awaitedRefresh == 0:
		r.joinRefresh()
	}
}

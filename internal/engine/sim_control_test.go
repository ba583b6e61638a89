package engine_test

import (
	"errors"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/kafkamodel"
)

var (
	errNoMetadata   = errors.New("no broker answered")
	errNoLeader     = errors.New("leader not available")
	errUnknownTopic = errors.New("unknown topic or partition")
	errNoIdentity   = errors.New("no producer ID")
)

// control is the shell's metadata and producer ID requests.
type control struct {
	refreshing, refreshWanted bool
	cluster, knownCluster     int // counts replacements

	identifying   bool
	lastProducer  int64
	validProducer int64 // lower IDs are from a cluster that the engine knows to be gone
}

func (w *world) startControl() {
	switch {
	case w.plan.options.Sequencing == engine.SequenceNever:
	case w.plan.firstSequence > 0:
		id := w.grantIdentity()
		for _, s := range w.streams {
			s.partition.StartNumbersAt(id, w.plan.firstSequence)
		}
	default:
		w.requestIdentity()
	}
}

func (w *world) requestIdentity() {
	if w.control.identifying {
		return
	}
	w.control.identifying = true
	switch w.plan.identity {
	case identityPrompt:
		w.after(w.plan.rtt, func() { w.grantIdentity() })
	case identitySlow:
		w.storm.struck = true
		w.after(w.upTo(time.Second)+time.Second/2, func() { w.grantIdentity() })
	case identityRefusedAtFirst:
		w.refuseIdentity(1 + w.IntN(8))
	case identityNever:
		w.control.identifying = false
		if w.percent(50) { // Otherwise the cluster stays silent.
			w.refuseIdentity(1)
		}
	}
}

func (w *world) refuseIdentity(times int) {
	w.storm.struck = true
	w.after(w.plan.rtt+w.roundTrips(2), func() {
		switch {
		case times > 0:
			w.tracef("identity refused")
			w.engine.ProducerIDFailed(errNoIdentity, w.now())
			w.collect()
			w.refuseIdentity(times - 1)
		case w.plan.identity != identityNever:
			w.grantIdentity()
		}
	})
}

func (w *world) grantIdentity() engine.ProducerID {
	c := &w.control
	c.identifying = false
	c.lastProducer++
	id := engine.ProducerID{ID: c.lastProducer}
	if c.lastProducer == 1 {
		id.Epoch = w.plan.firstEpoch
	}
	w.tracef("identity %+v", id)
	w.engine.SetProducerID(id, w.now())
	w.collect()
	return id
}

// refreshAll is the periodic refresh.
func (w *world) refreshAll() {
	w.engine.MarkAllStale()
	w.collect()
}

func (w *world) requestRefresh() {
	c := &w.control
	c.refreshWanted = true
	if !c.refreshing {
		c.refreshing = true
		w.after(0, w.beginRefresh)
	}
}

func (w *world) beginRefresh() {
	c := &w.control
	c.refreshWanted = false
	refresh := w.engine.BeginRefresh()
	if len(refresh.Topics) == 0 {
		c.refreshing = false
		return
	}
	w.after(w.plan.rtt/2, func() {
		apply := w.answerRefresh(refresh)
		w.after(w.plan.rtt/2, func() {
			apply()
			if c.refreshing = false; c.refreshWanted {
				w.requestRefresh()
			}
		})
	})
}

// answerRefresh reads the cluster's metadata now, and returns what tells the engine once the answer has travelled.
func (w *world) answerRefresh(refresh engine.Refresh) (apply func()) {
	if w.elapsed < w.storm.noMetadataUntil {
		return func() {
			w.tracef("refresh failed")
			w.engine.RefreshFailed(refresh, errNoMetadata, w.now())
			w.collect()
		}
	}
	cluster := w.control.cluster
	var reports []engine.TopicMetadata
	var blind []*stream
	for _, name := range refresh.Topics {
		t := w.topics[slices.IndexFunc(w.topics, func(t *topic) bool { return t.name == name })]
		report := w.chooseReport(t)
		reports = append(reports, report)
		blind = append(blind, w.hiddenElections(t, report)...)
	}
	return func() {
		w.noticeCluster(cluster)
		w.tracef("refreshed %v: %v", refresh.Topics, reports)
		bumps := w.engine.Counters().EpochBumps
		w.engine.Refreshed(refresh, reports, w.now())
		w.noteRefresh(refresh, reports, blind, w.engine.Counters().EpochBumps > bumps)
		w.collect()
	}
}

func (w *world) noticeCluster(cluster int) {
	if c := &w.control; cluster != c.knownCluster {
		w.tracef("the shell sees another cluster")
		c.knownCluster, c.validProducer = cluster, c.lastProducer+1
		for _, s := range w.streams {
			s.history.toldEpoch = 0
		}
		w.engine.ClusterReplaced(w.now())
		w.collect()
	}
}

func (w *world) chooseReport(t *topic) engine.TopicMetadata {
	latest := len(t.reports) - 1
	if latest > 0 && w.elapsed < t.staleUntil && w.percent(60) {
		w.reach(pathStaleReport)
		return t.reports[max(latest-pick(w.dice, 1, 1, 1, 2), 0)]
	}
	return t.reports[latest]
}

// publish makes a change to a topic known to the brokers, some of which may lag.
func (w *world) publish(t *topic) {
	report := engine.TopicMetadata{Leaders: map[int32]engine.Leader{}, Missing: errUnknownTopic}
	if w.plan.topicIDs {
		report.ID = t.id
	}
	for i, p := range t.live.Partitions {
		leader := engine.Leader{Broker: p.Leader, Epoch: -1}
		if w.plan.leaderEpochs {
			leader.Epoch = p.LeaderEpoch
		}
		if p.Leader == kafkamodel.NoLeader {
			leader.Err = errNoLeader
		}
		report.Leaders[int32(i)] = leader
	}
	t.reports = append(t.reports, report)
	if w.plan.allows[staleMetadata] {
		t.staleUntil = w.elapsed + w.roundTrips(40)
	}
}

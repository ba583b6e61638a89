package engine_test

import (
	"errors"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

var (
	errNoMetadata   = errors.New("no broker answered")
	errNoLeader     = errors.New("leader not available")
	errUnknownTopic = errors.New("unknown topic or partition")
	errNoProducerID = errors.New("no producer ID")
)

// control is the shell's metadata and producer ID requests.
type control struct {
	refreshing, refreshWanted bool
	cluster, knownCluster     int // counts replacements

	initializing  bool
	lastProducer  int64
	validProducer int64 // lower IDs are from a cluster that the engine knows to be gone
}

func (w *world) startControl() {
	switch {
	case w.plan.options.Sequencing == engine.SequenceNever:
	case w.plan.options.Transactional:
		w.startTransactions()
	case w.plan.firstSequence > 0:
		id := w.grantProducerID()
		for _, s := range w.streams {
			s.partition.StartSequenceAt(id, w.plan.firstSequence)
		}
	default:
		w.requestProducerID()
	}
}

func (w *world) requestProducerID() {
	if w.control.initializing {
		return
	}
	w.control.initializing = true
	switch w.plan.producerID {
	case producerIDPrompt:
		w.After(w.plan.rtt, func() { w.grantProducerID() })
	case producerIDSlow:
		w.After(w.upTo(time.Second)+time.Second/2, func() { w.grantProducerID() })
	case producerIDRefusedAtFirst:
		w.refuseProducerID(1 + w.IntN(8))
	case producerIDNever:
		w.control.initializing = false
		if w.percent(50) { // Otherwise the cluster stays silent.
			w.refuseProducerID(1)
		}
	}
}

func (w *world) refuseProducerID(times int) {
	w.After(w.plan.rtt+w.roundTrips(2), func() {
		switch {
		case times > 0:
			w.tracef("producer ID refused")
			for _, s := range w.streams {
				s.noteMissedAttempt()
			}
			w.engine.ProducerIDFailed(errNoProducerID, w.Now())
			w.collect()
			w.refuseProducerID(times - 1)
		case w.plan.producerID != producerIDNever:
			w.grantProducerID()
		}
	})
}

func (w *world) grantProducerID() engine.ProducerID {
	c := &w.control
	c.initializing = false
	c.lastProducer++
	id := engine.ProducerID{ID: c.lastProducer}
	if c.lastProducer == 1 {
		id.Epoch = w.plan.firstEpoch
	}
	w.tracef("producer ID %+v", id)
	if w.plan.personality != refusesEveryID {
		w.personality.Issue(id.ID, id.Epoch)
	}
	w.engine.SetProducerID(id, w.Now())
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
		w.After(0, w.beginRefresh)
	}
}

func (w *world) beginRefresh() {
	c := &w.control
	c.refreshWanted = false
	refresh := w.engine.BeginRefresh(w.Now())
	if len(refresh.Topics) == 0 {
		c.refreshing = false
		return
	}
	w.After(w.plan.rtt/2, func() {
		apply := w.serveRefresh(refresh)
		w.After(w.plan.rtt/2, func() {
			apply()
			if c.refreshing = false; c.refreshWanted {
				w.requestRefresh()
			}
		})
	})
}

// serveRefresh reads the cluster's metadata now, and returns what tells the engine once the response has travelled.
func (w *world) serveRefresh(refresh engine.Refresh) (apply func()) {
	if w.Elapsed < w.storm.noMetadataUntil {
		return func() {
			w.tracef("refresh failed")
			for _, s := range w.streams {
				if slices.Contains(refresh.Topics, s.topic.name) {
					s.noteFailedLookup()
				}
			}
			w.engine.RefreshFailed(refresh, errNoMetadata, false, w.Now())
			w.collect()
		}
	}
	cluster := w.control.cluster
	var reports []engine.TopicMetadata
	var blind []*stream
	for _, name := range refresh.Topics {
		t := w.topics[slices.IndexFunc(w.topics, func(t *topic) bool { return t.name == name })]
		report := w.chooseReport(t)
		if report.MayRead = !w.readDenied; w.readDenied {
			report.NoRead = errNoRead
		}
		reports = append(reports, report)
		blind = append(blind, w.hiddenElections(t, report)...)
	}
	return func() {
		w.noticeCluster(cluster)
		w.tracef("refreshed %v: %v", refresh.Topics, reports)
		for i, name := range refresh.Topics {
			if t := w.stream(name, 0).topic; reports[i].NoRead != nil {
				t.readable, t.neededDepth = false, true
			}
		}
		bumps := w.engine.Counters().EpochBumps
		w.engine.Refreshed(refresh, reports, w.Now())
		w.noteRefresh(refresh, reports, blind, w.engine.Counters().EpochBumps > bumps)
		w.collect()
	}
}

func (w *world) noticeCluster(cluster int) {
	if c := &w.control; cluster != c.knownCluster {
		w.tracef("the shell sees another cluster")
		c.knownCluster, c.validProducer = cluster, c.lastProducer+1
		for _, s := range w.streams {
			s.history.toldEpoch, s.history.acked, s.topic.readable, s.topic.fetched = 0, false, false, false
			s.expose(fenced | unread)
		}
		w.engine.ClusterReplaced(w.Now())
		w.collect()
	}
}

func (w *world) chooseReport(t *topic) engine.TopicMetadata {
	latest := len(t.reports) - 1
	if latest > 0 && w.Elapsed < t.staleUntil && w.percent(60) {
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
		t.staleUntil = w.Elapsed + w.roundTrips(40)
	}
}

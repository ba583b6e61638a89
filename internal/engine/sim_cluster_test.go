package engine_test

import (
	"math"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

// foreignRecord is the ID of whatever the second writer produces.
const foreignRecord = -1

// topic is a name, and the logs that have gone by it.
type topic struct {
	name         string
	id           [16]byte
	live         *kafkamodel.Topic
	incarnations []*kafkamodel.Topic
	streams      []*stream

	reports    []engine.TopicMetadata // its metadata through time
	staleUntil time.Duration

	// What the engine has had reason to think of reading it:
	neededDepth bool // a probe may be worth making
	readable    bool // one of its own batch headers has come back, and no refusal since
	fetched     bool // a Fetch has been answered
	failedReads int
	barredUntil time.Duration
}

func (w *world) buildCluster() {
	for id := range int32(w.plan.brokers) {
		w.brokers = append(w.brokers, &broker{id: id})
	}
	for _, name := range []string{"a", "b"}[:w.plan.topics] {
		t := &topic{name: name}
		w.create(t)
		for index := range int32(w.plan.partitions) {
			t.streams = append(t.streams, &stream{topic: t, index: index, partition: w.engine.Partition(name, index)})
		}
		w.topics, w.streams = append(w.topics, t), append(w.streams, t.streams...)
	}
}

func (w *world) create(t *topic) {
	leaders := make([]int32, w.plan.partitions)
	for i := range leaders {
		leaders[i] = pick(w.dice, w.brokers...).id
	}
	t.live = kafkamodel.NewTopic(w.plan.release, w.usualLimit(), leaders)
	t.live.Name, t.live.Coordinator, t.live.Personality = t.name, w.txn.coordinator, w.personality
	t.incarnations = append(t.incarnations, t.live)
	t.id[0]++
	w.publish(t)
}

func (w *world) usualLimit() int {
	if w.plan.allows[badRecords] {
		return brokerBatchSize
	}
	return math.MaxInt
}

// lowerLimit lets a batch be too large when it is resent, although it was written before.
func (w *world) lowerLimit(t *topic) {
	w.tracef("FAULT topic %s takes only single records", t.name)
	t.live.MaxBatchBytes = recordSize
	w.After(w.roundTrips(10), func() { t.live.MaxBatchBytes = w.usualLimit() })
}

func (s *stream) model() *kafkamodel.Partition { return s.topic.live.Partitions[s.index] }

// isCommitted reports whether enough replicas have an offset, in any of the topic's logs.
func (s *stream) isCommitted(offset int64) bool {
	return slices.ContainsFunc(s.topic.incarnations, func(t *kafkamodel.Topic) bool { return offset < t.Partitions[s.index].Log.Committed() })
}

func (w *world) maybeWriteAsAnother(s *stream) {
	if w.plan.allows[secondWriter] && w.percent(40) {
		records := make([]kafkamodel.Record, 1+w.IntN(4))
		for i := range records {
			records[i].ID = foreignRecord
		}
		s.topic.live.Produce(s.model().Leader, s.index, kafkamodel.Batch{Producer: kafkamodel.NoProducer, Records: records})
	}
}

func (w *world) restart(b *broker) {
	w.tracef("FAULT broker %d restarts", b.id)
	w.shutDown(b)
	for _, s := range w.streams {
		if p := s.model(); p.Leader == b.id {
			p.Log.ReloadSnapshot()
			s.expose(restarted)
			if w.percent(50) && p.Log.ExpireOld() {
				w.noteForgetting(s)
			}
		}
	}
}

// crash restarts a partition's leader, which comes back without some of what it had not replicated.
func (w *world) crash(s *stream, lag int) {
	if leader := s.model().Leader; leader != kafkamodel.NoLeader {
		w.reelect(s, lag)
		w.restart(w.brokers[leader])
	}
}

// reelect lets the leader lose the partition and regain it, all between two requests.
func (w *world) reelect(s *stream, lag int) {
	p := s.model()
	w.tracef("FAULT %v loses %d batches and keeps its leader", s, lag)
	w.noteTruncation(s, p.Elect(p.Leader, lag))
	w.publish(s.topic)
}

// lag is how many uncommitted batches a new leader lacks.
func (w *world) lag(p *kafkamodel.Partition) int {
	all := p.Log.Uncommitted()
	return pick(w.dice, 0, w.IntN(all+1), all)
}

func (w *world) shutDown(b *broker) {
	for _, s := range b.sockets {
		s.kill()
	}
	b.sockets, b.downUntil = nil, w.Elapsed+w.roundTrips(3)
}

func (w *world) elect(s *stream, noticed bool) {
	p := s.model()
	deposed, leader, lag := p.Leader, pick(w.dice, w.brokers...).id, w.lag(p)
	if !noticed {
		leader = (max(deposed, 0) + 1) % int32(len(w.brokers))
	}
	w.tracef("FAULT %v moves from broker %d to %d, lag %d, noticed=%t", s, deposed, leader, lag, noticed)
	switch {
	case !noticed:
		w.noteTruncation(s, p.ElectUnnoticed(leader, lag))
		w.After(w.roundTrips(40), p.BuryZombie)
	case w.percent(20):
		w.noteTruncation(s, p.Elect(kafkamodel.NoLeader, lag))
		w.After(w.roundTrips(4), func() {
			if p.Leader == kafkamodel.NoLeader {
				w.noteTruncation(s, p.Elect(leader, 0))
				w.publish(s.topic)
			}
		})
	default:
		w.noteTruncation(s, p.Elect(leader, lag))
		if p.Log.ExpireOld() {
			w.noteForgetting(s)
		}
	}
	w.publish(s.topic)
	w.maybeRefreshSoon()
}

func (w *world) recreate(t *topic) {
	w.tracef("FAULT topic %s is deleted and created again", t.name)
	w.reach(pathRecreation)
	t.live.Delete()
	w.create(t)
	for _, s := range t.streams {
		s.noteNewLog()
	}
	w.maybeRefreshSoon()
}

func (w *world) replaceCluster() {
	w.tracef("FAULT the cluster is replaced")
	w.reach(pathReplacement)
	w.control.cluster++
	for _, b := range w.brokers {
		w.shutDown(b)
	}
	for _, t := range w.topics {
		t.reports = nil
		w.recreate(t)
	}
}

// maybeRefreshSoon lets the engine hear of a change from metadata before it runs into an error, and hear
// the old news again from a broker that lags.
func (w *world) maybeRefreshSoon() {
	if w.percent(50) {
		w.After(0, w.refreshAll)
	}
	if w.plan.allows[staleMetadata] {
		for range 4 {
			w.After(w.roundTrips(10), w.refreshAll)
		}
	}
}

// expireQuietProducers is the work of producer.id.expiration.ms, at a setting that the promises allow.
func (w *world) expireQuietProducers() {
	for _, s := range w.streams {
		if w.Elapsed-s.lastServed > longPause/2 && !s.busy() {
			w.tracef("%v forgets its quiet producers", s)
			s.model().Log.ExpireAll()
			s.history.stateless = true
		}
	}
	for _, b := range w.brokers {
		for _, s := range b.sockets {
			if w.percent(30) {
				s.link.closeIfIdle()
			}
		}
	}
}

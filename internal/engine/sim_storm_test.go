package engine_test

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

// storm decides when faults strike. They are finite, so that every run must end.
type storm struct {
	budget          int
	noMetadataUntil time.Duration
}

// strikeWhileIdle brings a fault that needs no request, and so can meet an idle producer.
func (w *world) strikeWhileIdle() {
	if f, ok := w.drawFault(); ok {
		s := pick(w.dice, w.streams...)
		w.strikeCluster(f, s, w.brokers[max(s.model().Leader, 0)])
	}
}

func (w *world) endStorm() { w.storm.budget = 0 }

// heal also ends the troubles that outlast the storm.
func (w *world) heal() {
	w.endStorm()
	w.storm.noMetadataUntil = 0
	if w.plan.producerID == producerIDRefusedAtFirst {
		w.plan.producerID = producerIDPrompt
	}
	for _, b := range w.brokers {
		b.downUntil = 0
	}
	for _, t := range w.topics {
		t.staleUntil = 0
	}
	for _, s := range w.streams {
		s.unreplicatedUntil, s.refusesUntil = 0, 0
	}
}

func (w *world) drawFault() (fault, bool) {
	if w.storm.budget == 0 || len(w.plan.strikes) == 0 {
		return 0, false
	}
	w.storm.budget--
	return pick(w.dice, w.plan.strikes...), true
}

// maybeStrike may bring a fault upon the request that a socket is about to serve.
func (w *world) maybeStrike(s *socket) {
	target, chance := pick(w.dice, s.inbox[0].batches...), w.plan.faultChance
	if target.records[0].maybeWritten || target.stream.inFlight > 6 {
		chance = w.plan.awkwardChance
	}
	if !w.percent(chance) {
		return
	}
	f, ok := w.drawFault()
	if !ok {
		return
	}
	w.strike(f, s, target.stream)
	if f != lostResponses || !w.percent(50) {
		return
	}
	// The worst time for another fault is while responses are going missing, or just as the resends begin.
	w.After(w.roundTrips(pick(w.dice, 1, 5)), func() {
		if next, ok := w.drawFault(); ok {
			w.strikeCluster(next, target.stream, s.link.broker)
		}
	})
}

func (w *world) strike(f fault, s *socket, target *stream) {
	switch f {
	case lostResponses:
		s.sever()
	case lostRequests:
		s.kill()
	case lateWrites:
		s.lag = w.roundTrips(6)
		s.sever()
	case refusals:
		s.errorBefore = w.passingRefusal()
	case errorsAfterAppend:
		s.errorAfter = pick(w.dice, kafkamodel.RequestTimedOut, kafkamodel.NotEnoughReplicasAfterAppend, kafkamodel.KafkaStorageError)
		if w.plan.personality == refusesAfterWriting {
			s.errorAfter = pick(w.dice, kafkamodel.PolicyViolation, kafkamodel.NetworkException)
		}
	case fatalErrors:
		if w.percent(30) {
			s.errorAfter = kafkamodel.UnknownServerError
		} else {
			s.errorBefore = pick(w.dice, kafkamodel.TopicAuthorizationFailed, kafkamodel.UnknownServerError)
		}
	case throttling:
		s.throttle = w.roundTrips(4)
		w.reach(pathThrottle)
	default:
		w.strikeCluster(f, target, s.link.broker)
		return
	}
	w.tracef("FAULT %s on %v", faultNames[f], s.link)
}

func (w *world) strikeCluster(f fault, s *stream, b *broker) {
	switch f {
	case restarts:
		w.restart(b)
	case crashes:
		w.crash(s, w.lag(s.model()))
	case slowReplicas:
		w.tracef("FAULT the replicas of %v fall behind", s)
		s.unreplicatedUntil = w.Elapsed + w.roundTrips(8)
	case tooFewReplicas:
		w.tracef("FAULT %v has too few replicas", s)
		s.refusesUntil = w.Elapsed + w.roundTrips(24)
	case forgottenIDs:
		w.tracef("FAULT the cluster forgets its producer IDs")
		w.personality.ForgetIDs()
	case lowerLimit:
		w.lowerLimit(s.topic)
	case elections, zombies:
		w.elect(s, f == elections)
	case recreation:
		w.recreate(s.topic)
	case replacement:
		w.replaceCluster()
	case shortExpiry:
		w.tracef("FAULT %v forgets its producers", s)
		s.model().Log.ExpireAll()
		w.noteForgetting(s)
	case sweeps:
		if s.model().Log.ExpireOld() {
			w.tracef("FAULT %v forgets producers with old timestamps", s)
			w.noteForgetting(s)
		}
	case outages:
		w.tracef("FAULT broker %d is cut off", b.id)
		w.shutDown(b)
		b.downUntil += w.roundTrips(8)
		w.storm.noMetadataUntil = w.Elapsed + w.roundTrips(12)
	default: // The others need a request.
	}
}

// catchesOffGuard often refuses a batch from a producer that the broker has no state for, since the next batch
// would then be accepted whatever its sequence. It may exceed the budget of faults: each refusal is a toss-up.
func (w *world) catchesOffGuard(p wireBatch) bool {
	if !w.plan.allows[refusals] || p.records[0].last || p.stream.model().Log.Knows(p.batch.Producer) {
		return false
	}
	return p.batch.Producer != kafkamodel.NoProducer && w.percent(40)
}

// maybeAmbush follows the refusal of a forgotten duplicate by truncating the log to one uncommitted batch. The
// remainder of the resend pass is then refused as well, although its oldest is written.
func (w *world) maybeAmbush(p wireBatch) {
	log := p.stream.model().Log
	tail := log.Entries()[len(log.Entries())-log.Uncommitted():]
	at := slices.IndexFunc(tail, func(e kafkamodel.Entry) bool { return e.Records[0].ID == p.records[0].ID })
	switch {
	case at < 1 || !w.percent(60):
	case w.plan.allows[elections]:
		w.reelect(p.stream, len(tail)-1)
	case w.plan.allows[crashes] && at > 1: // This response will be lost, so the one before must be a refusal too.
		w.crash(p.stream, len(tail)-1)
	}
}

func (w *world) offGuardRefusal() kafkamodel.Code {
	if w.plan.allows[fatalErrors] && w.percent(40) {
		return kafkamodel.TopicAuthorizationFailed
	}
	return w.passingRefusal()
}

// passingRefusal returns an error for a batch that is not written. Some of them can also follow an append.
func (w *world) passingRefusal() kafkamodel.Code {
	return pick(w.dice, kafkamodel.NotEnoughReplicas, kafkamodel.CorruptMessage, kafkamodel.UnknownTopicOrPartition,
		kafkamodel.NotLeaderOrFollower, kafkamodel.KafkaStorageError)
}

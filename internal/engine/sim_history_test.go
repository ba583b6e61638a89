package engine_test

import (
	"math"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/kafkamodel"
)

// history is what has befallen a stream, as far as it bears on the limits of the promises. It is taken from the
// wire and from the cluster, never from the engine's state.
type history struct {
	sentOld   bool // a batch had only old timestamps
	split     bool
	restarted bool
	elected   bool
	disowned  bool // a broker said that it does not know the producer

	unwarned     bool // the broker has lost the producer's state, and the engine has had no reason to probe since
	surprised    bool // it lost that state under a busy partition, or took a batch that was sent unwarned
	forgotBusy   bool // it forgot the producer while batches were unacked or on their way
	forgotTwice  bool // and again, so that our own duplicates can take up offsets
	expiredEarly bool // it did so for another reason than old timestamps
	newLog       bool // the topic was created anew
	lostAcked    bool // under acks=1 or 0, an election took records from the log
	refilled     bool // after either, a closed connection's requests wrote into the gap
	misled       bool // "out of order" came from a zombie, or from two logs in a row on one connection
	blindBump    bool // after that, the epoch was raised on metadata that could not show the election
	misrouted    bool // under acks=0, a batch was served after its connection had closed or its leader had moved

	warnings   int // counts the engine's reasons to probe
	probed     int // their number when the latest acknowledged batch was sent
	lastAck    time.Duration
	producerID engine.ProducerID // of the latest attempt

	lastRefusal  refusal
	toldEpoch    int32 // the highest leader epoch that the engine has heard of
	olderReports int   // metadata that named a lower one
	toldID       [16]byte

	abandoned int // the ID after that of the latest record to fail in doubt
	confirmed int // the ID after that of the latest record that a broker acknowledged
}

// refusal is where a batch was last found to be out of order.
type refusal struct {
	socket *socket
	log    *kafkamodel.Log
}

func (h *history) warn() {
	h.unwarned = false
	h.warnings++
}

func (s *stream) busy() bool { return s.unacked > 0 || s.travelling > 0 || s.inFlight > 0 }

func (w *world) noteForgetting(s *stream) {
	w.reach(pathForgotten)
	s.history.forgotTwice = s.history.forgotTwice || s.history.forgotBusy && s.busy()
	s.history.forgotBusy = s.history.forgotBusy || s.busy()
	s.noteStateLost()
}

func (w *world) noteNewLog(s *stream) {
	s.history.newLog, s.history.expiredEarly = true, true
	s.noteStateLost()
}

func (s *stream) noteStateLost() {
	s.history.unwarned, s.history.surprised = true, s.history.surprised || s.busy()
}

func (l *link) noteDisconnection() {
	for _, s := range l.streams {
		if s.link == l {
			s.history.warn()
		}
	}
}

func (w *world) noteTruncation(s *stream, lost []kafkamodel.Entry) {
	s.history.elected = true
	for _, entry := range lost {
		for _, r := range entry.Records {
			if r.ID != foreignRecord {
				w.reach(pathTruncation)
				w.noteDropped(s.records[r.ID])
			}
		}
	}
}

func (w *world) noteDropped(r *record) {
	if w.plan.acks != acksAll {
		r.dropped, r.stream.history.lostAcked = true, true
	}
}

func (l *link) noteAttempt(p *wireBatch, header engine.BatchHeader) {
	s, h := p.stream, &p.stream.history
	if header.ProducerID != h.producerID || s.inFlight == 0 && l.elapsed-h.lastAck > longPause/2 {
		h.producerID = header.ProducerID
		h.warn()
	}
	p.unwarned, p.warnings = h.unwarned, h.warnings
	l.reachIf(pathConnChange, s.link != nil && s.link != l && s.link.broker == l.broker && !l.plan.options.Relaxed)
	s.link = l
	s.inFlight++
	h.sentOld = h.sentOld || !slices.ContainsFunc(p.records, func(r *record) bool { return !r.Old })
	l.reachIf(pathDeepWindow, s.inFlight > 5)
	l.reachIf(pathSequenceWrap, int64(header.Sequence)+int64(len(p.records)) > math.MaxInt32)
	l.reachIf(pathEpochExhausted, header.ID > 1 && l.control.cluster == 0)
	l.reachIf(pathSecondConn, l.conn.Index > 0)
	for _, r := range p.records {
		if r.attempts++; r.attempts == 1 {
			s.unacked++
		} else if r.header.ProducerID != header.ProducerID && !r.unsequenced {
			r.resequenced = true
			l.reach(pathEpochBump)
			l.reachIf(pathMaybeWrittenResequenced, r.maybeWritten)
		}
		r.header, r.pinned, r.onWire = header, true, true
		r.unsequenced = r.unsequenced || header.ID == kafkamodel.NoProducer
		l.reachIf(pathLateProducerID, !r.unsequenced && r.ID > 0 && s.records[r.ID-1].unsequenced)
	}
}

func (s *socket) noteService(p wireBatch, answer kafkamodel.Response) {
	h := &p.stream.history
	p.stream.travelling--
	p.stream.lastServed = s.elapsed
	written := answer.Code == kafkamodel.None
	s.reachIf(pathLateWrite, s.hungUp && written && !answer.Duplicate)
	s.reachIf(pathDuplicateRecognised, answer.Duplicate)
	s.reachIf(pathZombieWrite, written && answer.Stray)

	h.surprised = h.surprised || written && p.unwarned
	h.refilled = h.refilled || (h.lostAcked || h.newLog) && s.hungUp && written && !answer.Duplicate
	h.misrouted = h.misrouted || s.plan.acks == acksNone && (s.hungUp || h.elected)
	if answer.Code == kafkamodel.OutOfOrderSequenceNumber && !s.mute {
		here := refusal{s, p.stream.model().Log}
		h.misled = h.misled || answer.Stray || h.lastRefusal.socket == s && h.lastRefusal != here
		h.lastRefusal = here
	}
	for _, r := range p.records {
		if written && answer.Stray && !answer.Duplicate {
			s.noteDropped(r)
		}
		r.dropped = r.dropped || !written && s.plan.acks == acksNone
	}
}

func (w *world) noteRequestEnd(req *request, unanswered bool) {
	for _, p := range req.batches {
		p.stream.inFlight--
		for _, r := range p.records {
			r.onWire, r.maybeWritten = false, r.maybeWritten || unanswered
			if unanswered {
				r.lastCode = kafkamodel.RequestTimedOut
			}
		}
	}
}

func (w *world) noteAnswer(p wireBatch, answer kafkamodel.Response) {
	s, doubted, condemned := p.stream, false, false
	switch answer.Code {
	case kafkamodel.None:
		s.proving, s.history.confirmed = true, p.records[len(p.records)-1].ID+1
		s.history.probed, s.history.lastAck = p.warnings, w.elapsed
	case kafkamodel.NotLeaderOrFollower, kafkamodel.RequestTimedOut, kafkamodel.NotEnoughReplicasAfterAppend, kafkamodel.KafkaStorageError:
		doubted = true
	case kafkamodel.UnknownServerError:
		doubted, condemned = true, true
	case kafkamodel.TopicAuthorizationFailed:
		condemned = true
	case kafkamodel.MessageTooLarge, kafkamodel.InvalidRecord:
		condemned = p.records[0].maybeWritten // Such a batch cannot be split.
		s.history.split = true
		w.reachIf(pathMaybeWrittenNotSplit, condemned && len(p.records) > 1)
		w.reachIf(pathSplitByInvalidRecords, !condemned && len(p.records) > len(answer.InvalidRecords) && answer.InvalidRecords != nil)
		w.reachIf(pathSplitInHalves, !condemned && len(p.records) > 1 && answer.InvalidRecords == nil)
	case kafkamodel.UnknownProducerID:
		s.history.disowned = true
		w.reach(pathUnknownProducer)
	default:
	}
	if answer.Hint != nil {
		w.reach(pathHint)
		s.history.toldEpoch = max(s.history.toldEpoch, answer.Hint.LeaderEpoch)
	}
	if answer.Code != kafkamodel.None {
		s.history.warn()
	}
	for _, r := range p.records {
		r.lastCode, r.maybeWritten, r.condemned = answer.Code, r.maybeWritten || doubted, r.condemned || condemned
		r.disowned = r.disowned || r.maybeWritten && !r.resequenced && answer.Code == kafkamodel.UnknownProducerID
	}
}

// hiddenElections returns the misled streams whose latest election the report does not show.
func (w *world) hiddenElections(t *topic, report engine.TopicMetadata) (blind []*stream) {
	for _, s := range t.streams {
		if s.history.misled && report.Leaders[s.index].Epoch != s.model().LeaderEpoch {
			blind = append(blind, s)
		}
	}
	return blind
}

// noteRefresh excuses a bump on outdated metadata only if the engine had no means to see that it was outdated.
func (w *world) noteRefresh(refresh engine.Refresh, reports []engine.TopicMetadata, blind []*stream, bumped bool) {
	for _, s := range w.streams {
		i := slices.Index(refresh.Topics, s.topic.name)
		if i < 0 {
			continue
		}
		h, leader := &s.history, reports[i].Leaders[s.index]
		if leader.Epoch >= 0 && leader.Epoch < h.toldEpoch {
			h.olderReports++
		}
		if reports[i].ID != h.toldID {
			h.toldID, h.toldEpoch = reports[i].ID, 0
			h.warn()
		}
		if bumped && slices.Contains(blind, s) && (leader.Epoch < 0 || leader.Epoch >= h.toldEpoch) {
			h.blindBump = true
		}
		if leader.Err == nil && leader.Epoch > h.toldEpoch {
			h.toldEpoch = leader.Epoch
			h.warn()
		}
	}
}

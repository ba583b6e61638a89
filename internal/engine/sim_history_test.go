package engine_test

import (
	"math"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

// hazard is a set of events that can put a record beyond the promises. A record meets one only if it is unacked or
// on its way at the time, or is sent before the engine has had any reason to stop and wait.
type hazard uint16

const (
	stateLost   hazard = 1 << iota // the broker lost the producer's state, and so takes any sequence
	forgotten                      // it did so when the record had been sent already
	newLog                         // the topic was created anew, or metadata said so
	lostAcked                      // under acks=1 or 0, an election took records from the log
	refilled                       // after either, a closed connection's requests wrote into the gap
	blindBump                      // the epoch was bumped on metadata that could not show an election
	misrouted                      // under acks=0, it was served out of turn, after its connection had closed or after its leader had moved
	restarted                      // the broker came to remember one batch only
	skipped                        // the broker spent the sequences of a batch that it refused
	fenced                         // the producer ID or epoch became invalid
	unread                         // a search of the log had to end without an answer
	truncated                      // an election took it from the log after a read had shown it, or a later one
	writtenLate                    // a closed connection's request, or a deposed leader, has written what no search could have seen
)

func (r *record) met(oneOf hazard) bool { return r.hazards&oneOf != 0 }

func (r *record) atRisk() bool {
	return r.attempts > 0 && r.result == nil || r.onWire || r.travelling > 0
}

func (s *stream) busy() bool { return slices.ContainsFunc(s.records, (*record).atRisk) }

func (s *stream) expose(h hazard) {
	for _, r := range s.records {
		if r.atRisk() {
			r.hazards |= h
		}
	}
}

// exposeUntilWarned is for an event that the engine cannot know of yet.
func (s *stream) exposeUntilWarned(h hazard) {
	s.expose(h)
	s.history.unwarned |= h
}

// history is what has befallen a stream, as far as it bears on the limits of the promises. It is taken from the
// wire and from the cluster, never from the engine's state.
type history struct {
	wentDeep      bool          // it has had more batches without a result than a broker remembers
	failedReads   int           // since the last acknowledgement
	foundAt       time.Duration // when a read last showed one of its batches
	readTime      time.Duration // likewise, at most
	acked         bool          // in this log, as far as the engine knows
	recreated     bool
	stateless     bool // no batch has been written since the broker lost the producer's state
	gap           bool // acknowledged records have gone, with an election or with their topic
	saidDuplicate bool // the engine has been sent a DUPLICATE_SEQUENCE_NUMBER
	rewinding     bool // records were refused, and the stream has not drained since
	loneRefusals  int  // records refused alone since the last acknowledgement
	startRefused  bool // sequence 0 was refused since the last acknowledgement
	strayWrite    bool // in this epoch, a batch of an earlier transaction was taken without a check
	misled        bool // OUT_OF_ORDER_SEQUENCE_NUMBER came from a zombie, or from two logs in a row on one connection

	passOpen   bool   // the latest attempt to end was a repeated one, and drew a success or OUT_OF_ORDER_SEQUENCE_NUMBER
	unwarned   hazard // what has happened since the engine last had a reason to stop and wait
	warnings   int    // counts those reasons
	ackedAfter int    // their number when the latest acknowledged batch was sent
	lastAck    time.Duration
	producerID engine.ProducerID // of the latest attempt

	firstOvertaken *transaction // the first that failed because the broker took a later batch

	lastRefusal  refusal
	toldLeaders  uint8 // the brokers that the engine has heard of as its leader, one bit each
	toldEpoch    int32 // the highest leader epoch that it has heard of
	olderReports int   // metadata that named a lower one
	toldID       [16]byte

	abandonedUnder engine.ProducerID
	abandoned      int // the ID after that of the latest record to fail while maybe written
	confirmed      int // the ID after that of the latest record that a broker acknowledged
}

// refusal is where a batch was last found to be out of order.
type refusal struct {
	socket *socket
	log    *kafkamodel.Log
}

func (h *history) warn() {
	h.unwarned = 0
	h.warnings++
}

// noteNewTransaction is a reason to stop and wait only after an overtaking. It ends a hazard that has passed.
func (h *history) noteNewTransaction() {
	if h.firstOvertaken != nil {
		h.warn()
	} else if !h.stateless {
		h.unwarned = 0
	}
}

func (w *world) noteForgetting(s *stream) {
	w.reach(pathForgotten)
	s.expose(forgotten)
	s.history.stateless = true
	s.exposeUntilWarned(stateLost)
}

func (s *stream) noteNewLog() {
	s.history.recreated, s.history.gap, s.history.stateless = true, true, true
	s.exposeUntilWarned(newLog | stateLost)
}

func (l *link) noteDisconnection() {
	for _, s := range l.streams {
		if s.link == l {
			s.history.warn()
		}
	}
}

func (w *world) noteTruncation(s *stream, lost []kafkamodel.Entry) {
	if w.plan.acks == acksNone {
		s.expose(misrouted)
	}
	for _, entry := range lost {
		for _, r := range entry.Records {
			if r.ID != foreignRecord {
				w.reach(pathTruncation)
				if s.records[r.ID].found {
					s.expose(truncated)
				}
				w.noteDropped(s.records[r.ID])
			}
		}
	}
}

func (w *world) noteDropped(r *record) {
	if w.plan.acks != acksAll {
		r.dropped, r.stream.history.gap = true, true
		r.stream.exposeUntilWarned(lostAcked)
	}
}

// epochEnd is what held for a record when the epoch of its latest attempt ended. Under Gapless, one that fails then
// gets its result only after those before it were sent again, which changes the history that it is judged by.
type epochEnd struct{ gaveUp, failedBefore bool }

func (s *stream) noteEpochEnd() {
	s.eachPending(func(r *record) {
		if r.run != nil && r.attempts > 0 && r.header.ProducerID == s.history.producerID {
			r.atEpochEnd = epochEnd{s.gaveUpUnconfirmed(r), s.failedBefore(r)}
		}
	})
}

func (l *link) noteAttempt(p *wireBatch, header engine.BatchHeader) {
	s, h := p.stream, &p.stream.history
	if header.ProducerID != h.producerID {
		s.noteEpochEnd()
	}
	switch {
	case s.inFlight == 0 && l.Elapsed-h.lastAck > longPause/2:
		h.warn()
	case header.ProducerID == h.producerID:
	case l.plan.options.Transactional && header.ID == h.producerID.ID:
		h.noteNewTransaction()
	default:
		h.warn()
	}
	h.strayWrite = h.strayWrite && header.ProducerID == h.producerID
	h.producerID = header.ProducerID
	if first := p.records[0]; first.transaction != nil {
		l.reachIf(pathUnprobedTransaction, s.inFlight > 0 && h.confirmed > 0 && s.records[h.confirmed-1].transaction != first.transaction)
	}
	if s.inFlight == 0 {
		s.drains++
		h.rewinding = false
	}
	p.warnings = h.warnings
	l.reachIf(pathConnChange, s.link != nil && s.link != l && s.link.broker == l.broker && !l.plan.options.Relaxed)
	s.link = l
	s.inFlight++
	l.reachIf(pathDeepWindow, s.inFlight > 5)
	h.wentDeep, s.topic.neededDepth = h.wentDeep || s.inFlight > 5, s.topic.neededDepth || p.follows() >= 4
	l.reachIf(pathSequenceWrap, int64(header.Sequence)+int64(len(p.records)) > math.MaxInt32)
	l.reachIf(pathEpochExhausted, header.ID > 1 && l.control.cluster == 0 && l.plan.personality == apacheKafka)
	l.reachIf(pathIDReplaced, header.ID > 1 && l.control.cluster == 0 && l.plan.personality == takesIssuedEpochsOnly)
	l.reachIf(pathSecondConn, l.conn.Index > 0)
	for _, r := range p.records {
		if r.attempts++; r.attempts > 1 && r.header.ProducerID != header.ProducerID && !r.unnumbered {
			r.renumbered = true
			l.reach(pathEpochBump)
			l.reachIf(pathMaybeWrittenRenumbered, r.maybeWritten)
		}
		l.reachIf(pathRewind, r.attempts > 1 && r.header.ProducerID == header.ProducerID && r.header.Sequence > header.Sequence)
		r.holdsSequence = r.holdsSequence && r.header == header
		r.olderBy = max(r.olderBy, r.accepted-p.records[0].accepted)
		r.header, r.pinned, r.onWire, r.epochEnded = header, true, true, false
		r.hazards, r.atEpochEnd = r.hazards|h.unwarned, epochEnd{}
		if !h.acked || l.readDenied || l.Elapsed < s.topic.barredUntil {
			r.hazards |= unread // There is no offset to read from, or no leave to read.
		}
		r.unnumbered = r.unnumbered || header.ID == kafkamodel.NoProducer
		l.reachIf(pathLateProducerID, !r.unnumbered && r.ID > 0 && s.records[r.ID-1].unnumbered)
	}
}

func (s *socket) noteService(p wireBatch, response kafkamodel.Response) {
	h := &p.stream.history
	p.stream.lastServed = s.Elapsed
	written := response.Code == kafkamodel.None
	s.reachIf(pathLateWrite, s.hungUp && written && !response.Duplicate)
	s.reachIf(pathDuplicateRecognised, response.Duplicate)
	s.reachIf(pathZombieWrite, written && response.Stray)

	if h.stateless = h.stateless && !written; h.stateless && response.Code == kafkamodel.OutOfOrderSequenceNumber {
		p.stream.expose(stateLost) // A marker has given the broker state that expects sequence 0.
	}
	if written && !response.Duplicate && p.records[0].outlivedTransaction && s.plan.personality == skipsFirstCheck {
		h.strayWrite = true
	}
	if response.Skipped {
		p.stream.exposeUntilWarned(skipped)
	}
	if written && !response.Duplicate && (s.hungUp || response.Stray) {
		p.stream.expose(writtenLate)
	}
	if h.gap && s.hungUp && written && !response.Duplicate {
		p.stream.expose(refilled)
	}
	if response.Code == kafkamodel.OutOfOrderSequenceNumber && !s.mute {
		here := refusal{s, p.stream.model().Log}
		h.misled = h.misled || response.Stray || h.lastRefusal.socket == s && h.lastRefusal != here
		h.lastRefusal = here
	}
	for _, r := range p.records {
		r.takenUnchecked = r.takenUnchecked || written && response.Stateless
		r.inRefusedBatch = r.inRefusedBatch || response.Code == kafkamodel.MessageTooLarge || response.Code == kafkamodel.InvalidRecord
		if written && response.Stray && !response.Duplicate {
			s.noteDropped(r)
		}
		r.dropped = r.dropped || !written && s.plan.acks == acksNone
		if r.travelling--; s.plan.acks == acksNone && (s.hungUp || s.plan.personality == servesConcurrently) {
			r.hazards |= misrouted
		}
	}
}

func (w *world) noteRequestEnd(req *request, unanswered bool) {
	for _, p := range req.batches {
		p.stream.inFlight--
		p.stream.history.passOpen = false
		for _, r := range p.records {
			r.onWire, r.maybeWritten = false, r.maybeWritten || unanswered
			if unanswered {
				r.holdsSequence = true
				r.lastCode = kafkamodel.RequestTimedOut
			}
		}
	}
}

func (w *world) noteResponse(p wireBatch, response kafkamodel.Response) {
	s, maybeWritten, condemned, refused := p.stream, false, false, false
	w.noteSetback(p, response.Code)
	s.history.passOpen = p.records[0].attempts > 1 && (response.Accepted() || response.Code == kafkamodel.OutOfOrderSequenceNumber)
	switch response.Code {
	case kafkamodel.None:
		h := &s.history
		h.confirmed = max(h.confirmed, p.records[len(p.records)-1].ID+1)
		h.ackedAfter, h.lastAck, h.startRefused, h.failedReads, h.readTime = p.warnings, w.Elapsed, false, 0, 0
		h.loneRefusals = 0
	case kafkamodel.DuplicateSequenceNumber:
		w.reach(pathDuplicateSequence)
		if s.history.saidDuplicate = true; !p.records[0].maybeWritten {
			s.expose(fenced | skipped)
		}
	case kafkamodel.NotLeaderOrFollower, kafkamodel.RequestTimedOut, kafkamodel.NotEnoughReplicasAfterAppend, kafkamodel.KafkaStorageError:
		maybeWritten = true
	case kafkamodel.NetworkException:
		maybeWritten, condemned = true, p.batch.Producer == kafkamodel.NoProducer
	case kafkamodel.PolicyViolation:
		s.expose(fenced)
		maybeWritten, condemned = true, true
	case kafkamodel.UnknownServerError:
		maybeWritten, condemned = true, true
	case kafkamodel.TopicAuthorizationFailed:
		condemned = true
	case kafkamodel.MessageTooLarge, kafkamodel.InvalidRecord:
		h, several := &s.history, len(p.records) > 1
		maybeWritten = several && w.plan.personality == writesPartOfRefusedBatch
		unnamed := response.Code == kafkamodel.InvalidRecord && response.InvalidRecords == nil
		condemned = maybeWritten || p.records[0].maybeWritten || w.plan.options.Transactional // Such a batch cannot be split.
		w.reachIf(pathMaybeWrittenNotSplit, condemned && several)
		w.reachIf(pathSplitByInvalidRecords, !condemned && len(p.records) > len(response.InvalidRecords) && response.InvalidRecords != nil)
		w.reachIf(pathSplitInHalves, !condemned && several && unnamed)
		w.reachIf(pathCutToSize, !condemned && several && response.Code == kafkamodel.MessageTooLarge)
		// After three records, those that may be at fault go together.
		together := several && response.InvalidRecords == nil && h.loneRefusals >= 3
		w.reachIf(pathFailedTogether, together && !condemned)
		if condemned = condemned || together; !several {
			h.loneRefusals++
		}
		refused, h.rewinding = true, true
	case kafkamodel.UnknownProducerID, kafkamodel.InvalidProducerEpoch, kafkamodel.InvalidProducerIDMapping, kafkamodel.ProducerFenced,
		kafkamodel.UnsupportedForMessageFormat:
		s.expose(fenced)
		w.reachIf(pathUnknownProducer, response.Code == kafkamodel.UnknownProducerID)
	default:
	}
	if response.Hint != nil {
		w.reach(pathHint)
		s.history.toldEpoch = max(s.history.toldEpoch, response.Hint.LeaderEpoch)
		s.history.toldLeaders |= 1 << response.Hint.Leader
	}
	switch h := &s.history; {
	case response.Code == kafkamodel.None:
	case h.rewinding && (refused || response.Code == kafkamodel.OutOfOrderSequenceNumber):
	default:
		h.warn()
	}
	outOfSequence := response.Code == kafkamodel.OutOfOrderSequenceNumber || response.Code == kafkamodel.DuplicateSequenceNumber
	for _, r := range p.records {
		r.lastCode, r.maybeWritten, r.condemned = response.Code, r.maybeWritten || maybeWritten, r.condemned || condemned
		r.holdsSequence = r.holdsSequence || maybeWritten || response.Code == kafkamodel.None
		r.replicating = r.replicating && !outOfSequence || response.Code == kafkamodel.RequestTimedOut || response.Code == kafkamodel.NotEnoughReplicasAfterAppend
		r.disowned = r.disowned || r.maybeWritten && !r.renumbered && response.Code == kafkamodel.UnknownProducerID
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
		older := leader.Epoch >= 0 && leader.Epoch < h.toldEpoch
		if older {
			h.olderReports++
		}
		if older || leader.Err != nil {
			s.noteFailedLookup()
		}
		if leader.Err == nil {
			h.toldLeaders |= 1 << leader.Broker
		}
		if reports[i].ID != h.toldID {
			h.toldID, h.toldEpoch = reports[i].ID, 0
			s.expose(newLog | unread)
			h.acked = false
			h.warn()
		}
		if bumped && slices.Contains(blind, s) && (leader.Epoch < 0 || leader.Epoch >= h.toldEpoch) {
			s.expose(blindBump)
		}
		if leader.Err == nil && leader.Epoch > h.toldEpoch {
			h.toldEpoch = leader.Epoch
			h.warn()
		}
	}
}

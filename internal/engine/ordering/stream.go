package ordering

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file is what a stream may send, and how each response changes that.

const (
	// RememberedBatches is how many of a producer's batches a broker recognises
	// when they come again.
	RememberedBatches = 5
	// idleLimit is the silence after which we no longer rely on the broker
	// having state for the producer.
	idleLimit = time.Minute
)

// Mode is what a stream promises.
type Mode uint8

const (
	// Strict keeps the order. Without a producer ID it sends one batch at a time.
	Strict Mode = iota
	// Idempotent is Strict, but gives no new sequences to a batch that may be written.
	Idempotent
	// Transactional is Idempotent, but leaves the epoch to the coordinator.
	Transactional
	// Relaxed sends batches side by side, and must be offered no producer ID.
	Relaxed
)

type state uint8

const (
	// stopAndWait sends new batches one at a time. An unnumbered stream never gets
	// any further.
	stopAndWait state = iota
	// streaming sends new batches without waiting.
	streaming
	// draining sends nothing, and waits for the responses to what is in flight.
	draining
	// rewinding is draining, when nothing has befallen a streaming stream but a
	// refusal of records. It needs no stopAndWait afterwards.
	rewinding
	// resendingOldest opens a pass with the oldest unacked batch, alone.
	resendingOldest
	// resendingOthers sends the remainder of the pass.
	resendingOthers
	// confirming follows a pass of nothing but OUT_OF_ORDER_SEQUENCE_NUMBER, and
	// waits for metadata to show that the leader was the true one.
	confirming
	// bumping lasts from [Stream.EndEpoch] to [Stream.Requeue].
	bumping
)

func (s state) String() string {
	return [...]string{"stop-and-wait", "streaming", "draining", "rewinding", "resending-oldest", "resending-others", "confirming", "bumping"}[s]
}

// Stream is the ordering state of one partition. Responses must be reported in
// the order of the attempts, and attempts that are in flight together must be
// on one connection.
type Stream[B Batch] struct {
	mode      Mode
	state     state
	sequences sequenceState
	unacked   []B // in order of sequence
	inFlight  int // also counts the attempts of abandoned batches
	sent      int // counts new batches

	written     []success[B] // in order of sequence
	latest      Logged       // see Latest
	ackedOffset int64        // that of the latest acknowledgement in this log
	unread      bool         // see WantsRead

	pass        int  // counts resend passes
	passRefused bool // every response of this pass was OUT_OF_ORDER_SEQUENCE_NUMBER
	passClean   bool // none was
	// saysDuplicate is set by DUPLICATE_SEQUENCE_NUMBER. Such a broker recognises no resend,
	// and may count the sequences of a batch that it refuses.
	saysDuplicate bool
	// lostToOvertaking says that a batch has failed because the broker took a later one first.
	lostToOvertaking bool
	lastAck          mono.Time
}

// New returns a stream that has sent nothing.
func New[B Batch](mode Mode) Stream[B] { return Stream[B]{mode: mode} }

// StartAt saves a test the two billion records that lead up to the wrap.
func (s *Stream[B]) StartAt(id ProducerID, sequence int64) {
	s.sequences = sequenceState{active: true, id: id, next: sequence}
}

func (s *Stream[B]) String() string {
	return fmt.Sprintf("%v unacked=%d in-flight=%d", s.state, len(s.unacked), s.inFlight)
}

// Unacked returns the batches that were sent and have no result, oldest first.
// The slice is the stream's own, and holds until its next change.
func (s *Stream[B]) Unacked() []B { return s.unacked }

// InFlight returns the number of attempts that await a response.
func (s *Stream[B]) InFlight() int { return s.inFlight }

// LastAck returns the time of the latest acknowledgement.
func (s *Stream[B]) LastAck() mono.Time { return s.lastAck }

// Numbered reports whether the stream has taken up a producer ID.
func (s *Stream[B]) Numbered() bool { return s.sequences.active }

// ProducerID returns the one that a numbered stream has taken up.
func (s *Stream[B]) ProducerID() ProducerID { return s.sequences.id }

// Confirming reports whether the stream waits for [Stream.EndEpoch].
func (s *Stream[B]) Confirming() bool { return s.state == confirming }

// LostAcked reports whether a whole pass was refused although it began where the acknowledged
// batches end, as it is by a broker that has lost some of those.
func (s *Stream[B]) LostAcked() bool {
	return s.state == confirming && !s.Fresh() && len(s.unacked) > 0 && isResendable(s.unacked[0]) && s.unacked[0].entry().sequence == s.sequences.acked
}

// Fresh reports whether nothing has been acknowledged under the current epoch.
func (s *Stream[B]) Fresh() bool { return s.sequences.acked == 0 }

// Room returns how many records the next new batch may have. Sequences wrap at
// 2^31, and not every broker takes a batch that lies across the wrap. The last
// sequence is a batch of its own: see isLast.
func (s *Stream[B]) Room() int64 { return max(math.MaxInt32-s.sequences.next&math.MaxInt32, 1) }

// MaySend reports whether the next new batch may be sent now. readable says that the log
// can be read, to settle batches that the broker would no longer recognise.
func (s *Stream[B]) MaySend(readable bool) bool {
	switch {
	case s.state != stopAndWait && s.state != streaming:
		return false
	case s.mode == Relaxed:
		return true
	case s.inFlight > 0 && (s.state == stopAndWait || isLast(s.sequences.next)):
		return false
	}
	return !s.AtBrokersMemory() || readable && s.latest.Records > 0
}

// AtBrokersMemory reports whether one more batch would make the broker forget the oldest unacked one.
func (s *Stream[B]) AtBrokersMemory() bool {
	return s.sequences.active && len(s.unacked) > 0 && s.sent-s.unacked[0].entry().serial >= RememberedBatches
}

// LacksSequences reports whether b, the next new batch, must fail instead of being sent under
// offer: it may be in the log with sequences, and would now go without.
func (s *Stream[B]) LacksSequences(b B, offer ProducerID) bool {
	return b.entry().numbered && !s.sequences.active && offer == NoProducerID
}

// Send gives a new batch its sequence. An unnumbered stream takes up the
// producer ID on offer, which may be [NoProducerID], unless b may already be in
// the log without one.
func (s *Stream[B]) Send(b B, offer ProducerID, now mono.Time) BatchHeader {
	if s.inFlight == 0 && now.Sub(s.lastAck) > idleLimit || isLast(s.sequences.next) {
		s.state = stopAndWait
	}
	if !s.sequences.active && offer != NoProducerID && (!b.entry().maybeWritten || b.entry().numbered) {
		s.sequences = sequenceState{active: true, id: offer}
	}
	if s.sequences.active {
		b.entry().sequence = s.sequences.next
		s.sequences.next = endOf(b)
	}
	b.entry().serial, s.sent = s.sent, s.sent+1
	s.unacked = append(s.unacked, b)
	return s.attempt(b)
}

// Forecast returns the header that [Stream.Send] would give a new batch after so many
// other records, if nothing else happened first.
func (s *Stream[B]) Forecast(ahead int, offer ProducerID) BatchHeader {
	sequences := s.sequences
	if !sequences.active && offer != NoProducerID {
		sequences.active, sequences.id = true, offer
	}
	return sequences.header(sequences.next + int64(ahead))
}

// NextResend returns the batch that a pass may send now, if there is one.
func (s *Stream[B]) NextResend() (next B, ok bool) {
	if (s.state == resendingOthers || s.state == resendingOldest && s.inFlight == 0) && !s.WantsRead() {
		for i, b := range s.unacked {
			// The last batch that a read has seen needs an acknowledgement. Those before it would land after it.
			skipped := slices.ContainsFunc(s.unacked[i+1:], func(later B) bool { return later.entry().seen })
			if b.entry().pass != s.pass && isResendable(b) && !skipped {
				return b, true
			}
		}
	}
	return next, false
}

func isResendable[B Batch](b B) bool { return !b.entry().withdrawn }

// Resend notes another attempt of the batch that [Stream.NextResend] returned.
func (s *Stream[B]) Resend(b B) BatchHeader {
	b.entry().pass = s.pass
	header := s.attempt(b)
	s.streamIfRecovered()
	return header
}

// streamIfRecovered ends a pass that has had only successes and has nothing left to send.
// The first shows that the broker has state, as one in stopAndWait would.
func (s *Stream[B]) streamIfRecovered() {
	if s.state == resendingOthers && s.passClean && !s.sequences.hasHole() &&
		!slices.ContainsFunc(s.unacked, func(b B) bool { return !b.entry().inFlight }) {
		s.state = streaming
	}
}

func (s *Stream[B]) attempt(b B) BatchHeader {
	s.inFlight++
	b.entry().inFlight = true
	return s.sequences.header(b.entry().sequence)
}

func (s *Stream[B]) endAttempt(b B) {
	s.inFlight--
	b.entry().inFlight = false
}

// OnAck takes a response without an error. It says nothing of the batches before b.
func (s *Stream[B]) OnAck(b B, at Position, now mono.Time) {
	s.endAttempt(b)
	s.succeed(b, at)
	s.ackedOffset = at.Offset
	for _, earlier := range s.unacked {
		if !s.isOvertaken(earlier) {
			break
		}
		s.unread, earlier.entry().seen = true, false
	}

	s.lastAck, s.passRefused = now, false
	switch {
	case s.state == resendingOldest:
		s.state = resendingOthers
	case s.state == stopAndWait && s.sequences.active:
		s.state = streaming
	}
	s.streamIfRecovered()
}

// OnOutOfOrder takes an OUT_OF_ORDER_SEQUENCE_NUMBER.
func (s *Stream[B]) OnOutOfOrder(b B) {
	s.sequences.startRefused = s.sequences.startRefused || b.entry().sequence == 0
	s.outOfSequence(b)
}

func (s *Stream[B]) outOfSequence(b B) {
	s.endAttempt(b)
	s.passClean, b.entry().replicating = false, false
	switch s.state {
	case resendingOldest:
		s.state = resendingOthers
	case stopAndWait, streaming:
		s.state = draining
	default:
	}
}

// OnFenced takes a refusal of the producer ID or epoch.
func (s *Stream[B]) OnFenced(b B) {
	s.endAttempt(b)
	s.sequences.startRefused = s.sequences.startRefused || b.entry().sequence == 0
	s.Fence()
}

// OnDuplicate takes a DUPLICATE_SEQUENCE_NUMBER, which does not say what has taken the sequence.
func (s *Stream[B]) OnDuplicate(b B) {
	s.saysDuplicate = true
	if !b.entry().maybeWritten {
		s.OnFenced(b) // The broker has counted a batch that it refused.
		return
	}
	s.outOfSequence(b) // An earlier attempt explains the code, so the producer ID is not to blame.
	s.unread = true
}

// OnRefused takes a refusal of b for its records or its size, and reports whether
// b is withdrawn. The caller may then take records out of it, and gets it back from
// [Stream.Requeue]. Otherwise b must be abandoned: if an earlier attempt wrote it,
// new sequences would duplicate it, and a transaction fails as a whole anyway.
func (s *Stream[B]) OnRefused(b B) (withdrawn bool) {
	s.endAttempt(b)
	if withdrawn = !b.entry().maybeWritten && s.mode != Transactional; withdrawn {
		b.entry().withdrawn = true
		s.sequences.openGap(b.entry().sequence)
	}
	if s.state == streaming || s.state == rewinding {
		s.state = rewinding
	} else {
		s.state = draining
	}
	return withdrawn
}

// OnError takes any other end of an attempt. The batch stays, to be sent again,
// unless the caller abandons it.
func (s *Stream[B]) OnError(b B, fate Fate) {
	s.endAttempt(b)
	if e := b.entry(); fate != NotWritten {
		e.maybeWritten, e.numbered, s.unread = true, s.sequences.active, true
		e.replicating = e.replicating || fate == Replicating
	}
	s.state = draining
}

// OnNewConnection says that the next attempt takes another connection than the
// last. A pass counts only on one, and the broker may have restarted.
func (s *Stream[B]) OnNewConnection() {
	if s.state != confirming {
		s.state = draining
	}
}

// OnNewLeader says that the partition's leader or leader epoch has changed.
func (s *Stream[B]) OnNewLeader() {
	for _, b := range s.unacked {
		b.entry().seen = false // The new leader may lack what too few replicas had.
	}
	s.state, s.unread = draining, true
}

// OnNewTransaction says that the next batch is the first of a transaction. The broker's state
// outlasts a transaction, but not every broker checks that batch against it.
func (s *Stream[B]) OnNewTransaction() {
	if s.state == streaming && s.lostToOvertaking {
		s.state = stopAndWait
	}
}

// OnNewEpoch says that the coordinator has given another epoch. A broker that has state for
// the producer ID takes only sequence 0 under it, so that needs no stopAndWait.
func (s *Stream[B]) OnNewEpoch(id ProducerID) {
	if s.state != streaming || s.inFlight > 0 || s.sequences.gaveUp || s.sequences.id.ID != id.ID || s.sequences.id == id {
		s.Fence()
		return
	}
	s.sequences = sequenceState{active: true, id: id}
	s.OnNewTransaction()
}

// OnNewLog says that the topic was created again, so that its offsets are new and it knows no sequence.
func (s *Stream[B]) OnNewLog() {
	for i := range s.written {
		s.written[i].logged.Records = 0 // No read starts from it.
	}
	s.latest, s.ackedOffset, s.state = Logged{}, 0, draining
	s.sequences.oldLog = s.sequences.acked > 0
}

// OnNewCluster says that another cluster has taken the place of the one that had the sequences.
func (s *Stream[B]) OnNewCluster() {
	s.sequences.leftBehind = s.sequences.active
	s.Fence()
}

// Fence says that the producer ID or epoch in use is no longer valid.
func (s *Stream[B]) Fence() {
	if s.sequences.active {
		s.sequences.fenced = true
		s.state = draining
	}
}

// Abandon fails a batch, which need not have been sent and may be in flight.
func (s *Stream[B]) Abandon(b B) Result[B] {
	maybeWritten := b.entry().maybeWritten || b.entry().inFlight
	if maybeWritten {
		s.sequences.abandoned = max(s.sequences.abandoned, endOf(b))
	}
	switch {
	case !s.remove(b):
	case s.isOvertaken(b):
		s.lostToOvertaking = true
	default:
		if s.sequences.gaveUp = true; !maybeWritten {
			s.sequences.openGap(b.entry().sequence)
		}
	}
	return Result[B]{Batch: b, MaybeWritten: maybeWritten}
}

func (s *Stream[B]) remove(b B) (found bool) {
	i := slices.Index(s.unacked, b)
	if i >= 0 {
		s.unacked = slices.Delete(s.unacked, i, i+1)
	}
	return i >= 0
}

// Need is what a drained stream needs of its caller.
type Need uint8

const (
	// NeedNothing says that the stream can go on, or is waiting already.
	NeedNothing Need = iota
	// NeedRequeue asks for [Stream.Requeue]: the unacked batches have no sequences, or
	// may give theirs back.
	NeedRequeue
	// NeedMetadata asks for metadata that is newer than this moment. If it names
	// the same leader and leader epoch, [Stream.EndEpoch] follows.
	NeedMetadata
	// NeedEpoch asks for [Stream.EndEpoch] at once.
	NeedEpoch
)

// Advance makes the transition that is due once nothing is in flight.
func (s *Stream[B]) Advance() Need {
	_, passGoesOn := s.NextResend()
	switch {
	case s.inFlight > 0 || s.WantsRead():
	case s.sequences.fenced:
		return NeedEpoch
	case s.state == stopAndWait || s.state == streaming:
	case s.mode != Transactional && s.mayRewind():
		return NeedRequeue
	case s.mayBumpAtOnce():
		return NeedEpoch
	case len(s.unacked) == 0:
		s.state = stopAndWait
	case !s.sequences.active:
		return NeedRequeue
	case !slices.ContainsFunc(s.unacked, isResendable):
		return NeedEpoch // A pass would have nothing to send.
	case s.state == draining || s.state == rewinding:
		s.beginPass()
	case s.state != resendingOthers || passGoesOn:
	case s.passRefused:
		s.state = confirming
		return NeedMetadata
	default:
		s.beginPass()
	}
	return NeedNothing
}

func (s *Stream[B]) beginPass() {
	s.pass++
	s.passRefused, s.passClean = true, true
	s.state = resendingOldest
}

// EndEpoch gives up the sequences, and returns the batches that cannot be sent again.
// leaderDeposed says that the leader is older than one that the caller has heard
// of. [Stream.Requeue] must follow, or in a transaction [Stream.AdoptEpoch].
func (s *Stream[B]) EndEpoch(leaderDeposed bool) (ended ProducerID, failed []Result[B]) {
	s.state = bumping
	return s.sequences.id, s.failUnsettled(leaderDeposed)
}

// RefusedAtStart reports whether the broker has refused sequence 0 of this epoch,
// which Kafka never does.
func (s *Stream[B]) RefusedAtStart() bool { return s.sequences.startRefused }

// Requeue returns the unacked batches, which are to be sent as new ones ahead of
// all others. After [Stream.EndEpoch], the next offer must be a later producer ID
// or epoch than the one that ended.
func (s *Stream[B]) Requeue() (batches []B) {
	for _, b := range s.unacked {
		b.entry().withdrawn, b.entry().replicating = false, false
	}
	next := stopAndWait
	switch {
	case s.state == bumping:
		s.sequences = sequenceState{}
	case s.sequences.active:
		s.sequences.rewind()
		if s.state == rewinding {
			next = streaming
		}
	}
	batches, s.unacked, s.state = s.unacked, nil, next
	return batches
}

// AdoptEpoch follows [Stream.EndEpoch] in a transaction. The sequences start
// afresh only once the coordinator has given another epoch, which before Kafka 2.5 it
// cannot. A rewind still closes a gap that nothing can fill.
func (s *Stream[B]) AdoptEpoch(current ProducerID) {
	s.state, s.sequences.fenced, s.sequences.gaveUp = stopAndWait, false, false
	if s.sequences.id != current {
		s.sequences = sequenceState{}
	} else if s.mayRewind() {
		s.sequences.rewind()
	}
}

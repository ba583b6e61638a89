package engine_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

var (
	errConnectionLost = errors.New("connection lost")
	errDialFailed     = errors.New("dial failed")
)

// link is the shell's side of one connection: it dials, writes and reads as the producer does.
type link struct {
	*world
	conn   *engine.Conn[*record]
	broker *broker

	dialing  bool
	socket   *socket
	encoding *request   // between Next and OnEncoded
	awaiting []*request // written and not answered, oldest first
	askAt    mono.Time  // the time that Next last named

	held      *request // an upload, between its write and its release
	takenBack bool     // the latest upload was
}

// request is one of the engine's, as the network carries it.
type request struct {
	*engine.Request[*record]
	batches []wireBatch

	responses []kafkamodel.Response // once it is served
	throttle  time.Duration
	began     time.Duration
}

// wireBatch is one batch of a request.
type wireBatch struct {
	stream  *stream
	topicID [16]byte
	records []*record
	batch   kafkamodel.Batch

	resend   bool // of a maybe-written batch, under the same header
	warnings int  // of its stream, at the time of sending
}

func (p wireBatch) String() string {
	return fmt.Sprintf("%v#%d-%d (producer %d.%d seq %d)",
		p.stream, p.records[0].ID, p.records[len(p.records)-1].ID, p.batch.Producer, p.batch.Epoch, p.batch.Sequence)
}

func (w *world) link(conn *engine.Conn[*record]) *link {
	if w.links[conn] == nil {
		w.links[conn] = &link{world: w, conn: conn, broker: w.brokers[conn.Broker]}
	}
	return w.links[conn]
}

func (l *link) String() string { return fmt.Sprintf("conn %d.%d", l.conn.Broker, l.conn.Index) }

// pump runs on a wake-up, at the time that Next named, on connecting and after a write, and at no other time.
func (l *link) pump() {
	switch {
	case l.dialing || l.encoding != nil:
	case l.held != nil:
		l.askForRelease()
	case l.socket != nil:
		l.askForRequest()
	case l.conn.Wanted():
		l.dialing = true
		l.After(l.plan.rtt, l.connect)
	}
}

func (l *link) connect() {
	l.dialing = false
	if l.Elapsed < l.broker.downUntil || l.control.cluster != l.control.knownCluster { // The handshake shows another cluster.
		l.tracef("%v unreachable", l)
		l.reach(pathUnreachable)
		l.noteFailedDial(l.broker)
		l.engine.OnUnreachable(l.conn, errDialFailed, l.Now())
		l.collect()
	} else {
		l.tracef("%v connected", l)
		l.socket = l.broker.accept(l)
	}
	l.pump()
}

func (l *link) askForRequest() {
	request, askAt := l.engine.Next(l.conn, l.Now())
	l.collect()
	if request != nil {
		l.encoding = l.beginRequest(request)
		l.After(l.upTo(l.longestEncoding()), l.write)
	}
	l.askAgainAt(askAt)
}

func (l *link) askAgainAt(askAt mono.Time) {
	if !askAt.IsZero() && askAt != l.askAt {
		l.At(askAt, func() {
			if l.askAt == askAt {
				l.askAt = 0
				l.pump()
			}
		})
	}
	l.askAt = askAt
}

func (w *world) longestEncoding() time.Duration { return w.plan.rtt / 40 }

func (l *link) beginRequest(r *engine.Request[*record]) *request {
	req := &request{Request: r, began: l.Elapsed}
	for _, a := range r.Batches {
		p := wireBatch{
			stream:  a.Records[0].Message.stream,
			topicID: a.TopicID,
			batch:   kafkamodel.Batch{Producer: a.Header.ID, Epoch: a.Header.Epoch, Sequence: a.Header.Sequence},
		}
		first := a.Records[0].Message
		p.resend = first.holdsSequence && first.header == a.Header && a.Header.ID != kafkamodel.NoProducer
		p.batch.Transactional = l.plan.options.Transactional
		for _, r := range a.Records {
			p.records = append(p.records, r.Message)
			p.batch.Records = append(p.batch.Records, r.Message.Record)
		}
		req.batches = append(req.batches, p)
	}
	if r.Upload {
		l.beginUpload(req)
	} else {
		l.tracef("%v sends %v", l, req.batches)
		l.beginAttempts(req)
	}
	return req
}

func (l *link) beginAttempts(req *request) {
	l.checkRequest(req)
	for i := range req.batches {
		l.noteAttempt(&req.batches[i], req.Batches[i].Header)
	}
}

func (l *link) write() {
	req := l.encoding
	l.checkUntouched(req)
	if l.encoding = nil; req.Upload {
		l.hold(req)
	}
	for _, p := range req.batches {
		for _, r := range p.records {
			r.pinned = false
		}
	}
	l.engine.OnEncoded(req.Request, l.Now())
	l.collect()

	switch {
	case req.Upload && l.socket.hungUp:
		l.tearDown(nil)
	case req.Upload:
		l.pump()
	default:
		l.send(req)
	}
}

// send writes a request's last byte.
func (l *link) send(req *request) {
	if l.socket.hungUp {
		l.tearDown(req)
		return
	}
	l.socket.carry(req)
	if l.plan.acks == acksNone {
		l.noteRequestEnd(req, false)
		l.engine.OnWritten(req.Request, l.Now())
		l.collect()
	} else {
		l.awaiting = append(l.awaiting, req)
	}
	l.pump()
}

func (l *link) read(responses []kafkamodel.Response, throttle time.Duration) {
	req := l.awaiting[0]
	l.awaiting = l.awaiting[1:]
	l.noteRequestEnd(req, false)
	l.broker.noteResponseTime(l.Elapsed, l.Elapsed-req.began)
	decoded := make([]engine.PartitionResponse, len(responses))
	for i, response := range responses {
		decoded[i] = decode(response)
		decoded[i].Atomic = l.plan.personality != writesPartOfRefusedBatch
		l.tracef("%v reads %v: code %d offset %d", l, req.batches[i], response.Code, response.Offset)
		l.noteResponse(req.batches[i], response)
	}
	l.broker.throttledUntil = max(l.broker.throttledUntil, l.Elapsed+throttle)
	l.engine.OnResponse(req.Request, decoded, throttle, l.Now())
	l.collect()
	l.maybeChangeSpares()
	if l.plan.options.Scale && l.percent(10) {
		conns := 1 + l.IntN(l.plan.options.Conns)
		l.tracef("broker %d is to have %d connections", l.broker.id, conns)
		l.conn.SetConns(conns, l.Now())
		l.collect()
	}
}

// hangUp closes the socket. The teardown waits for the writer.
func (l *link) hangUp() {
	l.socket.hungUp = true
	if l.encoding == nil {
		l.tearDown(nil)
	}
}

// tearDown fails the connection's requests in order; unwritten is the one that the writer held, if any.
func (l *link) tearDown(unwritten *request) {
	l.tracef("%v disconnected with %d unanswered", l, len(l.awaiting))
	if len(l.awaiting) > 0 && l.Elapsed-l.awaiting[0].began > l.plan.options.RequestTimeout/4 {
		l.noteSilence()
	}
	for _, req := range l.awaiting {
		l.lose(req, true)
	}
	if unwritten != nil {
		l.lose(unwritten, false)
	}
	if l.held != nil {
		l.loseUpload()
	}
	l.socket, l.awaiting, l.askAt = nil, nil, 0
	l.noteDisconnection()
	l.engine.OnDisconnected(l.conn, false, l.Now())
	l.collect()
	l.pump()
}

func (l *link) lose(req *request, maybeWritten bool) {
	l.noteRequestEnd(req, maybeWritten)
	l.broker.noteResponseTime(l.Elapsed, l.Elapsed-req.began)
	for _, p := range req.batches {
		l.noteFailedAttempt(p)
	}
	l.engine.OnLost(req.Request, errConnectionLost, maybeWritten, l.Now())
	l.collect()
}

func (l *link) closeIfIdle() {
	if l.socket == nil || l.encoding != nil || l.held != nil || len(l.awaiting) > 0 || l.conn.Wanted() {
		return
	}
	l.tracef("%v closed as idle", l)
	l.socket.hungUp, l.socket = true, nil
	l.noteDisconnection()
	l.engine.OnDisconnected(l.conn, true, l.Now())
	l.collect()
}

func decode(response kafkamodel.Response) engine.PartitionResponse {
	decoded := engine.PartitionResponse{Code: errcode.Code(response.Code), Offset: response.Offset, AppendTime: -1, Atomic: true}
	if response.Code != kafkamodel.None {
		decoded.Err = sarama.KError(response.Code)
	}
	for _, position := range response.InvalidRecords {
		decoded.InvalidRecords = append(decoded.InvalidRecords, int32(position))
	}
	if hint := response.Hint; hint != nil {
		decoded.CurrentLeader = &engine.Leader{Broker: hint.Leader, Epoch: hint.LeaderEpoch}
	}
	return decoded
}

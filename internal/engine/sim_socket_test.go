package engine_test

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

// broker is a node as the network sees it.
type broker struct {
	id             int32
	sockets        []*socket
	downUntil      time.Duration
	throttledUntil time.Duration // as far as the engine has been told
	responseTimes  []responseTime
}

// responseTime is how long a request took, or was waited for in vain.
type responseTime struct{ at, took time.Duration }

func (b *broker) noteResponseTime(at, took time.Duration) {
	b.responseTimes = append(b.responseTimes, responseTime{at, took})
}

// slowestResponse is over as long as flow control keeps what it has measured.
func (b *broker) slowestResponse(now time.Duration) (slowest time.Duration) {
	for i, r := range b.responseTimes {
		if now-r.at < time.Minute || i == len(b.responseTimes)-1 {
			slowest = max(slowest, r.took)
		}
	}
	return slowest
}

// socket is one connection, which the broker serves one request at a time, even after the client has closed it.
type socket struct {
	*world
	link *link

	inbox      []*request
	serving    bool
	unanswered []*request // in the order of their sending, which the responses keep

	mute   bool          // responses no longer get through
	deaf   bool          // requests no longer get through
	lag    time.Duration // the longest delay before each request is served
	hungUp bool          // the client has closed it

	// What injected faults have in store for the request being served.
	errorBefore, errorAfter kafkamodel.Code
	throttle                time.Duration
}

func (b *broker) accept(l *link) *socket {
	s := &socket{world: l.world, link: l}
	b.sockets = append(b.sockets, s)
	return s
}

func (s *socket) carry(req *request) {
	for _, p := range req.batches {
		for _, r := range p.records {
			r.travelling++
		}
	}
	s.unanswered = append(s.unanswered, req)
	delay := s.plan.rtt / 2
	if s.plan.personality == servesConcurrently {
		delay += s.upTo(s.plan.rtt / 4)
	}
	s.After(delay, func() {
		s.inbox = append(s.inbox, req)
		s.serveNext()
	})
}

// sever stops the responses. The client learns of it at once from a reset, or later from a timeout.
func (s *socket) sever() {
	if s.mute {
		return
	}
	s.mute = true
	s.After(s.plan.rtt/2+s.roundTrips(pick(s.dice, 0, 2)), func() {
		if !s.hungUp {
			s.link.hangUp()
		}
	})
}

func (s *socket) kill() {
	s.deaf = true
	s.sever()
}

func (s *socket) serveNext() {
	if s.serving || len(s.inbox) == 0 || s.isStarved() {
		return
	}
	s.serving = true
	if !s.mute {
		s.maybeStrike(s)
	}
	if s.lag > 0 {
		s.After(s.upTo(s.lag), s.serve)
	} else {
		s.serve()
	}
}

func (s *socket) serve() {
	req := s.inbox[0]
	s.inbox = s.inbox[1:]
	responses := make([]kafkamodel.Response, len(req.batches))
	topics := make([]*kafkamodel.Topic, len(req.batches))
	for i, p := range req.batches {
		topics[i], responses[i] = p.stream.topic.live, s.offer(p)
		s.noteService(p, responses[i])
		if responses[i].Code == kafkamodel.OutOfOrderSequenceNumber {
			s.maybeAmbush(p)
		}
	}
	s.After(s.upTo(s.plan.rtt/20), func() {
		for i, p := range req.batches {
			responses[i] = s.conclude(p, topics[i], responses[i])
		}
		s.respond(req, responses)
	})
}

func (s *socket) offer(p wireBatch) kafkamodel.Response {
	t := p.stream.topic
	refusal := s.errorBefore
	switch {
	case s.deaf:
		return kafkamodel.Response{Code: kafkamodel.UnknownServerError}
	case s.plan.producesByID && p.topicID != t.id:
		refusal = kafkamodel.UnknownTopicID
	case s.Elapsed < p.stream.refusesUntil:
		refusal = kafkamodel.NotEnoughReplicas
	case refusal == kafkamodel.None && s.catchesOffGuard(p):
		refusal = s.offGuardRefusal()
	}
	if refusal != kafkamodel.None {
		s.tracef("  broker %d refuses %v with code %d", s.link.broker.id, p, refusal)
		return kafkamodel.Response{Code: refusal, Offset: -1}
	}
	s.maybeWriteAsAnother(p.stream)
	for _, r := range p.records {
		r.outlivedTransaction = r.outlivedTransaction || r.transaction != nil && r.transaction.decided
	}
	response := t.live.Produce(s.link.broker.id, p.stream.index, p.batch)
	s.tracef("  broker %d serves %v: code %d offset %d duplicate=%t zombie=%t late=%t",
		s.link.broker.id, p, response.Code, response.Offset, response.Duplicate, response.Stray, s.hungUp)
	return response
}

// conclude turns the outcome of an append into the response, after any wait for replication.
func (s *socket) conclude(p wireBatch, topic *kafkamodel.Topic, response kafkamodel.Response) kafkamodel.Response {
	switch {
	case !response.Accepted():
	case s.errorAfter != kafkamodel.None:
		return kafkamodel.Response{Code: s.errorAfter, Offset: -1}
	case s.Elapsed < p.stream.unreplicatedUntil:
		if s.plan.acks == acksAll {
			return kafkamodel.Response{Code: kafkamodel.RequestTimedOut, Offset: -1}
		}
	case s.plan.acks == acksAll && !s.deaf:
		return topic.AwaitReplicas(response)
	case s.plan.acks != acksAll && s.percent(30):
		topic.Partitions[p.stream.index].Log.Replicate()
	}
	return response
}

func (s *socket) respond(req *request, responses []kafkamodel.Response) {
	throttle := s.throttle
	s.errorBefore, s.errorAfter, s.throttle = kafkamodel.None, kafkamodel.None, 0
	switch {
	case s.plan.acks == acksNone:
		// A hang-up is the only way to report an error.
		if slices.ContainsFunc(responses, func(a kafkamodel.Response) bool { return a.Code != kafkamodel.None }) {
			s.kill()
		}
	case !s.mute:
		req.responses, req.throttle = responses, throttle
		s.sendResponses()
	}
	if throttle > 0 {
		s.After(throttle, s.resume)
	} else {
		s.resume()
	}
}

func (s *socket) sendResponses() {
	for len(s.unanswered) > 0 && s.unanswered[0].responses != nil {
		req := s.unanswered[0]
		s.unanswered = s.unanswered[1:]
		s.After(s.plan.rtt/2, func() {
			if !s.hungUp {
				s.link.read(req.responses, req.throttle)
			}
		})
	}
}

func (s *socket) resume() {
	s.serving = false
	s.serveNext()
}

package mocks

import (
	"context"
	"io"
	"net"
	"reflect"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

// session is one connection to a Broker.
type session struct {
	broker *Broker
	conn   net.Conn
	ctx    context.Context
	hangUp context.CancelFunc

	writing sync.Mutex
	answers sync.WaitGroup

	mu     sync.Mutex // guards queue
	queue  []answer
	queued syncx.Signal
}

type answer struct {
	frame []byte
	reply Reply
	due   time.Time
}

func newSession(b *Broker, conn net.Conn) *session {
	s := &session{broker: b, conn: conn, queued: syncx.NewSignal()}
	s.ctx, s.hangUp = context.WithCancel(b.ctx)
	context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	return s
}

func (s *session) run() {
	defer s.answers.Wait()
	defer s.hangUp()
	s.answers.Go(s.answerInOrder)
	for {
		header, request, err := readRequest(s.conn)
		if err != nil {
			return
		}
		reply := s.broker.replyTo(request)
		var response kmsg.Response
		if reply.Response != nil {
			response = shallowCopy(reply.Response)
		} else if response = s.broker.handle(request, reply.Err); response == nil {
			return
		}
		if produce, ok := request.(*kmsg.ProduceRequest); ok && produce.Acks == 0 && reply.Response == nil {
			reply.Drop = true
		}
		if throttled, ok := response.(kmsg.SetThrottleResponse); ok && reply.Throttle > 0 {
			throttled.SetThrottle(int32(reply.Throttle.Milliseconds()))
		}
		response.SetVersion(request.GetVersion())
		s.schedule(answer{header.EncodeResponse(nil, response), reply, time.Now().Add(reply.Delay)})
	}
}

// shallowCopy lets a script give one response to many requests, each with its own version and throttle.
func shallowCopy(response kmsg.Response) kmsg.Response {
	original := reflect.ValueOf(response)
	if original.Kind() != reflect.Pointer {
		return response
	}
	copied := reflect.New(original.Type().Elem())
	copied.Elem().Set(original.Elem())
	return copied.Interface().(kmsg.Response)
}

func (s *session) schedule(a answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, a)
	s.queued.Notify()
}

// answerInOrder is one goroutine for all answers, since the race detector makes each new one dear.
func (s *session) answerInOrder() {
	for s.await(s.queued) {
		s.mu.Lock()
		queue := s.queue
		s.queue = nil
		s.mu.Unlock()
		for _, a := range queue {
			if a.reply.Reorder {
				s.answers.Go(func() { s.sendWhenDue(a) })
			} else {
				s.sendWhenDue(a)
			}
		}
	}
}

func (s *session) sendWhenDue(a answer) {
	if syncx.Sleep(s.ctx, time.Until(a.due)) && s.await(a.reply.Until) {
		s.send(a.frame, a.reply)
	}
}

// await reports whether the session outlasts the wait for event, which may be nil.
func (s *session) await(event <-chan struct{}) bool {
	if event != nil {
		select {
		case <-event:
		case <-s.ctx.Done():
		}
	}
	return s.ctx.Err() == nil
}

func (s *session) send(frame []byte, reply Reply) {
	s.writing.Lock()
	defer s.writing.Unlock()
	pieces := [][]byte{frame}
	if reply.Drop {
		pieces = nil
	} else if reply.Rewrite != nil {
		pieces = reply.Rewrite(frame)
	}
	for _, piece := range pieces {
		if _, err := s.conn.Write(piece); err != nil {
			s.hangUp()
			return
		}
	}
	if reply.HangUp {
		s.hangUp()
	}
}

func readRequest(r io.Reader) (serverwire.Header, kmsg.Request, error) {
	frame, err := serverwire.ReadFrame(r, nil, int(sarama.MaxRequestSize))
	if err != nil {
		return serverwire.Header{}, nil, err
	}
	header, body, err := serverwire.ParseRequest(frame)
	if err != nil {
		return serverwire.Header{}, nil, err
	}
	request, err := header.DecodeRequest(body)
	return header, request, err
}

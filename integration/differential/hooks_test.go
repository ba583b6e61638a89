package differential_test

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

type interceptorFunc func(*sarama.ProducerMessage)

func (f interceptorFunc) OnSend(msg *sarama.ProducerMessage) { f(msg) }

func (s *side) intercept(f interceptorFunc) {
	s.conf.Producer.Interceptors = append(s.conf.Producer.Interceptors, f)
}

// sendIntoPanic notes what becomes of a message that makes the user's code
// panic. Sarama's producer never recovers, so it cannot be closed.
func (s *side) sendIntoPanic(msg *sarama.ProducerMessage) {
	p := s.async()
	p.Input() <- msg
	s.note("handled", happens(true, func() bool { return len(panics.take("on purpose")) == 1 }))
	s.note("has a result", ends(s.pipe.Enable, func() { <-p.Errors() }))
	if s.pipe.Enable {
		_ = p.Close()
	}
}

var hookPrograms = []program{
	{name: "interceptors run in order, before the checks, and may panic", alone: true, shows: "log:[[a12]]", run: func(s *side) {
		suffix := func(text string) interceptorFunc {
			return func(msg *sarama.ProducerMessage) {
				msg.Value = msg.Value.(sarama.StringEncoder) + sarama.StringEncoder(text)
			}
		}
		s.intercept(suffix("1"))
		s.intercept(func(msg *sarama.ProducerMessage) { msg.Topic = s.topic; panic("in an interceptor") })
		s.intercept(suffix("2"))
		s.conf.Producer.MaxMessageBytes = recordOverhead + 3
		p := s.sync()
		s.send("redirected", p, &sarama.ProducerMessage{Topic: "missing", Value: sarama.StringEncoder("a")})
		s.send("grown too large", p, s.message("bb"))
		s.note("panics logged and handled", len(logged.take("in an interceptor")), len(panics.take("in an interceptor")))
		s.noteLog()
	}},
	{
		name: "hooks during a retry",
		run: func(s *side) {
			var intercepted, encoded, partitioned atomic.Int32
			var pauses journal
			msg := s.message("")
			msg.Value = encoderFunc(func() ([]byte, error) { encoded.Add(1); return []byte("a"), nil })
			s.intercept(func(seen *sarama.ProducerMessage) {
				if seen == msg {
					intercepted.Add(1)
				}
			})
			s.partitionBy(func(*sarama.ProducerMessage, int32) (int32, error) { partitioned.Add(1); return 0, nil })
			s.conf.Producer.Retry.BackoffFunc = func(retry, most int) time.Duration {
				pauses.add(fmt.Sprint(retry, "/", most))
				return 0
			}
			s.on(kmsg.Produce, inTurn(mocks.Reply{Err: sarama.ErrNotEnoughReplicas}, mocks.Reply{Err: sarama.ErrNotLeaderForPartition}))
			s.send("result", s.sync(), msg)
			s.note("interceptor calls", intercepted.Load())
			s.note("Encode calls", encoded.Load())
			s.note("partitioner calls", partitioned.Load())
			s.note("pauses", pauses.take(""))
		},
		shows: "[1/3 2/3]",
		differs: []difference{
			{"Interceptors and encoders", "interceptor calls", "3", "1"},
			{"Interceptors and encoders", "Encode calls", "3", "1"},
		},
	},
	{
		name: "an encoder panics", alone: true, shows: "handled:[true]",
		run: func(s *side) {
			s.sendIntoPanic(&sarama.ProducerMessage{Topic: s.topic, Value: encoderFunc(func() ([]byte, error) { panic("on purpose") })})
		},
		differs: []difference{{"Panics", "has a result", "false", "true"}},
	},
	{
		name: "a partitioner panics", alone: true, shows: "handled:[true]",
		run: func(s *side) {
			s.partitionBy(func(*sarama.ProducerMessage, int32) (int32, error) { panic("on purpose") })
			s.sendIntoPanic(s.message("a"))
		},
		differs: []difference{{"Panics", "has a result", "false", "true"}},
	},
	{
		name: "failures go to the Logger without Return.Errors", alone: true, shows: "Failed to produce message",
		run: func(s *side) {
			s.conf.Producer.Return.Errors = false
			s.overTCP()
			s.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed}))
			logged.take("")
			p := s.async()
			p.Input() <- nil
			p.Input() <- s.message("a")
			s.note("close", p.Close())
			s.note("failure", logged.take("Failed to produce"))
			s.note("nil message", len(logged.take("nil message")))
			s.note("progress", len(logged.take("state change to [open]")) > 0)
			// An earlier program's goroutines may still log this, so one run without it counts.
			s.note("proxy", !happens(true, func() bool {
				logged.take("")
				assert.NoError(s, closed(s.pipe.NewAsyncProducer(s.addrs, s.conf)))
				return len(logged.take("using proxy")) == 0
			}))
		},
		differs: []difference{{"Log lines", "progress", "true", "false"}},
	},
}

package differential_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

const (
	// waitTimeout bounds a wait for something that must happen.
	waitTimeout = 30 * time.Second
	// glance is how long to watch for something that never happens.
	glance = 200 * time.Millisecond
)

// reporter is what testing.T and rapid.T have in common.
type reporter interface {
	require.TestingT
	Context() context.Context
	Cleanup(func())
}

// side is one run of a program. It starts with a mock broker that has one topic
// of one partition.
type side struct {
	reporter
	pipe   saramapipe.Config
	conf   *sarama.Config
	addrs  []string
	topic  string
	broker *mocks.Broker
	facts  facts

	mu       sync.Mutex
	requests []kmsg.Request
}

func newSide(t reporter, pipelined bool) *side {
	s := &side{
		reporter: t, pipe: saramapipe.Config{Enable: pipelined}, conf: sarama.NewConfig(),
		topic: "orders.eu", broker: mocks.NewBroker(), facts: facts{},
	}
	t.Cleanup(s.broker.Close)
	s.addrs = []string{s.broker.Addr()}
	s.broker.SetPartitions(s.topic, 1)
	s.broker.Configure(s.conf)
	s.on(kmsg.Produce, always(mocks.Reply{}))
	s.conf.Producer.Return.Successes = true
	s.conf.Producer.Retry.Backoff = time.Millisecond
	s.conf.Metadata.Retry.Backoff = time.Millisecond
	return s
}

func observe(t *testing.T, pipelined bool, run func(*side)) facts {
	t.Helper()
	s := newSide(t, pipelined)
	run(s)
	return s.facts
}

func (s *side) note(fact string, values ...any) {
	require.NotContains(s, s.facts, fact)
	for i, value := range values {
		if err, ok := value.(error); ok {
			values[i] = describe(err)
		}
	}
	s.facts[fact] = "[" + strings.TrimSuffix(fmt.Sprintln(values...), "\n") + "]"
}

// describe gives an error's type and text, and those of what it wraps.
func describe(err error) string {
	if err == nil {
		return "ok"
	}
	text := fmt.Sprintf("%T(%v)", err, err)
	var inner []error
	switch err := err.(type) { //nolint:errorlint // Each layer is described by itself.
	case sarama.KError:
		return fmt.Sprintf("KError(%s)", codeNames([]sarama.KError{err})[0])
	case sarama.ProducerErrors:
		for _, failure := range err {
			inner = append(inner, failure.Err)
		}
	case interface{ Unwrap() []error }:
		inner = err.Unwrap()
	case interface{ Unwrap() error }:
		inner = []error{errors.Unwrap(err.(error))}
	}
	for _, err := range inner {
		text += " < " + describe(err)
	}
	return text
}

// on has reply decide on the nth request of one API, counted from 0.
func (s *side) on(key kmsg.Key, reply func(n int) mocks.Reply) {
	n := -1
	s.broker.Script(func(request kmsg.Request) mocks.Reply {
		s.mu.Lock()
		s.requests = append(s.requests, request)
		s.mu.Unlock()
		if request.Key() != key.Int16() {
			return mocks.Reply{}
		}
		n++
		return reply(n)
	})
}

func always(reply mocks.Reply) func(int) mocks.Reply { return func(int) mocks.Reply { return reply } }

// inTurn gives the first requests the replies, and later ones the usual response.
func inTurn(replies ...mocks.Reply) func(int) mocks.Reply {
	return func(n int) mocks.Reply {
		if n < len(replies) {
			return replies[n]
		}
		return mocks.Reply{}
	}
}

// seen returns the requests of one kind that the mock broker has read.
func seen[R kmsg.Request](s *side) (requests []R) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if r, ok := request.(R); ok {
			requests = append(requests, r)
		}
	}
	return requests
}

func (s *side) produces() []*kmsg.ProduceRequest { return seen[*kmsg.ProduceRequest](s) }

func (s *side) batches() (batches []kmsg.RecordBatch) {
	for _, request := range s.produces() {
		for _, topic := range request.Topics {
			for _, partition := range topic.Partitions {
				var batch kmsg.RecordBatch
				require.NoError(s, batch.ReadFrom(partition.Records))
				batches = append(batches, batch)
			}
		}
	}
	return batches
}

// overTCP leaves the in-memory pipes, whose errors are not those of a socket.
func (s *side) overTCP() {
	require.NoError(s, s.broker.Listen())
	s.addrs, s.conf.Net.Proxy.Enable = []string{s.broker.Addr()}, false
}

func (s *side) idempotent() {
	s.conf.Producer.Idempotent = true
	s.conf.Producer.RequiredAcks = sarama.WaitForAll
	s.conf.Net.MaxOpenRequests = 1
}

func (s *side) client() sarama.Client {
	client, err := sarama.NewClient(s.addrs, s.conf)
	require.NoError(s, err)
	s.Cleanup(func() { _ = client.Close() })
	return client
}

// async returns a producer that the program must close.
func (s *side) async() sarama.AsyncProducer {
	p, err := s.pipe.NewAsyncProducer(s.addrs, s.conf)
	require.NoError(s, err)
	_, pipelined := p.(saramapipe.Pipelined)
	require.Equal(s, s.pipe.Enable, pipelined)
	return p
}

// sync returns a producer that is closed when the test ends.
func (s *side) sync() sarama.SyncProducerContext {
	p, err := s.pipe.NewSyncProducer(s.addrs, s.conf)
	require.NoError(s, err)
	s.Cleanup(func() { _ = p.Close() })
	return p.(sarama.SyncProducerContext)
}

// untouched is the Offset of a message that has not been sent.
const untouched = -7

func (s *side) message(value string) *sarama.ProducerMessage {
	return &sarama.ProducerMessage{Topic: s.topic, Value: sarama.StringEncoder(value), Offset: untouched}
}

func (s *side) messages(values ...string) (msgs []*sarama.ProducerMessage) {
	for _, value := range values {
		msgs = append(msgs, s.message(value))
	}
	return msgs
}

// send notes how one message fares.
func (s *side) send(fact string, p sarama.SyncProducerContext, msg *sarama.ProducerMessage) {
	ctx, cancel := context.WithTimeout(s.Context(), waitTimeout)
	defer cancel()
	partition, offset, err := p.SendMessageContext(ctx, msg)
	require.NoError(s, ctx.Err(), "%s got no result", fact)
	s.note(fact, describe(err), partition, offset, "in the message:", msg.Partition, msg.Offset)
}

// noteLog notes the values in the mock broker's first partition.
func (s *side) noteLog() {
	var values []string
	for _, msg := range s.broker.Messages(s.topic, 0) {
		values = append(values, string(msg.Value))
	}
	s.note("log", values)
}

// results takes n results from the channels.
func (s *side) results(p sarama.AsyncProducer, n int) map[*sarama.ProducerMessage]error {
	results := map[*sarama.ProducerMessage]error{}
	for range n {
		select {
		case msg := <-p.Successes():
			results[msg] = nil
		case failure := <-p.Errors():
			results[failure.Msg] = failure.Err
		case <-time.After(waitTimeout):
			require.FailNow(s, "a result is missing")
		}
	}
	require.Len(s, results, n, "a message has two results")
	return results
}

// sendAll puts the messages in, and describes their results in the same order.
func (s *side) sendAll(p sarama.AsyncProducer, msgs ...*sarama.ProducerMessage) []string {
	for _, msg := range msgs {
		p.Input() <- msg
	}
	return inOrder(s.results(p, len(msgs)), msgs)
}

func inOrder(results map[*sarama.ProducerMessage]error, msgs []*sarama.ProducerMessage) (described []string) {
	for _, msg := range msgs {
		described = append(described, describe(results[msg]))
	}
	return slices.Clip(described)
}

// happens reports whether a condition comes true. Only the side on which it
// should is given long, so that a slow machine cannot change the answer.
func happens(should bool, condition func() bool) bool {
	deadline := time.Now().Add(glance)
	if should {
		deadline = time.Now().Add(waitTimeout)
	}
	for !condition() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(time.Millisecond)
	}
	return true
}

// ends reports whether a call returns, in the way of happens. It is left running if not.
func ends(should bool, call func()) bool {
	done := make(chan struct{}, 1)
	go func() {
		call()
		done <- struct{}{}
	}()
	return happens(should, func() bool { return len(done) > 0 })
}

// outcome describes the error that a call returns, or its panic.
func outcome(call func() error) (text string) {
	defer func() {
		if r := recover(); r != nil {
			text = fmt.Sprint("panic: ", r)
		}
	}()
	return describe(call())
}

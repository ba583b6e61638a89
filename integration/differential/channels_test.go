package differential_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

// hold keeps back the responses to Produce, and returns what releases them.
func (s *side) hold() (release func()) {
	released := make(chan struct{})
	s.on(kmsg.Produce, always(mocks.Reply{Until: released}))
	return func() { close(released) }
}

func (s *side) awaitProduce() {
	if !happens(true, func() bool { return len(s.produces()) > 0 }) {
		s.Errorf("the broker has seen no Produce request")
	}
}

var channelPrograms = []program{
	{name: "channels are unbuffered, yet Input runs ahead", shows: "results:[[ok]]", run: func(s *side) {
		p := s.async()
		s.note("capacities", cap(p.Input()), cap(p.Successes()), cap(p.Errors()))
		p.Input() <- nil
		s.note("results", slices.Compact(s.sendAll(p, s.messages(slices.Repeat([]string{"a"}, 400)...)...)))
		s.note("close", p.Close())
	}},
	{name: "AsyncClose flushes, refuses latecomers and closes the channels last", shows: "send on closed channel", run: func(s *side) {
		s.conf.Producer.Flush.Messages = 100
		release, p := s.hold(), s.async()
		p.Input() <- s.message("a")
		p.AsyncClose()
		s.awaitProduce()
		// The refusals begin a moment after AsyncClose. Until then, these fail for their size.
		var refusal error
		happens(true, func() bool {
			p.Input() <- s.message(strings.Repeat("x", s.conf.Producer.MaxMessageBytes))
			refusal = (<-p.Errors()).Err
			return refusal == sarama.ErrShuttingDown //nolint:errorlint // It must be the bare value.
		})
		s.note("latecomer", refusal)
		release()
		s.note("closed with a success unread", ends(false, func() { <-p.Errors() }))
		s.note("offset", (<-p.Successes()).Offset)
		s.note("afterwards", <-p.Successes() == nil, <-p.Errors() == nil)
		s.note("input", outcome(func() error { p.Input() <- nil; return nil }))
		s.noteLog()
	}},
	{name: "Close returns the errors that it drains", shows: "Failed to deliver 2 messages", run: func(s *side) {
		s.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed}))
		p := s.async()
		p.Input() <- s.message("a")
		p.Input() <- s.message("b")
		s.note("close", p.Close())
	}},
	{name: "disabled channels stay empty and close", shows: "closed:[true true]", run: func(s *side) {
		s.conf.Producer.Return.Successes, s.conf.Producer.Return.Errors = false, false
		p := s.async()
		p.Input() <- s.message("a")
		p.Input() <- &sarama.ProducerMessage{Topic: "missing"}
		s.note("close", p.Close())
		s.note("closed", <-p.Successes() == nil, <-p.Errors() == nil)
		s.noteLog()
	}},
	{name: "a context ends before or after submission", shows: "not submitted", run: func(s *side) {
		release, p := s.hold(), s.sync()
		ctx, cancel := context.WithCancel(s.Context())
		go func() {
			s.awaitProduce()
			cancel()
		}()
		s.note("after", p.SendMessagesContext(ctx, s.messages("a")))
		partition, offset, err := p.SendMessageContext(ctx, s.message("b"))
		s.note("one before", partition, offset, err.Error(), errors.Is(err, sarama.ErrMessageNotSubmitted), errors.Is(err, context.Canceled))
		s.note("its chain", err)
		several := p.SendMessagesContext(ctx, s.messages("c", "d"))
		var failures sarama.ProducerErrors
		s.note("several before", several.Error(), errors.Is(several, context.Canceled), errors.As(several, &failures))
		for i, failure := range failures {
			s.note(fmt.Sprint("failure ", i), describe(failure.Err) == describe(err))
		}
		s.note("none", p.SendMessagesContext(ctx, nil), p.SendMessages(nil))
		release()
		s.send("the next", p, s.message("e"))
		s.noteLog()
	}, differs: []difference{{"Not submitted", "its chain", "errorString(kafka: message was not submitted", "notSubmitted("}}},
	{name: "transaction methods without a transactional ID", shows: "you need to add TransactionalID", run: func(s *side) {
		for _, fact := range []string{"plain", "idempotent"} {
			p, consumed, group := s.sync(), &sarama.ConsumerMessage{}, sarama.NewConsumerGroupMetadata("g")
			s.note(fact, p.IsTransactional(), p.TxnStatus(), p.BeginTxn(), p.CommitTxn(), p.AbortTxn(),
				p.AddOffsetsToTxn(nil, "g"), p.AddOffsetsToTxnWithGroupMetadata(nil, group),
				p.AddMessageToTxn(consumed, "g", nil), p.AddMessageToTxnWithGroupMetadata(consumed, group, nil))
			s.conf = new(*s.conf)
			s.idempotent()
		}
	}},
	{
		name: "a second close", alone: true,
		run: func(s *side) {
			p := s.async()
			s.note("first", p.Close())
			panics.take("")
			s.note("second", p.Close())
			s.note("panics", happens(!s.pipe.Enable, func() bool { return len(panics.take("closed channel")) > 0 }))
		},
		differs: []difference{{"Second Close", "panics", "true", "false"}},
	},
	{
		name: "a SyncProducer is misused",
		run: func(s *side) {
			p, err := s.pipe.NewSyncProducer(s.addrs, s.conf)
			s.note("new", err)
			s.note("nil", outcome(func() error { _, _, err := p.SendMessage(nil); return err }))
			s.note("close", p.Close())
			s.note("closed", outcome(func() error { _, _, err := p.SendMessage(s.message("a")); return err }))
		},
		differs: []difference{
			{"SyncProducer misuse", "nil", "panic", "ConfigurationError"},
			{"SyncProducer misuse", "closed", "panic", "shutting down"},
		},
	},
	{
		name: "results go unread",
		run: func(s *side) {
			s.pipe.MaxBufferedBytes = 64 << 10
			s.conf.ChannelBufferSize = 1000
			p := s.async()
			msgs := s.messages(slices.Repeat([]string{strings.Repeat("x", 1<<10)}, 200)...)
			s.note("all taken", ends(!s.pipe.Enable, func() {
				for _, msg := range msgs {
					p.Input() <- msg
				}
			}))
			s.note("results", slices.Compact(inOrder(s.results(p, len(msgs)), msgs)))
			s.note("close", p.Close())
		},
		differs: []difference{{"Backpressure", "all taken", "true", "false"}},
	},
	{
		name: "an error goes unread",
		run: func(s *side) {
			s.on(kmsg.Produce, inTurn(mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed}))
			p := s.async()
			p.Input() <- s.message("a")
			s.awaitProduce()
			p.Input() <- s.message("b")
			s.note("the next success", ends(s.pipe.Enable, func() { <-p.Successes() }))
			s.note("error", (<-p.Errors()).Err)
			s.note("close", p.Close())
		},
		differs: []difference{{"Unread result", "the next success", "false", "true"}},
	},
	{
		name: "a retry falls due during Close",
		run: func(s *side) {
			s.idempotent()
			s.conf.Producer.Flush.Frequency = time.Hour
			// Sarama gives such a retry up at random, so there are many.
			s.conf.Producer.Retry.Max = 40
			s.on(kmsg.Produce, inTurn(slices.Repeat([]mocks.Reply{{Err: sarama.ErrNotEnoughReplicas}}, 40)...))
			p := s.async()
			p.Input() <- s.message("a")
			s.note("close", describe(p.Close()))
		},
		differs: []difference{{"Retries during Close", "close", "shutting down", "[ok]"}},
	},
}

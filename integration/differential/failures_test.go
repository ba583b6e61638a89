package differential_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

// lastCode is beyond the error codes that Kafka has defined.
const lastCode = 140

// codesByRow are the responses to which only sarama gives up at once.
var codesByRow = map[string][]sarama.KError{
	"Retried codes":   {9, 13, 14, 15, 16, 51, 74, 75, 89, 100, 103},
	"Sequence errors": {45, 47, 49, 59, 90},
}

func codeNames(codes []sarama.KError) (names []string) {
	for _, code := range codes {
		name := fmt.Sprint(int16(code))
		if known := kerr.TypedErrorForCode(int16(code)); known != nil && known.Code == int16(code) {
			name = known.Message
		}
		names = append(names, name)
	}
	return names
}

// codePrograms has the broker refuse a message with each error code, once and for good.
func codePrograms() (programs []program) {
	for code := sarama.KError(-1); code <= lastCode; code++ {
		if code == sarama.ErrNoError || code == sarama.ErrDuplicateSequenceNumber {
			continue
		}
		name := codeNames([]sarama.KError{code})[0]
		p := program{name: "code " + name, shows: "for good:[KError(" + name + ")", run: func(s *side) {
			s.conf.Producer.Retry.Max, s.conf.Producer.Transaction.Retry.Max = 2, 5
			producer := s.sync()
			s.on(kmsg.Produce, always(mocks.Reply{Err: code}))
			s.send("for good", producer, s.message("a"))
			s.note("attempts", len(s.produces()))
			s.on(kmsg.Produce, inTurn(mocks.Reply{Err: code}))
			s.send("once", producer, s.message("b"))
		}}
		attempts := cmp.Or(map[sarama.KError]string{
			sarama.ErrOutOfOrderSequenceNumber: "[5]", // A resend confirms each refusal of a sequence.
			sarama.ErrConcurrentTransactions:   "[8]", // Transaction.Retry.Max comes on top.
		}[code], "[3]")
		for row, codes := range codesByRow {
			if slices.Contains(codes, code) {
				p.differs = []difference{{row, "attempts", "[1]", attempts}, {row, "once", name, "[ok 0 0"}}
			}
		}
		if code == sarama.ErrUnsupportedForMessageFormat || code == sarama.ErrClusterAuthorizationFailed {
			// It is sent once more, without sequences.
			p.differs = []difference{{"Producer ID", "attempts", "[1]", "[2]"}, {"Producer ID", "once", name, "[ok 0 0"}}
		}
		programs = append(programs, p)
	}
	return programs
}

// failWith notes the kind of error that is left when every attempt gets the reply.
func failWith(reply mocks.Reply) func(*side) {
	return func(s *side) {
		s.overTCP()
		s.conf.Producer.Retry.Max = 1
		s.on(kmsg.Produce, always(reply))
		_, _, err := s.sync().SendMessage(s.message("a"))
		netErr, ok := errors.AsType[net.Error](err)
		s.note("error", fmt.Sprintf("%T", err), "timeout:", ok && netErr.Timeout())
		s.note("attempts", len(s.produces()))
	}
}

func rewriting(rewrite func(frame []byte) []byte) mocks.Reply {
	return mocks.Reply{Rewrite: func(frame []byte) [][]byte { return [][]byte{rewrite(frame)} }}
}

var failurePrograms = []program{
	{name: "the broker keeps hanging up", shows: "(EOF)", run: func(s *side) {
		s.overTCP()
		s.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrNotEnoughReplicas, Drop: true, HangUp: true}))
		s.send("result", s.sync(), s.message("a"))
		s.note("attempts", len(s.produces()))
	}},
	{name: "the broker stays silent", shows: "*net.OpError timeout: true", run: func(s *side) {
		s.conf.Net.ReadTimeout = 2 * time.Second
		failWith(mocks.Reply{Drop: true})(s)
	}},
	{name: "a response above MaxResponseSize", shows: "PacketDecodingError", run: failWith(rewriting(func(frame []byte) []byte {
		return append([]byte{0x7f}, frame[1:]...)
	}))},
	{name: "a response to another request", shows: "PacketDecodingError", run: failWith(rewriting(func(frame []byte) []byte {
		frame[4] ^= 0x40
		return frame
	}))},
	{
		name: "a response cut short", shows: "attempts:[2]",
		run: failWith(rewriting(func(frame []byte) []byte {
			frame[3] -= 8
			return frame[:len(frame)-8]
		})),
		differs: []difference{{"Truncated response", "error", "errorString", "PacketDecodingError"}},
	},
	{name: "a topic is not authorised", shows: "TOPIC_AUTHORIZATION_FAILED", run: func(s *side) {
		s.conf.Metadata.Full = false
		s.on(kmsg.Metadata, always(mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed}))
		s.send("result", s.sync(), s.message("a"))
	}},
	{name: "a topic is deleted", shows: "unknown:[true]", run: func(s *side) {
		p := s.sync()
		s.send("before", p, s.message("a"))
		s.broker.Script(func(request kmsg.Request) mocks.Reply {
			if key := kmsg.Key(request.Key()); key == kmsg.Metadata || key == kmsg.Produce {
				return mocks.Reply{Err: sarama.ErrUnknownTopicOrPartition}
			}
			return mocks.Reply{}
		})
		_, _, err := p.SendMessage(s.message("b"))
		s.note("unknown", errors.Is(err, sarama.ErrUnknownTopicOrPartition))
	}},
	{name: "Retry.Max of zero never resends", shows: "attempts:[1]", run: func(s *side) {
		s.conf.Producer.Retry.Max = 0
		s.on(kmsg.Produce, inTurn(mocks.Reply{Err: sarama.ErrNotLeaderForPartition}))
		p := s.sync()
		s.send("result", p, s.message("a"))
		s.note("attempts", len(s.produces()))
		s.send("the next", p, s.message("b"))
	}},
	{name: "an idempotent producer loses a response", shows: "log:[[a]]", run: func(s *side) {
		s.idempotent()
		loseAResponse(s)
	}},
	{
		name: "a plain producer loses a response", run: loseAResponse,
		differs: []difference{{"Duplicates", "log", "[a a]", "[[a]]"}, {"Duplicates", "result", "[ok 0 1", "[ok 0 0"}},
	},
	{
		name: "a resend is called a duplicate",
		run: func(s *side) {
			s.on(kmsg.Produce, inTurn(mocks.Reply{Err: sarama.ErrRequestTimedOut}, mocks.Reply{Err: sarama.ErrDuplicateSequenceNumber}))
			s.send("result", s.sync(), s.message("a"))
		},
		differs: []difference{{"Duplicate sequence", "result", fmt.Sprint("[ok 0 ", untouched), "DUPLICATE_SEQUENCE_NUMBER"}},
	},
	{
		name: "a first attempt is called a duplicate",
		run: func(s *side) {
			s.on(kmsg.Produce, inTurn(mocks.Reply{Err: sarama.ErrDuplicateSequenceNumber}))
			s.send("result", s.sync(), s.message("a"))
		},
		differs: []difference{{"Duplicate sequence", "result", fmt.Sprint("[ok 0 ", untouched), "[ok 0 0"}},
	},
	{
		name: "an idempotent producer's batch fails for good",
		run: func(s *side) {
			s.idempotent()
			s.on(kmsg.Produce, inTurn(mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed}))
			p := s.sync()
			s.send("first", p, s.message("a"))
			s.send("second", p, s.message("b"))
			s.note("the next epoch", s.batches()[1].ProducerEpoch)
		},
		differs: []difference{{"Epoch after a failure", "the next epoch", "[1]", "[0]"}},
	},
	{
		name: "a response leaves the partition out",
		run: func(s *side) {
			empty := mocks.Reply{Response: kmsg.NewPtrProduceResponse()}
			p := s.sync()
			s.on(kmsg.Produce, always(empty))
			s.send("for good", p, s.message("a"))
			s.on(kmsg.Produce, inTurn(empty))
			s.send("once", p, s.message("b"))
		},
		differs: []difference{{"Incomplete response", "once", "did not contain all", "[ok"}},
	},
	{
		name: "one record spoils a batch",
		run: func(s *side) {
			s.conf.Producer.Flush.Messages = 3
			s.on(kmsg.Produce, func(n int) mocks.Reply {
				if bytes.Contains(s.batches()[n].Records, []byte("bad")) {
					return mocks.Reply{Err: sarama.ErrInvalidRecord}
				}
				return mocks.Reply{}
			})
			p := s.async()
			results := s.sendAll(p, s.messages("a", "bad", "c")...)
			s.note("failed record", results[1])
			s.note("neighbours", results[0], results[2])
			s.note("close", p.Close())
		},
		differs: []difference{{"Refused batch", "neighbours", "INVALID_RECORD", "[ok ok]"}},
	},
	{
		name:  "a message waits behind a batch that runs out of retries",
		shows: "second:[KError(NOT_ENOUGH_REPLICAS)",
		run:   func(s *side) { s.queueBehindRefusal(mocks.Reply{Err: sarama.ErrNotEnoughReplicas}) },
	},
	{
		name: "a message is refused once after waiting behind a retry",
		run: func(s *side) {
			s.conf.Producer.Flush.MaxMessages = 1
			s.queueBehindRefusal(mocks.Reply{}, mocks.Reply{Err: sarama.ErrNotEnoughReplicas})
		},
		differs: []difference{{"Retry budget", "second", "NOT_ENOUGH_REPLICAS", "ok"}},
	},
	{
		name: "the cluster goes away",
		run: func(s *side) {
			p := s.sync()
			s.send("before", p, s.message("a"))
			s.broker.Close()
			_, _, err := p.SendMessage(s.message("b"))
			s.note("failed", err != nil)
			s.note("with the dialer's error", errors.Is(err, net.ErrClosed))
		},
		shows:   "failed:[true]",
		differs: []difference{{"Unreachable leader", "with the dialer's error", "false", "true"}},
	},
}

func loseAResponse(s *side) {
	s.on(kmsg.Produce, inTurn(mocks.Reply{Drop: true, HangUp: true}))
	s.send("result", s.sync(), s.message("a"))
	s.noteLog()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// queueBehindRefusal sends a second message while the first awaits a refusal. Each has one retry.
func (s *side) queueBehindRefusal(later ...mocks.Reply) {
	s.conf.Producer.Retry.Max = 1
	queued := make(chan struct{})
	refusal := mocks.Reply{Err: sarama.ErrNotEnoughReplicas, Until: queued}
	s.on(kmsg.Produce, inTurn(append([]mocks.Reply{refusal}, later...)...))
	p, msgs := s.async(), s.messages("a", "b")
	p.Input() <- msgs[0]
	s.awaitProduce()
	// Sarama calls Encode as it adds the message to its next request.
	msgs[1].Value = encoderFunc(func() ([]byte, error) {
		if !isClosed(queued) {
			close(queued)
		}
		return []byte("b"), nil
	})
	p.Input() <- msgs[1]
	results := inOrder(s.results(p, 2), msgs)
	s.note("first", results[0])
	s.note("second", results[1])
	s.note("close", p.Close())
}

package differential_test

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

// recordOverhead is what ByteSize adds to a key and value.
const recordOverhead = 36

var errUser = errors.New("the user's own error")

type encoderFunc func() ([]byte, error)

func (f encoderFunc) Encode() ([]byte, error) { return f() }
func (encoderFunc) Length() int               { return 1 }

type partitionerFunc func(msg *sarama.ProducerMessage, count int32) (int32, error)

func (f partitionerFunc) Partition(msg *sarama.ProducerMessage, count int32) (int32, error) {
	return f(msg, count)
}
func (partitionerFunc) RequiresConsistency() bool { return true }

func (s *side) partitionBy(f partitionerFunc) {
	s.conf.Producer.Partitioner = func(string) sarama.Partitioner { return f }
}

// withLeaders makes the metadata give each partition's leader, or none for -1.
func (s *side) withLeaders(leaders ...int32) {
	s.broker.SetPartitions(s.topic, len(leaders))
	s.on(kmsg.Metadata, func(int) mocks.Reply {
		topic := kmsg.MetadataResponseTopic{Topic: &s.topic}
		for i, leader := range leaders {
			partition := kmsg.MetadataResponseTopicPartition{Partition: int32(i), Leader: leader}
			if leader < 0 {
				partition.ErrorCode = int16(sarama.ErrLeaderNotAvailable)
			}
			topic.Partitions = append(topic.Partitions, partition)
		}
		return mocks.Reply{Response: &kmsg.MetadataResponse{
			Brokers: []kmsg.MetadataResponseBroker{{NodeID: mocks.BrokerID, Host: "mock-broker.invalid", Port: 9092}},
			Topics:  []kmsg.MetadataResponseTopic{topic},
		}}
	})
}

// response is a Produce response for the first partition.
func (s *side) response(partition kmsg.ProduceResponseTopicPartition) mocks.Reply {
	return mocks.Reply{Response: &kmsg.ProduceResponse{
		Topics: []kmsg.ProduceResponseTopic{{Topic: s.topic, Partitions: []kmsg.ProduceResponseTopicPartition{partition}}},
	}}
}

var messagePrograms = []program{
	{name: "the size limit is exact", shows: "MaxMessageBytes: 201 > 200", run: func(s *side) {
		s.conf.Producer.MaxMessageBytes = 200
		p := s.sync()
		s.send("at the limit", p, s.message(strings.Repeat("x", 200-recordOverhead)))
		s.send("over it", p, s.message(strings.Repeat("x", 201-recordOverhead)))
		msg := s.message(strings.Repeat("x", 190-recordOverhead))
		msg.Headers = []sarama.RecordHeader{{Key: []byte("k")}}
		s.send("over it by a header", p, msg)
	}},
	{name: "a message above MaxRequestSize", shows: "PacketEncodingError", run: func(s *side) {
		s.conf.Producer.MaxMessageBytes = 2 * maxRequestSize
		p := s.sync()
		_, _, err := p.SendMessage(s.message(strings.Repeat("x", maxRequestSize)))
		kind, _, _ := strings.Cut(describe(err), "size (")
		s.note("error", kind)
		s.send("the next", p, s.message("a"))
	}},
	{name: "an encoder fails", shows: errUser.Error(), run: func(s *side) {
		msgs := s.messages("a", "key", "value", "d")
		broken := encoderFunc(func() ([]byte, error) { return nil, errUser })
		msgs[1].Key, msgs[2].Value = broken, broken
		s.note("error", s.sync().SendMessages(msgs))
		s.noteLog()
	}},
	{name: "a partitioner fails", shows: "invalid partition index", run: func(s *side) {
		s.partitionBy(func(msg *sarama.ProducerMessage, _ int32) (int32, error) {
			if msg.Partition == 0 {
				return 0, errUser
			}
			return msg.Partition, nil
		})
		p := s.sync()
		for fact, partition := range map[string]int32{"its own error": 0, "negative": -1, "too high": 1} {
			msg := s.message("a")
			msg.Partition = partition
			s.send(fact, p, msg)
		}
	}},
	{name: "a partitioner indexes the writable partitions", shows: "[ok 2 0", run: func(s *side) {
		s.withLeaders(-1, mocks.BrokerID, mocks.BrokerID)
		s.conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
		p := s.sync()
		for _, fact := range []string{"a", "b", "c"} {
			s.send(fact, p, s.message(fact))
		}
	}},
	{name: "no partition has a leader", shows: "LEADER_NOT_AVAILABLE", run: func(s *side) {
		s.withLeaders(-1)
		s.send("result", s.sync(), s.message("a"))
	}},
	{name: "a message is sent again after its result", shows: "[ok 0 1", run: func(s *side) {
		s.conf.Producer.Retry.Max = 2
		s.on(kmsg.Produce, inTurn(slices.Repeat([]mocks.Reply{{Err: sarama.ErrNotEnoughReplicas}}, 4)...))
		p, msg := s.sync(), s.message("a")
		for _, fact := range []string{"first", "second", "third"} {
			s.send(fact, p, msg)
		}
	}},
	{name: "the broker reports its own time", shows: "1700000000123", run: func(s *side) {
		s.on(kmsg.Produce, always(s.response(kmsg.ProduceResponseTopicPartition{BaseOffset: 42, LogAppendTime: 1700000000123})))
		msg := s.message("a")
		s.send("result", s.sync(), msg)
		s.note("timestamp", msg.Timestamp.UnixMilli(), msg.Timestamp.Location())
	}},
	{
		name: "a timestamp before 1970",
		run: func(s *side) {
			s.conf.Producer.Flush.Messages = 2
			p := s.async()
			old := s.message("old")
			old.Timestamp = time.Unix(-1, 0).UTC()
			p.Input() <- old
			p.Input() <- s.message("b")
			s.note("the old one", s.results(p, 2)[old])
			s.note("close", p.Close())
		},
		differs: []difference{{"Timestamp before 1970", "the old one", "invalid timestamp", "nil"}},
	},
	{
		name: "a partition was added since the last refresh",
		run: func(s *side) {
			s.conf.Producer.Partitioner = sarama.NewManualPartitioner
			p, msg := s.sync(), s.message("a")
			s.broker.SetPartitions(s.topic, 2)
			msg.Partition = 1
			s.send("result", p, msg)
		},
		differs: []difference{{"Partition out of range", "result", "invalid partition index", "[ok 1 0"}},
	},
	{name: "missing topics, one message at a time", shows: "circuit breaker is open", run: func(s *side) {
		p := s.sync()
		s.send("no name", p, &sarama.ProducerMessage{})
		for _, fact := range []string{"1", "2", "3", "4"} {
			s.send(fact, p, &sarama.ProducerMessage{Topic: "missing"})
		}
		s.send("another topic", p, s.message("a"))
	}},
	{
		name: "a burst for a missing topic",
		run: func(s *side) {
			p, allIn := s.async(), make(chan struct{})
			s.on(kmsg.Metadata, always(mocks.Reply{Until: allIn}))
			s.topic = "missing"
			msgs := s.messages("1", "2", "3", "4")
			for _, msg := range msgs {
				p.Input() <- msg
			}
			p.Input() <- nil // Once this is taken, the others are past the intake.
			close(allIn)
			results := inOrder(s.results(p, len(msgs)), msgs)
			s.note("first three", results[:3])
			s.note("fourth", results[3])
			s.note("close", p.Close())
		},
		shows: "breaker is open",
	},
	{name: "the first lookup finds a partition without a leader", shows: "failed:[1]", run: func(s *side) {
		s.conf.Metadata.Full = false
		s.withLeaders(mocks.BrokerID, -1)
		p := s.async()
		results := s.sendAll(p, s.messages(slices.Repeat([]string{"a"}, 100)...)...)
		s.note("failed", len(slices.DeleteFunc(results, func(result string) bool { return result == "ok" })))
		s.note("close", p.Close())
	}},
	{
		name: "a partition stays without a leader",
		run: func(s *side) {
			s.withLeaders(-1, mocks.BrokerID)
			s.conf.Producer.Partitioner = sarama.NewManualPartitioner
			s.conf.Producer.Retry.Max, s.conf.Metadata.Retry.Max = 0, 0
			p := s.sync()
			s.send("first", p, s.message("a"))
			for range 2 {
				_, _, err := p.SendMessage(s.message("a"))
				assert.ErrorIs(s, err, sarama.ErrLeaderNotAvailable)
			}
			s.send("fourth", p, s.message("a"))
		},
		shows: "LEADER_NOT_AVAILABLE",
		differs: []difference{
			{"Unreachable leader", "first", "joinError", "[KError(LEADER_NOT_AVAILABLE)"},
			{"Circuit breaker", "fourth", "breaker is open", "LEADER_NOT_AVAILABLE"},
		},
	},
	{name: "Flush.Bytes counts the batch header", shows: "[ok 0 0", run: func(s *side) {
		const batchOverhead = 49
		s.conf.Producer.Flush.Bytes = batchOverhead + recordOverhead + 1
		s.send("result", s.sync(), s.message("a"))
	}},
	{name: "Flush.Messages and MaxMessages shape requests", shows: "[3 3 1]", run: func(s *side) {
		s.conf.Producer.Flush.Messages, s.conf.Producer.Flush.MaxMessages = 3, 3
		p := s.async()
		s.note("results", s.sendAll(p, s.messages("a", "b", "c")...), s.sendAll(p, s.messages("d", "e", "f")...))
		p.Input() <- s.message("g")
		s.note("close", p.Close())
		s.note("batches", s.batchSizes())
	}},
	{name: "MaxMessageBytes closes a batch", shows: "largest batch:[2]", run: func(s *side) {
		s.conf.Producer.MaxMessageBytes = 49 + 3*(recordOverhead+1) // which a third message would reach
		s.conf.Producer.Flush.Frequency = time.Hour
		p := s.async()
		for _, msg := range s.messages("a", "b", "c", "d", "e") {
			p.Input() <- msg
		}
		s.note("close", p.Close())
		s.note("largest batch", slices.Max(s.batchSizes()))
		s.noteLog()
	}},
}

func (s *side) batchSizes() (sizes []int32) {
	for _, batch := range s.batches() {
		sizes = append(sizes, batch.NumRecords)
	}
	return sizes
}

package saramapipe_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func TestMain(m *testing.M) {
	// The first meter starts a goroutine for good, which must not be in a bubble.
	metrics.NewMeter().Stop()
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

const topic = "orders"

// fixture is a mock broker with one topic, and both configs.
type fixture struct {
	*testing.T
	broker *mocks.Broker
	conf   *sarama.Config
	pipe   saramapipe.Config
}

// inBubble runs a test on synctest's clock, which also fails it for any
// goroutine that it leaves behind.
func inBubble(t *testing.T, test func(f *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		// A closed sarama client may still be asleep between two retries.
		t.Cleanup(func() { time.Sleep(time.Second) })
		test(newFixture(t))
	})
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{T: t, broker: mocks.NewBroker(), conf: sarama.NewConfig(), pipe: saramapipe.Config{Enable: true}}
	t.Cleanup(f.broker.Close)
	f.broker.SetPartitions(topic, 1)
	f.broker.Configure(f.conf)
	f.conf.Producer.Return.Successes = true
	return f
}

func (f *fixture) addrs() []string { return []string{f.broker.Addr()} }

func (f *fixture) client() sarama.Client {
	client, err := sarama.NewClient(f.addrs(), f.conf)
	require.NoError(f, err)
	f.Cleanup(func() { _ = client.Close() })
	return client
}

// script counts the requests of one API, and has reply decide on the nth, from 0.
type script struct {
	mu       sync.Mutex
	requests []kmsg.Request
}

func (f *fixture) on(key kmsg.Key, reply func(n int) mocks.Reply) *script {
	s := &script{}
	f.broker.Script(func(request kmsg.Request) mocks.Reply {
		if request.Key() != key.Int16() {
			return mocks.Reply{}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, request)
		return reply(len(s.requests) - 1)
	})
	return s
}

// seen lets everything come to rest, and returns the number of requests so far.
func (s *script) seen() int {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.requests)
}

func always(reply mocks.Reply) func(int) mocks.Reply {
	return func(int) mocks.Reply { return reply }
}

// only gives the nth request the reply, and the others the usual one.
func only(nth int, reply mocks.Reply) func(int) mocks.Reply {
	return func(n int) mocks.Reply {
		if n == nth {
			return reply
		}
		return mocks.Reply{}
	}
}

func numbered(n int) *sarama.ProducerMessage {
	return &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(fmt.Sprint(n))}
}

// requireLog checks that partition 0 holds exactly the first n numbered messages.
func (f *fixture) requireLog(n int) {
	f.Helper()
	log := f.broker.Messages(topic, 0)
	require.Len(f, log, n)
	for i, msg := range log {
		require.Equal(f, fmt.Sprint(i), string(msg.Value))
	}
}

func (f *fixture) idempotent() {
	f.conf.Producer.Idempotent = true
	f.conf.Producer.RequiredAcks = sarama.WaitForAll
	f.conf.Net.MaxOpenRequests = 1
}

// spreadOver describes a rig's topics, with the brokers leading their partitions in turn.
func spreadOver(brokers, topics, partitions int) *kmsg.MetadataResponse {
	metadata := kmsg.NewPtrMetadataResponse()
	for id := range int32(brokers) {
		metadata.Brokers = append(metadata.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: fmt.Sprintf("b%d.invalid", id), Port: 9092})
	}
	for t := range topics {
		described := kmsg.MetadataResponseTopic{Topic: kmsg.StringPtr(fmt.Sprint(topic, t))}
		for p := range partitions {
			leaders := []int32{int32((t*partitions + p) % brokers)}
			described.Partitions = append(described.Partitions,
				kmsg.MetadataResponseTopicPartition{Partition: int32(p), Leader: leaders[0], Replicas: leaders, ISR: leaders})
		}
		metadata.Topics = append(metadata.Topics, described)
	}
	return metadata
}

//go:build unix

package saramapipe_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

// rig is a broker that shares the process, and acknowledges each batch without reading it.
type rig struct {
	addrs    []string
	conf     *sarama.Config
	pipe     saramapipe.Config
	messages []*sarama.ProducerMessage // of 100 bytes, for the topics in turn
}

func newRig(b *testing.B, topics, partitions, messages int) *rig {
	b.Helper()
	broker, conf := mocks.NewBroker(), sarama.NewConfig()
	b.Cleanup(broker.Close)
	broker.Configure(conf)
	broker.Script(acknowledgeUnread)
	conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	conf.Producer.Return.Successes = true
	r := &rig{addrs: []string{broker.Addr()}, conf: conf, pipe: saramapipe.Config{Enable: true, Connections: 1}}
	names := make([]string, topics)
	for i := range names {
		names[i] = fmt.Sprint(topic, i)
		broker.SetPartitions(names[i], partitions)
	}
	for i := range messages {
		r.messages = append(r.messages, &sarama.ProducerMessage{Topic: names[i%topics], Value: make(sarama.ByteEncoder, 100)})
	}
	return r
}

// lingerForGood leaves sending to Flush, so that batches are the same size on any machine.
func (r *rig) lingerForGood() {
	r.conf.Producer.Flush.Messages, r.conf.Producer.Flush.Frequency = 1<<20, 1<<40
}

func (r *rig) producer(b *testing.B) *saramapipe.Producer {
	b.Helper()
	p, err := r.pipe.NewProducer(r.addrs, r.conf)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, p.Shutdown(context.Background())) })
	return p
}

// measure times work, and also reports the process's CPU time, which other load on
// the machine distorts less.
func measure(b *testing.B, work func()) {
	b.Helper()
	cpuTime := func() int64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	b.ReportAllocs()
	b.ResetTimer()
	before := cpuTime()
	work()
	b.StopTimer()
	b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
}

// measureRounds sends the rig's messages once to warm up, and then b.N of them.
func (r *rig) measureRounds(b *testing.B, send func([]*sarama.ProducerMessage)) {
	b.Helper()
	send(r.messages)
	measure(b, func() {
		for left := b.N; left > 0; left -= len(r.messages) {
			send(r.messages[:min(left, len(r.messages))])
		}
	})
}

func mustSucceed(b *testing.B) func(*sarama.ProducerMessage, error) {
	b.Helper()
	return func(_ *sarama.ProducerMessage, err error) {
		if err != nil {
			b.Error(err)
		}
	}
}

func produceAndFlush(b *testing.B, p *saramapipe.Producer, messages []*sarama.ProducerMessage) {
	b.Helper()
	ctx, done := b.Context(), mustSucceed(b)
	for _, msg := range messages {
		if err := p.Produce(ctx, msg, done); err != nil {
			b.Fatal(err)
		}
	}
	require.NoError(b, p.Flush(ctx))
}

// BenchmarkProduce takes records from Produce to their callbacks.
func BenchmarkProduce(b *testing.B) {
	for _, c := range []struct{ topics, partitions int }{{1, 1}, {1, 12}, {1, 1000}, {1000, 1}} {
		b.Run(fmt.Sprintf("topics=%d/partitions=%d", c.topics, c.partitions), func(b *testing.B) {
			r := newRig(b, c.topics, c.partitions, 5000)
			r.lingerForGood()
			p := r.producer(b)
			r.measureRounds(b, func(messages []*sarama.ProducerMessage) { produceAndFlush(b, p, messages) })
		})
	}
}

func BenchmarkSendMessages(b *testing.B) {
	r := newRig(b, 1, 12, 1000)
	p, err := r.pipe.NewSyncProducer(r.addrs, r.conf)
	require.NoError(b, err)
	r.measureRounds(b, func(messages []*sarama.ProducerMessage) { require.NoError(b, p.SendMessages(messages)) })
	require.NoError(b, p.Close())
}

// throughChannels sends on one goroutine and receives on another.
func throughChannels(input chan<- *sarama.ProducerMessage, successes <-chan *sarama.ProducerMessage) func([]*sarama.ProducerMessage) {
	return func(messages []*sarama.ProducerMessage) {
		go func() {
			for _, msg := range messages {
				input <- msg
			}
		}()
		for range messages {
			<-successes
		}
	}
}

func BenchmarkAsyncProducer(b *testing.B) {
	r := newRig(b, 1, 12, 50_000)
	p, err := r.pipe.NewAsyncProducer(r.addrs, r.conf)
	require.NoError(b, err)
	r.measureRounds(b, throughChannels(p.Input(), p.Successes()))
	require.NoError(b, p.Close())
}

// BenchmarkChannelsAlone is the least that an AsyncProducer can cost: two unbuffered
// channels, and between them nothing but a handover in bulk.
func BenchmarkChannelsAlone(b *testing.B) {
	const handover = 1000
	input, successes := make(chan *sarama.ProducerMessage), make(chan *sarama.ProducerMessage)
	counts, msg := make(chan int, b.N/handover+1), new(sarama.ProducerMessage)
	go func() {
		defer close(counts)
		for left := b.N; left > 0; left -= handover {
			for range min(left, handover) {
				<-input
			}
			counts <- min(left, handover)
		}
	}()
	go func() {
		for count := range counts {
			for range count {
				successes <- msg
			}
		}
	}()
	messages := make([]*sarama.ProducerMessage, b.N)
	measure(b, func() { throughChannels(input, successes)(messages) })
}

// BenchmarkRefusedTryProduce must not depend on the number of partitions.
func BenchmarkRefusedTryProduce(b *testing.B) {
	for _, partitions := range []int{5000, 50_000} {
		r := newRig(b, 1, partitions, partitions)
		r.lingerForGood()
		r.pipe.MaxBufferedBytes = 1 << 20
		p := r.producer(b)
		produceAndFlush(b, p, r.messages)

		// A callback that does not return keeps the buffer full.
		measured := make(chan struct{})
		for _, msg := range r.messages {
			if p.TryProduce(msg, func(*sarama.ProducerMessage, error) { <-measured }) != nil {
				break
			}
		}
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			measure(b, func() {
				for range b.N {
					if err := p.TryProduce(r.messages[partitions-1], nil); !errors.Is(err, saramapipe.ErrBufferFull) {
						b.Fatal(err)
					}
				}
			})
		})
		close(measured)
	}
}

// BenchmarkBlockedSenders must not depend on the number of senders, of which the
// buffer holds the messages of about 1,800.
func BenchmarkBlockedSenders(b *testing.B) {
	for _, senders := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("senders=", senders), func(b *testing.B) {
			r := newRig(b, 1, 12, senders)
			r.pipe.MaxBufferedBytes = 1 << 20
			p, err := r.pipe.NewSyncProducer(r.addrs, r.conf)
			require.NoError(b, err)
			var sent atomic.Int64
			var stop atomic.Bool
			var running sync.WaitGroup
			for _, msg := range r.messages {
				running.Go(func() {
					for ; !stop.Load(); sent.Add(1) {
						if _, _, err := p.SendMessage(msg); err != nil {
							b.Error(err)
						}
					}
				})
			}
			await := func(more int) {
				for goal := sent.Load() + int64(more); sent.Load() < goal; {
					time.Sleep(time.Millisecond)
				}
			}
			await(senders)
			measure(b, func() { await(b.N) })
			stop.Store(true)
			running.Wait()
			require.NoError(b, p.Close())
		})
	}
}

func acknowledgeUnread(request kmsg.Request) mocks.Reply {
	produce, ok := request.(*kmsg.ProduceRequest)
	if !ok {
		return mocks.Reply{}
	}
	response := produce.ResponseKind().(*kmsg.ProduceResponse)
	for _, t := range produce.Topics {
		acknowledged := kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			acknowledged.Partitions = append(acknowledged.Partitions,
				kmsg.ProduceResponseTopicPartition{Partition: p.Partition, LogAppendTime: -1})
		}
		response.Topics = append(response.Topics, acknowledged)
	}
	return mocks.Reply{Response: response}
}

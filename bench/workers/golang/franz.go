package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/worker"
)

type franzClient struct {
	client   *kgo.Client
	topic    string
	waits    bool
	slots    []franzSlot
	requests atomic.Int64
}

type franzSlot struct {
	value  []byte
	done   func(*kgo.Record, error)
	record kgo.Record
}

func connectFranz(j job.Job, values [][]byte, done worker.Done) (_ worker.Client, err error) {
	c := &franzClient{topic: j.Topic, waits: j.Callers > 0, slots: make([]franzSlot, len(values))}
	for i, value := range values {
		c.slots[i] = franzSlot{value: value, done: func(_ *kgo.Record, err error) { done(i, err) }}
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(j.Brokers...),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchMaxBytes(job.BatchBytes),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(2 * len(values)), // the slots are the limit
		kgo.WithHooks(c),
	}
	if j.Linger != nil {
		options = append(options, kgo.ProducerLinger(*j.Linger))
	}
	if j.RequestBytes > 0 {
		options = append(options, kgo.BrokerMaxWriteBytes(int32(j.RequestBytes)))
	}
	c.client, err = kgo.NewClient(options...)
	return c, err
}

func (c *franzClient) Send(slot int, partition int32) {
	s := &c.slots[slot]
	s.record = kgo.Record{Topic: c.topic, Partition: partition, Value: s.value}
	if c.waits {
		s.done(c.client.ProduceSync(context.Background(), &s.record).First())
		return
	}
	c.client.Produce(context.Background(), &s.record, s.done)
}

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (c *franzClient) OnBrokerWrite(kgo.BrokerMetadata, int16, int, time.Duration, time.Duration, error) {
	c.requests.Add(1)
}

func (c *franzClient) Requests() (int64, time.Time) { return c.requests.Load(), time.Now() }

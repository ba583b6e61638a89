package main

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/worker"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

var franzCodecs = map[job.Codec]kgo.CompressionCodec{"": kgo.NoCompression(), job.Zstd: kgo.ZstdCompression(), job.LZ4: kgo.Lz4Compression()}

type franzClient struct {
	client    *kgo.Client
	topic     string
	waits     bool
	allocates bool
	commits   bool
	slots     []franzSlot
	requests  atomic.Int64
	offsets   *franzOffsets // nil unless transactions have one
}

type franzSlot struct {
	load.Record
	done   func(*kgo.Record, error)
	record kgo.Record
}

func connectFranz(j job.Job, records []load.Record, done worker.Done) (_ worker.Client, err error) {
	c := &franzClient{topic: j.Topic, waits: j.Callers > 0, allocates: j.NewMessages, commits: j.Transactional, slots: make([]franzSlot, len(records))}
	for i, record := range records {
		c.slots[i] = franzSlot{Record: record, done: func(_ *kgo.Record, err error) { done(i, err) }}
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(j.Brokers...),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchMaxBytes(job.BatchBytes),
		kgo.ProducerBatchCompression(franzCodecs[j.Codec]),
		kgo.MaxBufferedRecords(2 * len(records)), // the slots are the limit
		kgo.WithHooks(c),
	}
	if j.Content == job.Noise {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	if j.Linger != nil {
		options = append(options, kgo.ProducerLinger(*j.Linger))
	}
	if j.RequestBytes > 0 {
		options = append(options, kgo.BrokerMaxWriteBytes(int32(j.RequestBytes)))
	}
	if j.Transactional {
		id := rand.Text()
		options = append(options, kgo.TransactionalID(id))
		if j.Offset {
			c.offsets = &franzOffsets{txnID: id, topic: j.Topic, implicit: j.TxnProtocol == 2}
			options = append(options, c.offsets.versions())
		}
	}
	c.client, err = kgo.NewClient(options...)
	return c, err
}

func (c *franzClient) Send(slot int, partition int32) {
	s := &c.slots[slot]
	record := &s.record
	if c.allocates {
		record = new(kgo.Record)
	}
	*record = kgo.Record{Topic: c.topic, Partition: partition, Key: s.Key, Value: s.Value}
	if c.waits {
		s.done(c.client.ProduceSync(context.Background(), record).First())
		return
	}
	c.client.Produce(context.Background(), record, s.done)
}

func (c *franzClient) BeginGroup() error {
	if !c.commits {
		return nil
	}
	return c.client.BeginTransaction()
}

func (c *franzClient) EndGroup() error {
	if err := c.client.Flush(context.Background()); err != nil || !c.commits {
		return err
	}
	if c.offsets != nil {
		if err := c.offsets.commitNext(c.client); err != nil {
			return err
		}
	}
	return c.client.EndTransaction(context.Background(), kgo.TryCommit)
}

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (c *franzClient) OnBrokerWrite(kgo.BrokerMetadata, int16, int, time.Duration, time.Duration, error) {
	c.requests.Add(1)
}

func (c *franzClient) Requests() (int64, time.Time) { return c.requests.Load(), time.Now() }

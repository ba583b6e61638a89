package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/worker"
	"github.com/saramapipe/saramapipe/internal/load"
)

var saramaCodecs = map[job.Codec]sarama.CompressionCodec{job.Zstd: sarama.CompressionZSTD, job.LZ4: sarama.CompressionLZ4}

// saramaClient drives sarama and saramapipe, which share their types.
type saramaClient struct {
	topic    string
	slots    []saramaSlot
	produce  func(*sarama.ProducerMessage)
	registry metrics.Registry
}

type saramaSlot struct {
	index      int
	key, value sarama.Encoder
	message    sarama.ProducerMessage
}

func connectSarama(j job.Job, records []load.Record, done worker.Done) (_ worker.Client, err error) {
	conf := saramaConfig(j)
	c := &saramaClient{topic: j.Topic, slots: make([]saramaSlot, len(records)), registry: conf.MetricRegistry}
	for i, record := range records {
		c.slots[i] = saramaSlot{index: i, value: sarama.ByteEncoder(record.Value)}
		if record.Key != nil {
			c.slots[i].key = sarama.ByteEncoder(record.Key)
		}
	}
	c.produce, err = newProducer(j, conf, func(msg *sarama.ProducerMessage, err error) {
		if err != nil && errors.Is(err, saramapipe.ErrOutcomeUnknown) {
			err = fmt.Errorf("%w: %w", worker.ErrUnknown, err)
		}
		done(msg.Metadata.(*saramaSlot).index, err)
	})
	return c, err
}

func saramaConfig(j job.Job) *sarama.Config {
	conf := sarama.NewConfig()
	conf.Producer.RequiredAcks = sarama.WaitForAll
	conf.Producer.MaxMessageBytes = job.BatchBytes
	conf.Producer.Compression = saramaCodecs[j.Codec]
	conf.Producer.Return.Successes = true
	conf.Producer.Idempotent = j.Idempotent
	conf.Net.MaxOpenRequests = cmp.Or(j.OpenRequests, conf.Net.MaxOpenRequests)
	conf.Net.ReadTimeout = cmp.Or(j.SocketTimeout, conf.Net.ReadTimeout)
	conf.Net.WriteTimeout = cmp.Or(j.SocketTimeout, conf.Net.WriteTimeout)
	conf.ClientID = cmp.Or(j.ClientID, conf.ClientID)
	switch {
	case j.Sticky:
		conf.Producer.Partitioner = saramapipe.NewStickyPartitioner
	case j.Content == job.Noise:
		conf.Producer.Partitioner = sarama.NewManualPartitioner
	}
	if j.Linger != nil {
		conf.Producer.Flush.Frequency = *j.Linger
	}
	if j.RequestBytes > 0 {
		sarama.MaxRequestSize = int32(j.RequestBytes)
	}
	return conf
}

func newProducer(j job.Job, conf *sarama.Config, done func(*sarama.ProducerMessage, error)) (func(*sarama.ProducerMessage), error) {
	newSync, newAsync := sarama.NewSyncProducer, sarama.NewAsyncProducer
	pipe := saramapipe.Config{Enable: true, DeliveryTimeout: j.DeliveryTimeout}
	if j.Relaxed {
		pipe.Ordering = saramapipe.Relaxed
	}
	switch j.Prefer {
	case job.LowLatency:
		pipe.Prefer = saramapipe.LowLatency
	case job.LowCost:
		pipe.Prefer = saramapipe.LowCost
	}
	if j.Library == job.Saramapipe {
		newSync, newAsync = pipe.NewSyncProducer, pipe.NewAsyncProducer
	}

	switch {
	case j.Core:
		producer, err := pipe.NewProducer(j.Brokers, conf)
		return func(msg *sarama.ProducerMessage) {
			if err := producer.Produce(context.Background(), msg, done); err != nil {
				done(msg, err)
			}
		}, err
	case j.Callers > 0:
		producer, err := newSync(j.Brokers, conf)
		return func(msg *sarama.ProducerMessage) {
			_, _, err := producer.SendMessage(msg)
			done(msg, err)
		}, err
	}
	producer, err := newAsync(j.Brokers, conf)
	if err != nil {
		return nil, err
	}
	go func() {
		for msg := range producer.Successes() {
			done(msg, nil)
		}
	}()
	go func() {
		for failure := range producer.Errors() {
			done(failure.Msg, failure.Err)
		}
	}()
	return func(msg *sarama.ProducerMessage) { producer.Input() <- msg }, nil
}

func (c *saramaClient) Send(slot int, partition int32) {
	s := &c.slots[slot]
	s.message = sarama.ProducerMessage{Topic: c.topic, Partition: partition, Key: s.key, Value: s.value, Metadata: s}
	c.produce(&s.message)
}

func (c *saramaClient) Requests() (int64, time.Time) {
	return metrics.GetOrRegisterMeter("request-rate", c.registry).Count(), time.Now()
}

func (c *saramaClient) BytesWritten() int64 {
	return metrics.GetOrRegisterMeter("outgoing-byte-rate", c.registry).Count()
}

func (c *saramaClient) Throttles() (sum int64) {
	for name, figures := range c.registry.GetAll() {
		if strings.HasPrefix(name, "throttle-time-in-ms-for-broker-") {
			sum += figures["count"].(int64)
		}
	}
	return sum
}

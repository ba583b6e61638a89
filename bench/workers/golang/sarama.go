package main

import (
	"cmp"
	"context"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/worker"
)

// saramaClient drives sarama and saramapipe, which share their types.
type saramaClient struct {
	topic    string
	slots    []saramaSlot
	produce  func(*sarama.ProducerMessage)
	registry metrics.Registry
}

type saramaSlot struct {
	index   int
	value   sarama.Encoder
	message sarama.ProducerMessage
}

func connectSarama(j job.Job, values [][]byte, done worker.Done) (_ worker.Client, err error) {
	conf := saramaConfig(j)
	c := &saramaClient{topic: j.Topic, slots: make([]saramaSlot, len(values)), registry: conf.MetricRegistry}
	for i, value := range values {
		c.slots[i] = saramaSlot{index: i, value: sarama.ByteEncoder(value)}
	}
	c.produce, err = newProducer(j, conf, func(msg *sarama.ProducerMessage, err error) {
		done(msg.Metadata.(*saramaSlot).index, err)
	})
	return c, err
}

func saramaConfig(j job.Job) *sarama.Config {
	conf := sarama.NewConfig()
	conf.Producer.RequiredAcks = sarama.WaitForAll
	conf.Producer.MaxMessageBytes = job.BatchBytes
	conf.Producer.Partitioner = sarama.NewManualPartitioner
	conf.Producer.Return.Successes = true
	conf.Producer.Idempotent = j.Idempotent
	conf.Net.MaxOpenRequests = cmp.Or(j.OpenRequests, conf.Net.MaxOpenRequests)
	if j.Linger != nil {
		conf.Producer.Flush.Frequency = *j.Linger
	}
	sarama.MaxRequestSize = cmp.Or(int32(j.RequestBytes), sarama.MaxRequestSize)
	return conf
}

func newProducer(j job.Job, conf *sarama.Config, done func(*sarama.ProducerMessage, error)) (func(*sarama.ProducerMessage), error) {
	newSync, newAsync := sarama.NewSyncProducer, sarama.NewAsyncProducer
	pipe := saramapipe.Config{Enable: true}
	if j.Relaxed {
		pipe.Ordering = saramapipe.Relaxed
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
	s.message = sarama.ProducerMessage{Topic: c.topic, Partition: partition, Value: s.value, Metadata: s}
	c.produce(&s.message)
}

func (c *saramaClient) Requests() (int64, time.Time) {
	return metrics.GetOrRegisterMeter("request-rate", c.registry).Count(), time.Now()
}

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/worker"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

var saramaCodecs = map[job.Codec]sarama.CompressionCodec{job.Zstd: sarama.CompressionZSTD, job.LZ4: sarama.CompressionLZ4}

// saramaClient drives sarama and saramapipe, which share their types.
type saramaClient struct {
	saramaAPI
	topics   []string
	records  []load.Record // set if each needs a new message
	slots    []saramaSlot
	registry metrics.Registry
}

// saramaAPI is the calls that a job makes on its kind of producer. begin and end are set for a Group.
type saramaAPI struct {
	produce    func(*sarama.ProducerMessage)
	begin, end func() error
}

type saramaSlot struct {
	index      int
	key, value sarama.Encoder
	message    sarama.ProducerMessage
}

func connectSarama(j job.Job, records []load.Record, done worker.Done) (_ worker.Client, err error) {
	conf := saramaConfig(j)
	c := &saramaClient{topics: j.TopicNames(), slots: make([]saramaSlot, len(records)), registry: conf.MetricRegistry}
	for i, record := range records {
		c.slots[i] = saramaSlot{index: i, value: sarama.ByteEncoder(record.Value)}
		if record.Key != nil {
			c.slots[i].key = sarama.ByteEncoder(record.Key)
		}
	}
	if j.NewMessages {
		c.records = records
	}
	c.saramaAPI, err = newProducer(j, conf, func(msg *sarama.ProducerMessage, err error) {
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
	if j.Transactional {
		conf.Version = sarama.V4_0_0_0 // the first with both protocols, of which the broker offers one
		conf.Producer.Transaction.ID, conf.Producer.Idempotent, conf.Net.MaxOpenRequests = rand.Text(), true, 1
	}
	if j.RequestBytes > 0 {
		sarama.MaxRequestSize = int32(j.RequestBytes)
	}
	return conf
}

func newProducer(j job.Job, conf *sarama.Config, done func(*sarama.ProducerMessage, error)) (saramaAPI, error) {
	newSync, newAsync := sarama.NewSyncProducer, sarama.NewAsyncProducer
	pipe := saramapipe.Config{Enable: true, MaxBufferedBytes: j.BufferBytes, DeliveryTimeout: j.DeliveryTimeout, EarlyUploads: j.EarlyUploads, DisableReadBack: j.DisableReadBack}
	if j.Relaxed {
		pipe.Ordering = saramapipe.Relaxed
	}
	if j.Gapless {
		pipe.Ordering = saramapipe.Gapless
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
		return coreAPI(producer, done), err
	case j.Callers > 0:
		producer, err := newSync(j.Brokers, conf)
		return saramaAPI{produce: func(msg *sarama.ProducerMessage) {
			_, _, err := producer.SendMessage(msg)
			done(msg, err)
		}}, err
	case j.Group > 0 && !j.Transactional:
		producer, err := newSync(j.Brokers, conf)
		return sendMessagesAPI(producer, done), err
	}
	producer, err := newAsync(j.Brokers, conf)
	if err != nil {
		return saramaAPI{}, err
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
	end := producer.CommitTxn
	if consumed := (&sarama.ConsumerMessage{Topic: j.Topic}); j.Offset {
		end = func() error {
			consumed.Offset++
			return errors.Join(producer.AddMessageToTxn(consumed, j.Topic, nil), producer.CommitTxn())
		}
	}
	return saramaAPI{func(msg *sarama.ProducerMessage) { producer.Input() <- msg }, producer.BeginTxn, end}, nil
}

// coreAPI ends a group with a flush.
func coreAPI(producer *saramapipe.Producer, done func(*sarama.ProducerMessage, error)) saramaAPI {
	return saramaAPI{
		begin: func() error { return nil },
		produce: func(msg *sarama.ProducerMessage) {
			if err := producer.Produce(context.Background(), msg, done); err != nil {
				done(msg, err)
			}
		},
		end: func() error { return producer.Flush(context.Background()) },
	}
}

// sendMessagesAPI collects a group, and sends it at its end.
func sendMessagesAPI(producer sarama.SyncProducer, done func(*sarama.ProducerMessage, error)) saramaAPI {
	var group []*sarama.ProducerMessage
	return saramaAPI{
		begin: func() error {
			group = group[:0]
			return nil
		},
		produce: func(msg *sarama.ProducerMessage) { group = append(group, msg) },
		end: func() error {
			err := producer.SendMessages(group)
			for _, msg := range group {
				done(msg, err)
			}
			return err
		},
	}
}

func (c *saramaClient) BeginGroup() error { return c.begin() }
func (c *saramaClient) EndGroup() error   { return c.end() }

func (c *saramaClient) Send(slot int, partition int32) {
	s, topics := &c.slots[slot], int32(len(c.topics))
	msg, value := &s.message, s.value
	if c.records != nil {
		msg, value = new(sarama.ProducerMessage), sarama.ByteEncoder(c.records[slot].Value)
	}
	*msg = sarama.ProducerMessage{Topic: c.topics[partition%topics], Partition: partition / topics, Key: s.key, Value: value, Metadata: s}
	c.produce(msg)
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

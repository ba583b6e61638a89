// Command oldsarama is the worker for sarama 1.46. It cannot share the Go worker's
// code, since saramapipe does not build with that version. It sends only noise.
package main

import (
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/worker"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

func main() { worker.Main(connect) }

type client struct {
	produce  func(*sarama.ProducerMessage)
	topic    string
	slots    []slot
	registry metrics.Registry
}

type slot struct {
	index   int
	value   sarama.Encoder
	message sarama.ProducerMessage
}

func connect(j job.Job, records []load.Record, done worker.Done) (_ worker.Client, err error) {
	conf := sarama.NewConfig()
	conf.Producer.RequiredAcks = sarama.WaitForAll
	conf.Producer.MaxMessageBytes = job.BatchBytes
	conf.Producer.Return.Successes = true
	conf.Producer.Partitioner = sarama.NewManualPartitioner
	if j.RequestBytes > 0 {
		sarama.MaxRequestSize = int32(j.RequestBytes)
	}
	c := &client{topic: j.Topic, slots: make([]slot, len(records)), registry: conf.MetricRegistry}
	for i, record := range records {
		c.slots[i] = slot{index: i, value: sarama.ByteEncoder(record.Value)}
	}
	c.produce, err = newProducer(j, conf, func(msg *sarama.ProducerMessage, err error) { done(msg.Metadata.(*slot).index, err) })
	return c, err
}

func newProducer(j job.Job, conf *sarama.Config, done func(*sarama.ProducerMessage, error)) (produce func(*sarama.ProducerMessage), _ error) {
	if j.Callers > 0 {
		producer, err := sarama.NewSyncProducer(j.Brokers, conf)
		return func(msg *sarama.ProducerMessage) {
			_, _, err := producer.SendMessage(msg)
			done(msg, err)
		}, err
	}
	producer, err := sarama.NewAsyncProducer(j.Brokers, conf)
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

func (c *client) Send(index int, partition int32) {
	s := &c.slots[index]
	s.message = sarama.ProducerMessage{Topic: c.topic, Partition: partition, Value: s.value, Metadata: s}
	c.produce(&s.message)
}

func (c *client) Requests() (int64, time.Time) {
	return metrics.GetOrRegisterMeter("request-rate", c.registry).Count(), time.Now()
}

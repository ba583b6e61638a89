// Command librdkafka is the worker for confluent-kafka-go. It is a module of
// its own, so that nothing else needs cgo or that library's many dependencies.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/worker"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

func main() { worker.Main(connect) }

type client struct {
	producer *kafka.Producer
	topic    string
	records  []load.Record
	manual   bool // the load picks the partitions
	done     worker.Done

	mu         sync.Mutex
	requests   int64
	requestsAt time.Time
}

func connect(j job.Job, records []load.Record, done worker.Done) (worker.Client, error) {
	conf := kafka.ConfigMap{
		"bootstrap.servers":         strings.Join(j.Brokers, ","),
		"acks":                      "all",
		"batch.size":                job.BatchBytes,
		"compression.type":          cmp.Or(string(j.Codec), "none"),
		"enable.idempotence":        j.Idempotent,
		"socket.nagle.disable":      true,
		"statistics.interval.ms":    250, // its only count of requests
		"go.delivery.report.fields": "none",
		"go.events.channel.size":    len(records),
		"go.produce.channel.size":   1,
	}
	if j.Transactional {
		conf["transactional.id"], conf["enable.idempotence"] = rand.Text(), true
	}
	producer, err := kafka.NewProducer(&conf)
	if err != nil {
		return nil, err
	}
	c := &client{producer: producer, topic: j.Topic, records: records, manual: j.Content == job.Noise, done: done, requestsAt: time.Now()}
	go c.readEvents()
	if j.Transactional {
		err = producer.InitTransactions(context.Background())
	}
	return c, err
}

func (c *client) BeginGroup() error { return c.producer.BeginTransaction() }
func (c *client) EndGroup() error   { return c.producer.CommitTransaction(context.Background()) }

func (c *client) readEvents() {
	for event := range c.producer.Events() {
		switch event := event.(type) {
		case *kafka.Message:
			c.done(event.Opaque.(int), event.TopicPartition.Error)
		case *kafka.Stats:
			var stats struct{ Tx int64 }
			if json.Unmarshal([]byte(event.String()), &stats) == nil {
				c.mu.Lock()
				c.requests, c.requestsAt = stats.Tx, time.Now()
				c.mu.Unlock()
			}
		}
	}
}

func (c *client) Send(slot int, partition int32) {
	if !c.manual {
		partition = kafka.PartitionAny
	}
	message := kafka.Message{
		TopicPartition: kafka.TopicPartition{Topic: &c.topic, Partition: partition},
		Key:            c.records[slot].Key,
		Value:          c.records[slot].Value,
		Opaque:         slot,
	}
	if err := c.producer.Produce(&message, nil); err != nil {
		c.done(slot, err)
	}
}

func (c *client) Requests() (int64, time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.requests, c.requestsAt
}

package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// Every client times out quickly, and has retries for far longer than any fault.
const (
	replicationTimeout = 1500 * time.Millisecond
	requestTimeout     = 2500 * time.Millisecond
	retryBackoff       = 100 * time.Millisecond
	retries            = 3000
)

// client is a producer under test, with acks=all and round-robin partitioning.
type client interface {
	// send enters a record in the books and hands it over; ctx lasts the whole run.
	send(ctx context.Context, topic string, value []byte) error
	// drain waits for every result, without forcing any.
	drain(ctx context.Context) error
	// abort releases the client without waiting for the cluster.
	abort()
}

// access is how a client reaches the cluster.
type access struct {
	brokers []string
	link    *faultnet.Link
	principal
}

var clients = map[string]func(a access, books *books) (client, error){
	"saramapipe": newPipeClient,
	"sarama":     newSaramaClient,
	"franz-go":   newFranzClient,
}

func saramaConfig(a access) *sarama.Config {
	cfg := sarama.NewConfig()
	cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, a.link
	cfg.Net.SASL.Enable, cfg.Net.SASL.User, cfg.Net.SASL.Password = true, a.user, kafkatest.Password
	cfg.Net.ReadTimeout = requestTimeout
	cfg.Producer.RequiredAcks = sarama.WaitForAll
	cfg.Producer.Timeout = replicationTimeout
	cfg.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	cfg.Producer.Retry.Max, cfg.Producer.Retry.Backoff = retries, retryBackoff
	cfg.Producer.Return.Successes = true
	return cfg
}

// deepWindow is well past the five batches that a broker recognises, and leaves two cores some room.
const deepWindow = 12

// pipeClient leaves Producer.Idempotent off, since saramapipe promises order
// and no duplicates without it.
type pipeClient struct {
	producer *saramapipe.Producer
	books    *books
}

func newPipeClient(a access, books *books) (client, error) {
	var pipe saramapipe.Config
	if a.reads { // The price of a request would keep the window at about five, where reading matters least.
		pipe.Prefer, pipe.MaxInFlight = saramapipe.LowLatency, deepWindow
	}
	producer, err := pipe.NewProducer(a.brokers, saramaConfig(a))
	return pipeClient{producer, books}, err
}

func (c pipeClient) send(ctx context.Context, topic string, value []byte) error {
	msg := &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(value)}
	c.books.ledger.Track(msg)
	err := c.producer.Produce(ctx, msg, c.enterResult)
	if err != nil {
		c.books.ledger.Failed(msg, audit.NotWritten)
	}
	return err
}

func (c pipeClient) enterResult(msg *sarama.ProducerMessage, err error) {
	if err == nil {
		c.books.ledger.Succeeded(msg)
		return
	}
	outcome := audit.NotWritten
	if errors.Is(err, saramapipe.ErrOutcomeUnknown) {
		outcome = audit.Unknown
	}
	c.books.ledger.Failed(msg, outcome)
	c.books.noteFailure(err)
}

func (c pipeClient) drain(ctx context.Context) error {
	if err := c.producer.Flush(ctx); err != nil {
		return err
	}
	return c.producer.Shutdown(ctx)
}

func (c pipeClient) abort() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = c.producer.Shutdown(ctx)
}

// saramaClient is idempotent, which is sarama's safest setting.
type saramaClient struct {
	producer sarama.AsyncProducer
	books    *books
	pending  sync.WaitGroup // records without a result
}

func newSaramaClient(a access, books *books) (client, error) {
	cfg := saramaConfig(a)
	cfg.Producer.Idempotent, cfg.Net.MaxOpenRequests = true, 1
	cfg.Metadata.Retry.Max = retries // or it fails records while a partition has no leader
	producer, err := sarama.NewAsyncProducer(a.brokers, cfg)
	if err != nil {
		return nil, err
	}
	c := &saramaClient{producer: producer, books: books}
	go c.enterSuccesses()
	go c.enterFailures()
	return c, nil
}

func (c *saramaClient) enterSuccesses() {
	for msg := range c.producer.Successes() {
		c.books.ledger.Succeeded(msg)
		c.pending.Done()
	}
}

func (c *saramaClient) enterFailures() {
	for failure := range c.producer.Errors() {
		c.books.ledger.Failed(failure.Msg, audit.Unknown)
		c.books.noteFailure(failure.Err)
		c.pending.Done()
	}
}

func (c *saramaClient) send(ctx context.Context, topic string, value []byte) error {
	msg := &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(value)}
	c.books.ledger.Track(msg)
	c.pending.Add(1)
	select {
	case c.producer.Input() <- msg:
		return nil
	case <-ctx.Done():
		c.books.ledger.Failed(msg, audit.NotWritten)
		c.pending.Done()
		return ctx.Err()
	}
}

// drain does not close the producer, which can fail records that it still holds.
func (c *saramaClient) drain(ctx context.Context) error {
	answered := make(chan struct{})
	go func() {
		c.pending.Wait()
		close(answered)
	}()
	select {
	case <-answered:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *saramaClient) abort() { c.producer.AsyncClose() }

// franzClient is idempotent and retries without limit, by default.
type franzClient struct {
	producer *kgo.Client
	books    *books
}

func newFranzClient(a access, books *books) (client, error) {
	producer, err := kgo.NewClient(
		kgo.SeedBrokers(a.brokers...),
		kgo.Dialer(a.link.DialContext),
		kgo.SASL(plain.Auth{User: a.user, Pass: kafkatest.Password}.AsMechanism()),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProduceRequestTimeout(replicationTimeout),
		kgo.RequestTimeoutOverhead(requestTimeout-replicationTimeout),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryBackoff }),
		kgo.MetadataMinAge(retryBackoff),
	)
	return franzClient{producer, books}, err
}

func (c franzClient) send(ctx context.Context, topic string, value []byte) error {
	id, header := c.books.ledger.Submit(0, audit.Record{Topic: topic, Value: value})
	record := &kgo.Record{Topic: topic, Value: value, Headers: []kgo.RecordHeader{kgo.RecordHeader(header)}}
	c.producer.Produce(ctx, record, func(record *kgo.Record, err error) {
		if err != nil {
			c.books.ledger.Resolve(id, audit.Result{Outcome: audit.Unknown, Partition: record.Partition})
			c.books.noteFailure(err)
			return
		}
		c.books.ledger.Resolve(id, audit.Result{Outcome: audit.Written, Partition: record.Partition, Offset: record.Offset})
	})
	return nil
}

func (c franzClient) drain(ctx context.Context) error { return c.producer.Flush(ctx) }

func (c franzClient) abort() { c.producer.Close() }

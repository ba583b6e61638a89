package integration_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const (
	copyPartitions = 3
	copyBatch      = 40
)

// It is not parallel, because it takes down the shared cluster's nodes.
func TestCopyingIsExactlyOnceWhileBrokersAndConnectionsFail(t *testing.T) {
	needsOwnKafka(t)
	harness.Needs(t, harness.SeveralNodes, harness.Restarts)
	ctx, cancel := context.WithTimeout(t.Context(), 4*harness.TestTimeout)
	defer cancel()
	link := faultnet.New(roundTrip)
	defer link.Close()

	var copiers []*copier
	var running sync.WaitGroup
	defer running.Wait()
	copying, stopCopying := context.WithCancel(ctx)
	defer stopCopying()
	for _, version := range txnVersions {
		c := newCopier(ctx, t, link, version)
		copiers = append(copiers, c)
		running.Go(func() { c.run(copying) })
	}

	// Each fault strikes while input is being copied.
	during := func(fault func() error) {
		for _, c := range copiers {
			c.feed(ctx, 10*copyBatch)
		}
		commits := copiers[0].commits.Load()
		require.NoError(t, link.Wait(ctx, func() bool { return copiers[0].commits.Load() > commits }))
		require.NoError(t, fault())
	}
	for i, node := range shared.Nodes()[:2] {
		for range 3 {
			during(func() error { link.Cut(); return nil })
		}
		during([]func() error{node.Kill, func() error { return node.Stop(ctx) }}[i])
		require.NoError(t, node.Start(ctx))
		require.NoError(t, shared.WaitInSync(ctx))
	}

	for _, c := range copiers {
		c.feed(ctx, copyBatch)
		require.NoError(t, link.Wait(ctx, c.hasCopiedAll))
	}
	stopCopying()
	running.Wait()
	for _, c := range copiers {
		t.Logf("Version %v: %d commits, %d failed transactions", c.conf.Version, c.commits.Load(), c.failures.Load())
		c.checkOutput(ctx)
	}
}

// copier is a consume-transform-produce loop as sarama's users write it.
type copier struct {
	t             *testing.T
	conf          *sarama.Config
	input, output string
	feeder        *kgo.Client
	fed           int // to each partition

	mu       sync.Mutex // one transaction at a time; guards producer
	producer sarama.AsyncProducer

	commits, failures atomic.Int64
	copied            [copyPartitions]atomic.Int64
}

func newCopier(ctx context.Context, t *testing.T, link *faultnet.Link, version sarama.KafkaVersion) *copier {
	t.Helper()
	c := &copier{t: t, conf: sarama.NewConfig()}
	useLink(c.conf, link)
	patient(c.conf, new(saramapipe.Config))
	var err error
	for _, topic := range []*string{&c.input, &c.output} {
		*topic, err = shared.CreateTopic(ctx, kafkatest.Topic{Partitions: copyPartitions})
		require.NoError(t, err)
	}
	c.feeder, err = kgo.NewClient(kgo.SeedBrokers(shared.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	t.Cleanup(c.feeder.Close)

	c.conf.Version = version
	c.conf.Producer.Transaction.ID = c.output
	c.conf.Producer.Return.Successes, c.conf.Producer.Return.Errors = false, false
	c.conf.Producer.Retry.Max = 2 // So few that outages abort transactions.
	c.conf.Producer.Flush.MaxMessages = copyBatch / 8
	c.conf.Consumer.IsolationLevel = sarama.ReadCommitted
	c.conf.Consumer.Offsets.Initial = sarama.OffsetOldest
	c.conf.Consumer.Offsets.AutoCommit.Enable = false
	c.conf.Consumer.Retry.Backoff = 10 * roundTrip
	c.conf.Consumer.Group.Rebalance.Retry.Backoff = 10 * roundTrip
	c.conf.Consumer.Group.Rebalance.Timeout = expiry
	return c
}

func (c *copier) feed(ctx context.Context, count int) {
	var records []*kgo.Record
	for ; count > 0; count-- {
		for partition := range int32(copyPartitions) {
			records = append(records, &kgo.Record{Topic: c.input, Partition: partition})
		}
		c.fed++
	}
	require.NoError(c.t, c.feeder.ProduceSync(ctx, records...).FirstErr())
}

func (c *copier) hasCopiedAll() bool {
	for i := range c.copied {
		if c.copied[i].Load() < int64(c.fed) {
			return false
		}
	}
	return true
}

// run starts a new session, from the committed offsets, after every failure.
func (c *copier) run(ctx context.Context) {
	group, err := sarama.NewConsumerGroup(shared.Addrs(), c.input, c.conf)
	if !assert.NoError(c.t, err) {
		return
	}
	for ctx.Err() == nil {
		if c.recover() == nil {
			err = group.Consume(ctx, []string{c.input}, c)
		}
		if err != nil {
			c.t.Logf("consuming: %v", err)
		}
	}
	_ = group.Close() // It reports the errors of the faults.
	if c.producer != nil {
		assert.NoError(c.t, c.producer.Close())
	}
}

// recover settles whatever transaction the last session left.
func (c *copier) recover() (err error) {
	if c.producer != nil {
		switch status := c.producer.TxnStatus(); {
		case status&sarama.ProducerTxnFlagReady != 0:
			return nil
		case status&sarama.ProducerTxnFlagCommittingTransaction != 0:
			return c.producer.CommitTxn()
		case status&sarama.ProducerTxnFlagFatalError == 0:
			return c.producer.AbortTxn()
		}
		c.t.Errorf("a lone producer met a fatal error: %v", c.producer.AbortTxn())
		_ = c.producer.Close()
	}
	c.producer, err = saramapipe.Config{Enable: true}.NewAsyncProducer(shared.Addrs(), c.conf)
	return err
}

func (*copier) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*copier) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (c *copier) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	c.copied[claim.Partition()].Store(claim.InitialOffset())
	for {
		var batch []*sarama.ConsumerMessage
		for open := true; open && len(batch) < copyBatch; {
			select {
			case msg := <-claim.Messages():
				if msg == nil {
					return nil
				}
				batch = append(batch, msg)
			case <-time.After(5 * roundTrip):
				open = len(batch) == 0
			case <-session.Context().Done():
				return nil
			}
		}
		if err := c.copy(session, batch); err != nil {
			c.failures.Add(1)
			return err
		}
	}
}

func (c *copier) copy(session sarama.ConsumerGroupSession, batch []*sarama.ConsumerMessage) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.producer.BeginTxn(); err != nil {
		return err
	}
	for _, msg := range batch {
		c.producer.Input() <- &sarama.ProducerMessage{
			Topic: c.output, Partition: msg.Partition, Value: sarama.StringEncoder(strconv.FormatInt(msg.Offset, 10)),
		}
	}
	last := batch[len(batch)-1]
	member := sarama.NewConsumerGroupMetadataFromSession(session, c.input, nil)
	if err := c.producer.AddMessageToTxnWithGroupMetadata(last, member, nil); err != nil {
		return err
	}
	if err := c.producer.CommitTxn(); err != nil {
		return err
	}
	c.copied[last.Partition].Store(last.Offset + 1)
	c.commits.Add(1)
	return nil
}

func (c *copier) checkOutput(ctx context.Context) {
	var seen [copyPartitions]int
	for stored, err := range audit.Read(ctx, shared.Addrs(), c.output, kgo.FetchIsolationLevel(kgo.ReadCommitted())) {
		require.NoError(c.t, err)
		require.Equal(c.t, fmt.Sprint(seen[stored.Partition]), string(stored.Value), "partition %d, offset %d", stored.Partition, stored.Offset)
		seen[stored.Partition]++
	}
	assert.Equal(c.t, [copyPartitions]int{c.fed, c.fed, c.fed}, seen)
}

package integration_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/faultnet"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

const (
	// patience bounds a test. No passing test waits it out.
	patience = 90 * time.Second
	// expiry is for timeouts that a fault is meant to run into. It is still far
	// more than a healthy request takes on a busy machine.
	expiry = 3 * time.Second
	// never is for timers that must not come to a test's rescue.
	never = time.Hour

	roundTrip = 10 * time.Millisecond
	// window is the depth of the pipeline wherever the depth is not the point.
	window = 5
)

// fixture is one test's topic, network and ledger. A test adjusts the configs
// and then starts a producer; the audit runs when the test ends.
type fixture struct {
	*wiretap
	t       *testing.T
	ctx     context.Context
	cluster *kafkatest.Cluster
	topic   string

	conf     *sarama.Config
	pipe     saramapipe.Config
	producer *saramapipe.Producer

	ledger      *audit.Ledger
	allow       audit.Options
	readOptions []kgo.Opt
	serial      atomic.Int64

	// finish shuts the producer down and audits. It runs by itself, unless a test needs it sooner.
	finish func()
}

func newFixture(t *testing.T, partitions int32) *fixture {
	t.Helper()
	return newFixtureOn(t, shared, kafkatest.Topic{Partitions: partitions})
}

// newLightFixture spares Kafka the replication, for tests in which a healthy request
// has to beat expiry, or that make many requests or partitions.
func newLightFixture(t *testing.T, partitions int32) *fixture {
	t.Helper()
	return newFixtureOn(t, shared, kafkatest.Topic{
		Partitions: partitions, Replication: 1, Configs: map[string]string{"min.insync.replicas": "1"},
	})
}

func newFixtureOn(t *testing.T, cluster *kafkatest.Cluster, topic kafkatest.Topic) *fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	f := &fixture{
		wiretap: newWiretap(ctx, t),
		t:       t, ctx: ctx, cluster: cluster,
		pipe:   saramapipe.Config{Enable: true, RequestTimeout: never},
		ledger: audit.NewLedger(),
	}
	f.conf = patientConfig(f.link)
	f.topic = f.createTopic(topic)
	f.finish = sync.OnceFunc(f.shutDownAndAudit)
	t.Cleanup(f.finish)
	return f
}

// patientConfig is idempotent, outlasts any outage, and leaves partitions to the test.
func patientConfig(link *faultnet.Link) *sarama.Config {
	conf := sarama.NewConfig()
	conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, link
	conf.Net.MaxOpenRequests = 1
	conf.Metadata.RefreshFrequency = 0
	conf.Metadata.AllowAutoTopicCreation = false
	conf.Producer.Idempotent = true
	conf.Producer.RequiredAcks = sarama.WaitForAll
	conf.Producer.Timeout = patience
	conf.Producer.Retry.Max = 10_000
	conf.Producer.Retry.Backoff = 10 * time.Millisecond
	conf.Producer.Partitioner = sarama.NewManualPartitioner
	conf.Producer.Return.Successes = true
	return conf
}

func (f *fixture) shutDownAndAudit() {
	defer f.link.Close()
	if f.t.Skipped() { // on finding that the cluster lacks something
		if f.producer != nil {
			_ = f.producer.Shutdown(ended())
		}
		return
	}
	if f.producer != nil {
		ctx := f.ctx
		if f.t.Failed() {
			ctx = ended()
		}
		assert.NoError(f.t, f.producer.Shutdown(ctx), "the final Shutdown")
	}
	if f.t.Failed() {
		f.logAttempts()
		return
	}
	f.checkFaultsFired()
	f.awaitWire("every connection to close", func() bool { return f.link.Stats().Open == 0 })
	f.audit()
}

// audit checks the log against the results so far.
func (f *fixture) audit() {
	f.t.Helper()
	var report audit.Report
	f.poll("the log to catch up", func() bool {
		var err error
		report, err = f.ledger.Verify(f.ctx, f.cluster.Addrs(), f.allow, f.readOptions...)
		require.NoError(f.t, err, "after %v", report)
		// Short of acks=all, a success can precede the moment when readers see it.
		return report.Lost == 0 || f.conf.Producer.RequiredAcks == sarama.WaitForAll
	})
	assert.NoError(f.t, report.Err())
	if !f.allow.AllowForeign && !f.allow.IgnoreOffsets {
		assert.Zero(f.t, report.UnknownOffsets, "a lone writer's offsets are exact")
	}
}

// closeBooks audits and starts a new ledger, before the test destroys the log.
func (f *fixture) closeBooks() {
	f.t.Helper()
	f.audit()
	f.ledger = audit.NewLedger()
}

// start makes the core producer.
func (f *fixture) start() {
	f.t.Helper()
	var err error
	f.producer, err = f.pipe.NewProducer(f.cluster.Addrs(), f.conf)
	require.NoError(f.t, err)
}

// startWarm starts a producer that has had a success on each of the first partitions.
func (f *fixture) startWarm(partitions int32) {
	f.t.Helper()
	f.start()
	f.succeed(f.spread(partitions, int(partitions))...)
	f.forgetAttempts()
}

// oneRecordPerRequest lets a test count batches and requests by counting records.
func (f *fixture) oneRecordPerRequest(depth int) {
	f.pipe.MaxInFlight, f.pipe.Connections = depth, 1
	f.conf.Producer.Flush.MaxMessages = 1
}

// startWithWindow starts a producer whose next depth records for partition 0
// leave at once, each in a request of its own.
func (f *fixture) startWithWindow(depth int) {
	f.t.Helper()
	f.oneRecordPerRequest(depth)
	f.start()
	f.openWindow()
}

// openWindow raises the window of partition 0 to the ceiling. A backlog of one
// batch widens it by one. After a longer backlog, a slow broker would narrow it again.
func (f *fixture) openWindow() {
	f.t.Helper()
	f.openWindowWith(f.send)
}

func (f *fixture) openWindowWith(send func(partition int32, count int) []*delivery) {
	f.t.Helper()
	leader := f.leader(0)
	f.poll("the window to open", func() bool {
		f.succeed(send(0, min(f.connectionTo(leader).Window+1, f.pipe.MaxInFlight))...)
		return f.connectionTo(leader).Window == f.pipe.MaxInFlight
	})
	f.forgetAttempts()
}

// connection describes the producer's first connection to a partition's leader.
func (f *fixture) connection(partition int32) saramapipe.ConnectionStats { //nolint:unparam // names the partition at the call
	f.t.Helper()
	return f.connectionTo(f.leader(partition))
}

func (f *fixture) connectionTo(broker kafkatest.Broker) saramapipe.ConnectionStats {
	for _, connection := range f.producer.Stats().Connections {
		if connection.Broker == broker.ID {
			return connection
		}
	}
	return saramapipe.ConnectionStats{}
}

// poll is for states that announce no change. It runs done on the test's goroutine.
func (f *fixture) poll(what string, done func() bool) {
	f.t.Helper()
	for !done() {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-f.ctx.Done():
			f.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// delivery is a message and, once done is closed, its result.
type delivery struct {
	msg  *sarama.ProducerMessage
	done chan struct{}
	err  error
}

// message returns a small message with a value of its own.
func (f *fixture) message(partition int32) *sarama.ProducerMessage {
	value := fmt.Sprintf("%d/%d", partition, f.serial.Add(1))
	return &sarama.ProducerMessage{Topic: f.topic, Partition: partition, Value: sarama.StringEncoder(value)}
}

// produce tracks a message and gives it to the core producer.
func (f *fixture) produce(msg *sarama.ProducerMessage) *delivery {
	f.t.Helper()
	f.ledger.Track(msg)
	d := &delivery{msg: msg, done: make(chan struct{})}
	var first sync.Once // The audit reports a second result.
	require.NoError(f.t, f.producer.Produce(f.ctx, msg, func(msg *sarama.ProducerMessage, err error) {
		f.enter(msg, err)
		first.Do(func() {
			d.err = err
			close(d.done)
		})
	}))
	return d
}

func (f *fixture) send(partition int32, count int) []*delivery {
	f.t.Helper()
	deliveries := make([]*delivery, count)
	for i := range deliveries {
		deliveries[i] = f.produce(f.message(partition))
	}
	return deliveries
}

// spread sends count messages to the first partitions in turn.
func (f *fixture) spread(partitions int32, count int) []*delivery {
	f.t.Helper()
	deliveries := make([]*delivery, count)
	for i := range deliveries {
		deliveries[i] = f.produce(f.message(int32(i) % partitions))
	}
	return deliveries
}

// enter records a result, taking the core producer at its word about failures.
func (f *fixture) enter(msg *sarama.ProducerMessage, err error) {
	switch {
	case err == nil:
		f.ledger.Succeeded(msg)
	case errors.Is(err, saramapipe.ErrOutcomeUnknown):
		f.ledger.Failed(msg, audit.Unknown)
	default:
		f.ledger.Failed(msg, audit.NotWritten)
	}
}

func (f *fixture) result(d *delivery) error {
	f.t.Helper()
	receive(f, d.done, "a result")
	return d.err
}

func (f *fixture) succeed(deliveries ...*delivery) {
	f.t.Helper()
	for i, d := range deliveries {
		require.NoError(f.t, f.result(d), "message %d of %d", i+1, len(deliveries))
	}
}

// failUnwritten and failInDoubt expect failures with the given cause, or with any if it is nil.
func (f *fixture) failUnwritten(cause error, deliveries ...*delivery) {
	f.t.Helper()
	for _, d := range deliveries {
		require.NotErrorIs(f.t, f.failure(cause, d), saramapipe.ErrOutcomeUnknown)
	}
}

func (f *fixture) failInDoubt(cause error, deliveries ...*delivery) {
	f.t.Helper()
	for _, d := range deliveries {
		require.ErrorIs(f.t, f.failure(cause, d), saramapipe.ErrOutcomeUnknown)
	}
}

func (f *fixture) failure(cause error, d *delivery) error {
	f.t.Helper()
	err := f.result(d)
	require.Error(f.t, err)
	if cause != nil {
		require.ErrorIs(f.t, err, cause)
	}
	return err
}

func receive[T any](f *fixture, from <-chan T, what string) (value T) {
	f.t.Helper()
	select {
	case value = <-from:
	case <-f.ctx.Done():
		f.t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// inBackground runs a call that may block, so that the test can go on and can give up.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

package integration_test

import (
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const (
	// expiry is for timeouts that a fault is meant to run into. It is still far
	// more than a healthy request takes on a busy machine.
	expiry = 3 * time.Second
	// never is for timers that must not come to a test's rescue.
	never = time.Hour

	roundTrip = 10 * time.Millisecond
	// window is the depth of the pipeline wherever the depth is not the point.
	window = 5
)

// fixture adds a faulty network of the test's own to the shared fixture.
type fixture struct {
	*harness.Fixture
	*wiretap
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
	if cluster.Kind() == kafkatest.Nisshi {
		cluster = startNisshi(t)
	}
	f := &fixture{Fixture: harness.New(t, cluster, topic)}
	f.wiretap = newWiretap(f.Ctx, t)
	f.AfterShutdown = f.checkWire
	t.Cleanup(f.Finish) // before the link closes
	useLink(f.Conf, f.link)
	return f
}

// useLink sends all traffic through the link, and leaves topics and partitions to the test.
func useLink(conf *sarama.Config, link *faultnet.Link) {
	conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, link
	conf.Metadata.AllowAutoTopicCreation = false
	conf.Producer.Partitioner = sarama.NewManualPartitioner
}

func (f *fixture) checkWire() {
	if f.T.Failed() {
		f.logAttempts()
		return
	}
	f.checkFaultsFired()
	if f.Producer != nil && f.Pipe.RequestTimeout == 0 && f.Conf.Net.WriteTimeout != expiry {
		for _, connection := range f.Producer.Stats().Connections {
			assert.Zero(f.T, connection.Timeouts, "a default timeout ended a stall that the test did not plan")
		}
	}
	f.awaitWire("every connection to close", func() bool { return f.link.Stats().Open == 0 })
}

// start makes the core producer, and waits for the producer ID that it is due.
func (f *fixture) start() {
	f.T.Helper()
	f.Start(f.Cluster.Addrs()...)
	f.awaitProducerID(f.Producer)
}

// awaitProducerID keeps a slow InitProducerId out of a test. A producer that is
// not idempotent waits only a second for it, and then sends without sequences.
func (f *fixture) awaitProducerID(producer saramapipe.Pipelined) {
	f.T.Helper()
	numbered := f.Conf.Producer.RequiredAcks != sarama.NoResponse && f.Pipe.Ordering != saramapipe.Relaxed && !f.Pipe.DisableSequencing
	if numbered && !f.Conf.Producer.Idempotent {
		f.Poll("a producer ID", func() bool { return producer.Stats().Numbered })
	}
}

// startWarm starts a producer that has had a success on each of the first partitions.
func (f *fixture) startWarm(partitions int32) {
	f.T.Helper()
	f.start()
	f.succeed(f.spread(partitions, int(partitions))...)
	f.forgetAttempts()
}

// oneRecordPerRequest lets a test count batches and requests by counting records.
func (f *fixture) oneRecordPerRequest(depth int) {
	f.Pipe.MaxInFlight, f.Pipe.Connections = depth, 1
	f.Conf.Producer.Flush.MaxMessages = 1
}

// startWithWindow starts a producer whose next depth records for partition 0
// leave at once, each in a request of its own.
func (f *fixture) startWithWindow(depth int) {
	f.T.Helper()
	f.oneRecordPerRequest(depth)
	f.start()
	f.openWindow()
}

// openWindow raises the window of partition 0 to the ceiling. A backlog of one
// batch raises it by one. After a longer backlog, a slow broker would lower it again.
func (f *fixture) openWindow() {
	f.T.Helper()
	f.openWindowWith(f.send)
}

func (f *fixture) openWindowWith(send func(partition int32, count int) []*delivery) {
	f.T.Helper()
	leader := f.leader(0)
	f.Poll("the window to open", func() bool {
		f.succeed(send(0, min(f.connectionTo(leader).Window+1, f.Pipe.MaxInFlight))...)
		deep := f.Pipe.MaxInFlight <= window || f.Pipe.Ordering == saramapipe.Relaxed || f.readBack() == saramapipe.ReadBackAvailable
		return deep && f.connectionTo(leader).Window == f.Pipe.MaxInFlight
	})
	f.forgetAttempts()
}

// readBack is whether the producer reads the fixture's topic.
func (f *fixture) readBack() saramapipe.ReadBack {
	for _, topic := range f.Producer.Stats().Topics {
		if topic.Topic == f.Topic {
			return topic.ReadBack
		}
	}
	return saramapipe.ReadBackUntried
}

// connection describes the producer's first connection to a partition's leader.
func (f *fixture) connection(partition int32) saramapipe.ConnectionStats { //nolint:unparam // names the partition at the call
	f.T.Helper()
	return f.connectionTo(f.leader(partition))
}

func (f *fixture) connectionTo(broker kafkatest.Broker) saramapipe.ConnectionStats {
	for _, connection := range f.Producer.Stats().Connections {
		if connection.Broker == broker.ID {
			return connection
		}
	}
	return saramapipe.ConnectionStats{}
}

// delivery is a message and, once done is closed, its result.
type delivery struct {
	msg  *sarama.ProducerMessage
	done chan struct{}
	err  error
}

// produce tracks a message and gives it to the core producer.
func (f *fixture) produce(msg *sarama.ProducerMessage) *delivery {
	f.T.Helper()
	d := &delivery{msg: msg, done: make(chan struct{})}
	var first sync.Once // The audit reports a second result.
	f.Produce(msg, func(err error) {
		first.Do(func() {
			d.err = err
			close(d.done)
		})
	})
	return d
}

func (f *fixture) send(partition int32, count int) []*delivery {
	f.T.Helper()
	deliveries := make([]*delivery, count)
	for i := range deliveries {
		deliveries[i] = f.produce(f.Message(partition))
	}
	return deliveries
}

// spread sends count messages to the first partitions in turn.
func (f *fixture) spread(partitions int32, count int) []*delivery {
	f.T.Helper()
	deliveries := make([]*delivery, count)
	for i := range deliveries {
		deliveries[i] = f.produce(f.Message(int32(i) % partitions))
	}
	return deliveries
}

func (f *fixture) result(d *delivery) error {
	f.T.Helper()
	receive(f, d.done, "a result")
	return d.err
}

func (f *fixture) succeed(deliveries ...*delivery) {
	f.T.Helper()
	for i, d := range deliveries {
		require.NoError(f.T, f.result(d), "message %d of %d", i+1, len(deliveries))
	}
}

// failUnwritten and failMaybeWritten expect failures with the given cause, or with any if it is nil.
func (f *fixture) failUnwritten(cause error, deliveries ...*delivery) {
	f.T.Helper()
	for _, d := range deliveries {
		require.NotErrorIs(f.T, f.failure(cause, d), saramapipe.ErrOutcomeUnknown)
	}
}

func (f *fixture) failMaybeWritten(cause error, deliveries ...*delivery) {
	f.T.Helper()
	for _, d := range deliveries {
		require.ErrorIs(f.T, f.failure(cause, d), saramapipe.ErrOutcomeUnknown)
	}
}

// succeedOrFailMaybeWritten is for records that were sent, and may have run out of retries.
func (f *fixture) succeedOrFailMaybeWritten(deliveries ...*delivery) {
	f.T.Helper()
	for _, d := range deliveries {
		if f.result(d) != nil {
			f.failMaybeWritten(nil, d)
		}
	}
}

func (f *fixture) failure(cause error, d *delivery) error {
	f.T.Helper()
	err := f.result(d)
	require.Error(f.T, err)
	if cause != nil {
		require.ErrorIs(f.T, err, cause)
	}
	return err
}

func receive[T any](f *fixture, from <-chan T, what string) (value T) {
	f.T.Helper()
	select {
	case value = <-from:
	case <-f.Ctx.Done():
		f.T.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// inBackground runs a call that may block, so that the test can go on and can give up.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

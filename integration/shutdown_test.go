package integration_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
	"github.com/saramapipe/saramapipe/mocks"
)

func TestShutdownEndsWithItsContextOnAFrozenCluster(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		const partitions = 50
		f := newLightFixture(t, partitions).with(s)
		f.startWithWindow(window)

		sent := f.loseWindow(window)
		f.link.Silence()
		queued := f.spread(partitions, 1000)
		f.abort()

		f.awaitWire("every connection to close", func() bool { return f.link.Stats().Open == 0 })
		f.failMaybeWritten(sarama.ErrShuttingDown, sent...)
		f.failUnwritten(sarama.ErrShuttingDown, queued...)
		assert.ErrorIs(t, f.Producer.Produce(f.Ctx, f.Message(0), nil), sarama.ErrShuttingDown)
	})
}

func TestShutdownEndsWithItsContextWhereverTheProducerIsBlocked(t *testing.T) {
	t.Parallel()
	// reconnecting returns records that wait for a new connection.
	reconnecting := func(f *fixture, state saramapipe.ConnectionState) []*delivery {
		f.loseConnection()
		deliveries := f.send(0, 3)
		f.awaitState(state)
		return deliveries
	}
	unsent := func(f *fixture, deliveries []*delivery) {
		f.abort()
		f.failUnwritten(sarama.ErrShuttingDown, deliveries...)
	}

	parallelSetups(t, "dial", func(t *testing.T, s setup) {
		f := newLightFixture(t, 1).with(s)
		dialer := &hangingDialer{f: f}
		f.Conf.Net.Proxy.Dialer = dialer
		f.startWarm(1)
		dialer.hangs.Store(true)
		unsent(f, reconnecting(f, saramapipe.StateConnecting))
	})
	parallelSetups(t, "TLS", func(t *testing.T, s setup) {
		f := newFixtureWithTLS(t).with(s)
		f.startWarm(1)
		f.link.Silence()
		dials := f.link.Stats().Accepted
		deliveries := reconnecting(f, saramapipe.StateConnecting)
		f.awaitWire("the dial to end", func() bool { return f.link.Stats().Accepted > dials })
		unsent(f, deliveries)
	})
	parallelSetups(t, "handshake", func(t *testing.T, s setup) {
		f := newLightFixture(t, 1).with(s)
		f.startWarm(1)
		f.link.Silence()
		unsent(f, reconnecting(f, saramapipe.StateHandshaking))
	})
	parallelSetups(t, "reconnect backoff", func(t *testing.T, s setup) {
		f := newLightFixture(t, 1).with(s)
		f.Pipe.ReconnectBackoff = never
		f.startWarm(1)
		f.link.Refuse() // Otherwise a Metadata request would connect, which does not wait.
		unsent(f, reconnecting(f, saramapipe.StateDisconnected))
	})
	parallelSetups(t, "retry backoff", func(t *testing.T, s setup) {
		f := newLightFixture(t, 1).with(s)
		f.Conf.Producer.Retry.Backoff = never
		f.startWarm(1)
		refused := f.refuse(sarama.ErrNotEnoughReplicas)
		deliveries := f.send(0, 1)
		refused.await(1)
		f.Poll("the refusal to arrive", func() bool { return f.connection(0).InFlight == 0 })
		unsent(f, deliveries)
	})
	parallelSetups(t, "write", func(t *testing.T, s setup) {
		f := newLightFixture(t, 1).with(s)
		f.Conf.Net.WriteTimeout = never
		stuck, resume := f.startStuckInAWrite()
		defer resume() // The link sees the hang-up only once it reads again.
		f.abort()
		require.ErrorIs(t, f.result(stuck), sarama.ErrShuttingDown)
	})
}

// The time is virtual, so the timeouts are sarama's own and the measurement is exact.
func TestCloseTakesOneRetryBudgetOnAFrozenCluster(t *testing.T) {
	t.Parallel()
	metrics.NewMeter().Stop() // The first meter starts a goroutine for good, which must not be in a bubble.
	for _, size := range []struct{ partitions, records, maxMessages, bytes int }{
		{1, 1, 0, 0}, {50, 1000, 0, 0}, {1000, 1000, 0, 0},
		{1, 1000, 500, 0}, {10, 1000, 0, 50_000}, {50, 1000, 1, 0}, {200, 1000, 1, 0},
	} {
		parallel(t, fmt.Sprintf("%+v", size), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				broker, conf := mocks.NewBroker(), sarama.NewConfig()
				defer broker.Close()
				broker.SetPartitions("frozen", size.partitions)
				broker.Configure(conf)
				conf.Producer.Flush.MaxMessages = size.maxMessages
				conf.Producer.Partitioner, conf.Producer.Return.Successes = sarama.NewRoundRobinPartitioner, true
				conf.Producer.Flush.Frequency = time.Millisecond // The batches then do not depend on the scheduler.
				producer, err := saramapipe.Config{Enable: true}.NewAsyncProducer([]string{broker.Addr()}, conf)
				require.NoError(t, err)
				send := func(count int) {
					for range count {
						producer.Input() <- &sarama.ProducerMessage{Topic: "frozen", Value: make(sarama.ByteEncoder, size.bytes)}
					}
				}
				send(size.partitions)
				for range size.partitions {
					<-producer.Successes()
				}

				broker.Script(func(request kmsg.Request) mocks.Reply {
					return mocks.Reply{Drop: request.Key() != kmsg.ApiVersions.Int16()}
				})
				began := time.Now()
				send(size.records)
				var failures sarama.ProducerErrors
				require.ErrorAs(t, producer.Close(), &failures)
				took := time.Since(began)

				assert.Len(t, failures, size.records)
				// The budget is a timeout for each attempt, and one for the Metadata request before each retry.
				const longestPause = 1200 * time.Millisecond // MaxReconnectBackoff with its jitter
				assert.GreaterOrEqual(t, took, (1+defaultRetries)*conf.Net.ReadTimeout)
				assert.LessOrEqual(t, took, (1+2*defaultRetries)*(conf.Net.ReadTimeout+longestPause))
			})
		})
	}
}

func TestCloseFailsEveryRecordOnAFrozenCluster(t *testing.T) {
	t.Parallel()
	const partitions = 50
	f := newLightFixture(t, partitions)
	f.Pipe.RequestTimeout, f.Conf.Producer.Retry.Max = expiry, 1
	f.Conf.Metadata.Retry.Max = 0
	f.oneRecordPerRequest(window)
	producer := f.startAsync()
	f.pump(producer, f.tracked(partitions, partitions))

	f.link.Silence()
	msgs := f.tracked(partitions, 1000)
	var failures sarama.ProducerErrors
	require.ErrorAs(t, receive(f, inBackground(func() error {
		for _, msg := range msgs {
			producer.Input() <- msg
		}
		return producer.Close()
	}), "Close"), &failures)
	assert.Len(t, failures, len(msgs))
	for _, failure := range failures {
		f.Ledger.Failed(failure.Msg, audit.NotWritten)
	}
}

func TestSendersMayRaceTwoShutdowns(t *testing.T) {
	t.Parallel()
	for _, aborted := range []bool{false, true} {
		parallelSetups(t, fmt.Sprintf("aborted=%t", aborted), func(t *testing.T, s setup) {
			f := newFixture(t, 3).with(s)
			f.Pipe.MaxBufferedBytes = smallBuffer
			f.startWarm(3)
			topics := []string{f.Topic, f.CreateTopic(kafkatest.Topic{Partitions: 3})}
			lookups := f.holdMetadata() // The second topic's records wait for these, and fill the buffer.

			var senders sync.WaitGroup
			for sender := range audit.Sender(16) {
				senders.Go(func() { f.sendUntilShutdown(sender+1, topics[sender%2]) })
			}
			lookups.await(1)
			f.Poll("a full buffer", func() bool { return f.Producer.Stats().BufferedBytes >= smallBuffer })
			shutdown := func() error { return f.Producer.Shutdown(f.Ctx) }
			shutdowns := []<-chan error{inBackground(shutdown), inBackground(shutdown)}
			_ = receive(f, inBackground(func() error { senders.Wait(); return nil }), "the senders to be turned away")
			if aborted {
				f.abort()
			}
			lookups.lift()
			for _, result := range shutdowns {
				assert.NoError(t, receive(f, result, "Shutdown"))
			}
		})
	}
}

func (f *fixture) sendUntilShutdown(sender audit.Sender, topic string) {
	for i := int32(0); ; i++ {
		msg := f.Message(i % 3)
		msg.Topic = topic
		f.Ledger.TrackFrom(sender, msg)
		err := f.Producer.Produce(f.Ctx, msg, func(msg *sarama.ProducerMessage, err error) {
			if !errors.Is(err, sarama.ErrShuttingDown) {
				assert.NoError(f.T, err)
			}
			f.Resolve(msg, err)
		})
		if err != nil {
			assert.ErrorIs(f.T, err, sarama.ErrShuttingDown)
			f.Resolve(msg, err)
			return
		}
	}
}

func TestCloseMayBeRepeatedWithResultsUnread(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 3).with(s)
		producer := f.startAsync()
		msgs := f.tracked(3, 1000)
		for _, msg := range msgs {
			producer.Input() <- msg
		}

		for _, closed := range []<-chan error{inBackground(producer.Close), inBackground(producer.Close)} {
			require.NoError(t, receive(f, closed, "Close"))
		}
		require.NoError(t, producer.Close())
		for _, msg := range msgs {
			f.Ledger.Succeeded(msg)
		}
	})
}

// abort gives Shutdown too little time for records that cannot be delivered.
func (f *fixture) abort() {
	f.T.Helper()
	ctx, cancel := context.WithTimeout(f.Ctx, 50*time.Millisecond)
	defer cancel()
	shutdown := inBackground(func() error { return f.Producer.Shutdown(ctx) })
	require.ErrorIs(f.T, receive(f, shutdown, "Shutdown to end with its context"), context.DeadlineExceeded)
}

// hangingDialer dials through the link, or hangs until the test is over.
type hangingDialer struct {
	f     *fixture
	hangs atomic.Bool
}

func (d *hangingDialer) Dial(network, address string) (net.Conn, error) {
	if d.hangs.Load() {
		<-d.f.Ctx.Done()
		return nil, d.f.Ctx.Err()
	}
	return d.f.link.Dial(network, address)
}

func newFixtureWithTLS(t *testing.T) *fixture {
	t.Helper()
	server := httptest.NewTLSServer(nil) // for its loopback certificate
	server.Close()
	trusting := server.Client().Transport.(*http.Transport).TLSClientConfig
	f := newFixtureOn(t, privateFake(t, 1, kfake.TLS(server.TLS)), kafkatest.Topic{})
	f.Conf.Net.TLS.Enable, f.Conf.Net.TLS.Config = true, trusting
	f.ReadOptions = []kgo.Opt{kgo.DialTLSConfig(trusting)}
	return f
}

package interop_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/faultnet"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

const (
	// patience bounds a test. No passing test waits it out.
	patience     = 90 * time.Second
	pollInterval = 20 * time.Millisecond

	roundTrip = 20 * time.Millisecond
	window    = 5
)

// fixture is one test's topic, configs and ledger. When the test ends, another
// client reads the log back.
type fixture struct {
	site
	t      *testing.T
	ctx    context.Context
	topic  string
	conf   *sarama.Config
	pipe   saramapipe.Config
	ledger *audit.Ledger

	link     *faultnet.Link // nil unless the test asks for one
	producer *saramapipe.Producer
	sent     int
	failure  atomic.Pointer[error] // the first
}

func newFixture(t *testing.T, l listener) *fixture {
	t.Helper()
	return newFixtureAt(t, siteOf(t, l))
}

// newFixtureAt leaves the config as sarama has it, but for acks and trust in the broker.
func newFixtureAt(t *testing.T, s site) *fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	topic, err := s.cluster.CreateTopic(ctx, kafkatest.Topic{})
	require.NoError(t, err)
	f := &fixture{
		site: s, t: t, ctx: ctx, topic: topic,
		conf: sarama.NewConfig(), pipe: saramapipe.Config{Enable: true, Connections: 1}, ledger: audit.NewLedger(),
	}
	f.conf.Producer.RequiredAcks = sarama.WaitForAll
	f.conf.Producer.Return.Successes = true
	if s.listener.tls {
		f.conf.Net.TLS.Enable, f.conf.Net.TLS.Config = true, authority.clientConfig()
	}
	t.Cleanup(f.finish)
	return f
}

func (f *fixture) finish() {
	if f.link != nil {
		defer f.link.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if f.producer != nil {
		assert.NoError(f.t, f.producer.Shutdown(ctx))
	}
	if f.t.Failed() {
		return
	}
	report, err := f.ledger.Verify(ctx, f.cluster.Addrs(), audit.Options{}, f.readOptions...)
	require.NoError(f.t, err)
	assert.NoError(f.t, report.Err())
}

// useLink puts a network with a delay in between, which shows the frames unless TLS is on.
func (f *fixture) useLink() {
	f.link = faultnet.New(roundTrip)
	f.conf.Net.Proxy.Enable, f.conf.Net.Proxy.Dialer = true, f.link
}

func (f *fixture) oneRecordPerRequest() {
	f.pipe.MaxInFlight = window
	f.conf.Producer.Flush.MaxMessages = 1
}

func (f *fixture) beIdempotent() {
	f.conf.Producer.Idempotent, f.conf.Net.MaxOpenRequests = true, 1
}

func (f *fixture) start() {
	f.t.Helper()
	var err error
	f.producer, err = f.pipe.NewProducer([]string{f.addr}, f.conf)
	require.NoError(f.t, err)
}

func (f *fixture) message() *sarama.ProducerMessage {
	f.sent++
	return &sarama.ProducerMessage{Topic: f.topic, Value: sarama.StringEncoder(fmt.Sprint("record ", f.sent))}
}

// produce hands over a message, and calls done after its result.
func (f *fixture) produce(msg *sarama.ProducerMessage, done func()) {
	f.t.Helper()
	f.ledger.Track(msg)
	require.NoError(f.t, f.producer.Produce(f.ctx, msg, func(msg *sarama.ProducerMessage, err error) {
		defer done()
		if err == nil {
			f.ledger.Succeeded(msg)
			return
		}
		f.failure.CompareAndSwap(nil, &err)
		outcome := audit.NotWritten
		if errors.Is(err, saramapipe.ErrOutcomeUnknown) {
			outcome = audit.Unknown
		}
		f.ledger.Failed(msg, outcome)
	}))
}

// flush waits for all results, and returns the first failure since its last call.
func (f *fixture) flush() error {
	f.t.Helper()
	require.NoError(f.t, f.producer.Flush(f.ctx))
	if err := f.failure.Swap(nil); err != nil {
		assertDiscreet(f.t, *err)
		return *err
	}
	return nil
}

// send produces count messages and flushes.
func (f *fixture) send(count int) error {
	f.t.Helper()
	for range count {
		f.produce(f.message(), func() {})
	}
	return f.flush()
}

// works starts the producer, and has it deliver numbered batches.
func (f *fixture) works() {
	f.t.Helper()
	f.start()
	require.NoError(f.t, f.send(100))
	f.streamUntil("a producer ID", func() bool { return f.producer.Stats().Numbered })
}

// streamUntil keeps more messages waiting than the window holds, until done. All must succeed.
func (f *fixture) streamUntil(what string, done func() bool) {
	f.t.Helper()
	backlog := make(chan struct{}, 3*window)
	for finished := false; !finished && f.failure.Load() == nil; finished = done() {
		select {
		case backlog <- struct{}{}:
			f.produce(f.message(), func() { <-backlog })
		case <-time.After(pollInterval):
		}
		require.NoError(f.t, f.ctx.Err(), "waiting for %s", what)
	}
	require.NoError(f.t, f.flush())
}

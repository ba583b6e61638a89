package interop_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const (
	pollInterval = 20 * time.Millisecond

	roundTrip = 20 * time.Millisecond
	window    = 5
)

// fixture adds a way into the broker to the shared fixture.
type fixture struct {
	*harness.Fixture
	addr    string
	link    *faultnet.Link        // nil unless the test asks for one
	failure atomic.Pointer[error] // the first
}

func newFixture(t *testing.T, l listener) *fixture {
	t.Helper()
	return newFixtureAt(t, siteOf(t, l))
}

func newFixtureAt(t *testing.T, s site) *fixture {
	t.Helper()
	f := &fixture{Fixture: harness.New(t, s.cluster, kafkatest.Topic{}), addr: s.addr}
	f.Pipe.Connections, f.ReadOptions = 1, s.readOptions
	if s.listener.tls {
		f.Conf.Net.TLS.Enable, f.Conf.Net.TLS.Config = true, authority.clientConfig()
	}
	return f
}

// useLink puts a network with a delay in between, which shows the frames unless TLS is on.
func (f *fixture) useLink() {
	f.link = faultnet.New(roundTrip)
	f.T.Cleanup(f.link.Close)
	f.T.Cleanup(f.Finish) // before the link closes
	f.Conf.Net.Proxy.Enable, f.Conf.Net.Proxy.Dialer = true, f.link
}

func (f *fixture) oneRecordPerRequest() {
	f.Pipe.MaxInFlight = window
	f.Conf.Producer.Flush.MaxMessages = 1
}

func (f *fixture) start() {
	f.T.Helper()
	f.Start(f.addr)
}

// produce hands over a message, and calls done after its result.
func (f *fixture) produce(msg *sarama.ProducerMessage, done func()) {
	f.T.Helper()
	f.Produce(msg, func(err error) {
		if err != nil {
			f.failure.CompareAndSwap(nil, &err)
		}
		done()
	})
}

// flush waits for all results, and returns the first failure since its last call.
func (f *fixture) flush() error {
	f.T.Helper()
	require.NoError(f.T, f.Producer.Flush(f.Ctx))
	if err := f.failure.Swap(nil); err != nil {
		assertDiscreet(f.T, *err)
		return *err
	}
	return nil
}

// send produces count messages and flushes.
func (f *fixture) send(count int) error {
	f.T.Helper()
	for range count {
		f.produce(f.Message(0), func() {})
	}
	return f.flush()
}

// works starts the producer, and has it deliver numbered batches.
func (f *fixture) works() {
	f.T.Helper()
	f.start()
	require.NoError(f.T, f.send(100))
	f.streamUntil("a producer ID", func() bool { return f.Producer.Stats().Numbered })
}

// streamUntil keeps more messages waiting than the window holds, until done. All must succeed.
func (f *fixture) streamUntil(what string, done func() bool) {
	f.T.Helper()
	backlog := make(chan struct{}, 3*window)
	for finished := false; !finished && f.failure.Load() == nil; finished = done() {
		select {
		case backlog <- struct{}{}:
			f.produce(f.Message(0), func() { <-backlog })
		case <-time.After(pollInterval):
		}
		require.NoError(f.T, f.Ctx.Err(), "waiting for %s", what)
	}
	require.NoError(f.T, f.flush())
}

package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

const requestTimeout = 30 * time.Second

func timesOut(o *engine.Options) { o.RequestTimeout = requestTimeout }

func neverNumbered(o *engine.Options) { o.Sequencing = engine.SequenceNever }

// newBusyScript has two connections, and one record acknowledged at offset 0.
func newBusyScript(t *testing.T, adjust ...func(*engine.Options)) *script {
	t.Helper()
	return newWarmScript(t, append(adjust, timesOut, func(o *engine.Options) { o.Conns = 2 })...)
}

// expireBesideTraffic lets the requests in flight expire, while the broker serves
// partition 1 on the other connection.
func (s *script) expireBesideTraffic() {
	s.t.Helper()
	s.wait(requestTimeout)
	conn, requests, results := s.conn, s.requests, s.results
	s.requests, s.results = nil, nil
	s.appendTo(s.Partition("a", 1), "x")
	require.NotSame(s.t, conn, s.conn)
	s.sends("x")
	s.ack(0)
	s.reports("x@0")
	s.conn, s.requests, s.results = conn, requests, results
	s.cut()
}

func TestASilentPartitionUsesUpItsRetriesWhileAnotherIsServed(t *testing.T) {
	s := newBusyScript(t, retries(2))
	s.append("a")
	for range 5 { // Two timeouts are put down to our own backlog.
		s.reports("")
		s.sends("a")
		s.expireBesideTraffic()
	}
	s.reports("a?")
}

func TestWithoutRetriesOnlyANumberedBatchIsResentAfterABacklog(t *testing.T) {
	s := newBusyScript(t, retries(0))
	s.stream("a")
	s.expireBesideTraffic()
	s.sends("a")

	s = newBusyScript(t, retries(0), neverNumbered)
	s.stream("a")
	s.expireBesideTraffic()
	s.sends("")
	s.reports("a?")
}

func TestAPartitionGoesOnAfterABatchThatTestsTheSizeLimitIsLostBehindABacklog(t *testing.T) {
	s := newBusyScript(t, neverNumbered)
	s.stream("a")
	s.refuse(kafkamodel.MessageTooLarge)
	s.reports("a!")
	s.stream("b")
	s.expireBesideTraffic()
	s.sends("b")
}

func TestASilenceDoesNotShortenDeliveryTimeout(t *testing.T) {
	s := newScript(t, timesOut, retries(100), func(o *engine.Options) { o.DeliveryTimeout = 4 * requestTimeout })
	s.setProducerID()
	s.append("a")
	for range 2 {
		s.sends("a")
		s.wait(requestTimeout)
		s.cut()
	}
	s.sends("a")
	s.ack(0)
	assert.Equal(t, []string{"a@0"}, s.results)
}

// The shell reports the lost requests and then the disconnection, and a short backoff can end in between.
func TestASilenceCostsOneRetryHoweverShortTheBackoff(t *testing.T) {
	s := newScript(t, timesOut, retries(1))
	s.setProducerID()
	s.stream("a")
	s.wait(requestTimeout)
	s.OnLost(s.requests[0], errConnectionLost, true, s.now)
	s.collect()
	s.wait(backoff)
	s.requests = nil
	s.cut()
	s.reports("")
	s.sends("a")
}

// fullRequests holds every request until it has so many bytes.
type fullRequests struct {
	fixedWindow
	bytes int
}

func (f fullRequests) CanSend(q flow.Queue, _ mono.Time) (flow.Hold, mono.Time) {
	if q.IdleBytes < f.bytes {
		return flow.HoldBroker, 0
	}
	return flow.HoldNone, 0
}

func TestTheWriterIsWokenWhenSmallBatchesFillARequest(t *testing.T) {
	const requestBytes = 2*49 + 5*recordSize // with the headers of two batches
	s := newWarmScript(t, bigBatches, func(o *engine.Options) { o.MaxRequestBytes = requestBytes })
	s.conn.SetFlow(fullRequests{32, requestBytes})
	for range 2 {
		s.append("ab")
		s.appendTo(s.Partition("a", 1), "xy")
		s.sends("")
		s.conn = nil
		s.append("c")
		s.sends("abc xy")
		s.OnResponse(s.requests[0], make([]engine.PartitionResponse, 2), 0, s.now)
		s.requests = nil
	}
}

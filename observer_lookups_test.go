package saramapipe_test

import (
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

var waitingWithoutABroker = saramapipe.BrokerStats{Broker: -1, Limit: saramapipe.LimitRetry}

func (f *fixture) refuseFirst(times int, key kmsg.Key, code sarama.KError) {
	f.on(key, func(n int) (reply mocks.Reply) {
		if n < times {
			reply.Err = code
		}
		return reply
	})
}

func TestRecordsThatWaitForTheirTopicShow(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Metadata.Full, f.conf.Metadata.Retry.Max = false, 100
		f.refuseFirst(10, kmsg.Metadata, sarama.ErrUnknownTopicOrPartition)
		log, p, began := f.watchLog(), f.producer(), time.Now()
		result := f.send(p, numbered(0))
		time.Sleep(time.Second)

		lines, stats := log.take(), p.Stats()
		assert.Len(f, lines, 1)
		f.assertLogged(lines, "WARN retrying a request request=Metadata topic=orders", "code=3")
		assert.Equal(f, []saramapipe.BrokerStats{waitingWithoutABroker}, stats.Brokers)
		require.Len(f, stats.Troubled, 1)
		got := stats.Troubled[0]
		assert.ErrorIs(f, got.Err, sarama.ErrUnknownTopicOrPartition)
		assert.Equal(f, saramapipe.PartitionStats{Topic: topic, Partition: -1, Broker: -1, Err: got.Err, Reason: got.Err.Error(), Since: began}, got)

		require.NoError(f, <-result)
		assert.Empty(f, p.Stats().Troubled)
		assert.NotContains(f, p.Stats().Brokers, waitingWithoutABroker)
	})
}

func TestATopicThatIsCreatedOnFirstUseIsNoTrouble(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Metadata.Full = false
		f.refuseFirst(1, kmsg.Metadata, sarama.ErrLeaderNotAvailable)
		log, p := f.watchLog(), f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		assert.Empty(f, log.take())
	})
}

func TestRecordsThatWaitForTheCoordinatorShow(t *testing.T) {
	for code, warnings := range map[sarama.KError]int{sarama.ErrConsumerCoordinatorNotAvailable: 1, sarama.ErrConcurrentTransactions: 0} {
		inBubble(t, func(f *fixture) {
			f.idempotent()
			f.conf.Producer.Transaction.ID = "id"
			f.refuseFirst(30, kmsg.AddPartitionsToTxn, code)
			log, p := f.watchLog(), f.producer()
			require.NoError(f, p.BeginTxn(f.Context()))
			result := f.send(p, numbered(0))
			time.Sleep(50 * time.Millisecond)
			assert.Contains(f, p.Stats().Brokers, waitingWithoutABroker)

			require.NoError(f, <-result)
			assert.NotContains(f, p.Stats().Brokers, waitingWithoutABroker)
			lines := log.take()
			if assert.Len(f, lines, warnings); warnings > 0 {
				f.assertLogged(lines, "WARN retrying a request request=AddPartitionsToTxn error=", "code=15")
			}
		})
	}
}

func TestAConstructorThatWaitsForAProducerIDSaysWhy(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.idempotent()
		f.refuseFirst(5, kmsg.InitProducerID, sarama.ErrOffsetsLoadInProgress)
		log := f.watchLog()
		f.producer()
		f.assertLogged(log.take(), "WARN retrying a request request=InitProducerID", "code=14")
	})
}

func TestAThrottledLookupIsLogged(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.Metadata, only(0, mocks.Reply{Throttle: time.Second}))
		log := f.watchLog()
		f.producer()
		f.assertLogged(log.take(), "WARN throttled by a quota address="+f.broker.Addr()+" request=Metadata pause=1s")
	})
}

// brokenDialer fails once it is told to, each time from another port, as a reset socket does.
type brokenDialer struct {
	dial   func(network, address string) (net.Conn, error)
	broken atomic.Bool
	port   atomic.Int32
}

func (d *brokenDialer) Dial(network, address string) (net.Conn, error) {
	if d.broken.Load() {
		return nil, &net.OpError{Op: "read", Net: network, Addr: &net.TCPAddr{Port: int(d.port.Add(1))}, Err: syscall.ECONNRESET}
	}
	return d.dial(network, address)
}

func TestFailuresThatDifferOnlyInTheirPortAreFolded(t *testing.T) {
	inBubble(t, func(f *fixture) {
		dialer := &brokenDialer{dial: f.conf.Net.Proxy.Dialer.Dial}
		f.conf.Net.Proxy.Dialer, f.conf.Producer.Retry.Max, f.pipe.IdleTimeout = dialer, 30, time.Second
		log, p := f.watchLog(), f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		dialer.broken.Store(true)
		time.Sleep(time.Minute)
		require.Error(f, <-f.send(p, numbered(1)))

		lines := slices.DeleteFunc(log.take(), func(line string) bool {
			return !strings.Contains(line, "refreshing metadata") || strings.Contains(line, "repeats=")
		})
		assert.Len(f, lines, 1)
		f.assertLogged(lines, "WARN refreshing metadata failed error=", syscall.ECONNRESET.Error())
	})
}

package integration_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

func TestStreamSurvivesConnectionsThatKeepBeingCut(t *testing.T) {
	t.Parallel()
	for name, acks := range acksSettings {
		parallel(t, name, func(t *testing.T) {
			f := newFixture(t, 6).with(patient)
			f.Conf.Producer.RequiredAcks, f.Conf.Producer.Idempotent = acks, false
			f.Conf.Producer.Flush.MaxMessages = 10
			f.start()

			// Far enough apart for a resend pass over a whole window to get through.
			f.onRequests(cut, every(97))
			f.onResponses(cut, every(61))
			f.succeed(f.spread(6, 4000)...)
			f.checkResentUnchanged()
		})
	}
}

func TestExpiredRequestCostsAFullWindowOneTimeout(t *testing.T) {
	t.Parallel()
	for _, written := range []int{0, 12, deepWindow} {
		parallelSetups(t, fmt.Sprintf("written=%d", written), func(t *testing.T, s setup) {
			f := newLightFixture(t, 1).with(s)
			f.Pipe.RequestTimeout = expiry
			f.startWithWindow(deepWindow)
			refreshes := f.requestCount(kmsg.Metadata)

			deliveries := f.loseWindow(written)
			f.succeed(append(deliveries, f.send(0, deepWindow)...)...)
			f.checkResentUnchanged()
			assert.Len(t, distinct(f.attempts(), connOf), 2)
			assert.EqualValues(t, 1, f.connection(0).Timeouts)
			assert.Greater(t, f.requestCount(kmsg.Metadata), refreshes)
		})
	}
}

func TestBrokenResponseInMidWindowIsMendedOnANewConnection(t *testing.T) {
	t.Parallel()
	overwrite := func(at int, value uint32) effect {
		return func(fr *frame) {
			fr.wire = slices.Clone(fr.wire)
			binary.BigEndian.PutUint32(fr.wire[at:], value)
		}
	}
	half := func(fr *frame) { fr.wire = fr.wire[:len(fr.wire)/2] }
	for name, inject := range map[string]func(*fixture){
		"a reset":                func(f *fixture) { f.onResponses(cut, nth(2)) },
		"a wrong correlation ID": func(f *fixture) { f.onResponses(overwrite(4, math.MaxInt32), nth(2)) },
		"an impossible length":   func(f *fixture) { f.onResponses(overwrite(0, math.MaxInt32), nth(2)) },
		"half, then a reset": func(f *fixture) {
			f.onResponses(func(fr *frame) { half(fr); fr.cut = true }, nth(2))
		},
		"half, then silence": func(f *fixture) {
			f.onResponses(half, nth(2))
			f.onResponses(drop, first(window), after(2))
		},
	} {
		parallelSetups(t, name, func(t *testing.T, s setup) {
			f := newLightFixture(t, 1).with(s).with(writeOnly)
			silent := name == "half, then silence"
			if silent {
				f.Pipe.RequestTimeout = expiry
			}
			f.startWithWindow(window)

			inject(f)
			f.succeed(f.sendBehindFullWindow(0)...)
			f.checkResentUnchanged()
			assert.Len(t, distinct(f.attempts(), connOf), 2)
			assert.Equal(t, silent, f.connection(0).Timeouts > 0)
		})
	}
}

func TestResponseThatLacksItsPartitionIsNoSuccess(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		f.startWithWindow(window)

		f.refuse(sarama.ErrNotEnoughReplicas, nth(2)) // so that a success would be a loss
		f.onResponses(func(fr *frame) {
			fr.editResponse(func(response *kmsg.ProduceResponse) { response.Topics[0].Partitions = nil })
		}, nth(2))
		f.succeed(f.sendBehindFullWindow(0)...)
		f.checkResentUnchanged()
	})
}

func TestRecordThatExpiresInMidWriteLeavesEveryFrameIntact(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		other := f.CreateTopic(kafkatest.Topic{})
		f.moveIn(other, 0, f.leader(0))
		f.Pipe.DeliveryTimeout = expiry
		stuck, resume := f.startStuckInAWrite()

		f.failMaybeWritten(saramapipe.ErrDeliveryTimeout, stuck)
		clear(stuck.msg.Value.(sarama.ByteEncoder)) // After its result, the bytes are the user's again.
		var deliveries []*delivery
		for range 5 {
			msg := f.sized(0, 50_000)
			msg.Topic = other
			deliveries = append(deliveries, f.produce(msg))
		}
		resume()

		f.succeed(deliveries...)
		assert.Len(t, f.readLog(), 2, "the stuck frame was completed")
		assert.Len(t, distinct(f.attempts(), connOf), 1)
	})
}

func TestHalfWrittenConnectionIsClosedAtWriteTimeout(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newLightFixture(t, 1).with(s)
		f.Conf.Net.WriteTimeout = expiry
		stuck, resume := f.startStuckInAWrite()
		behind := f.send(0, 3)
		f.Poll("the write to expire", func() bool { return f.connection(0).Timeouts > 0 })
		resume()

		f.succeed(append(behind, stuck)...)
		assert.Len(t, distinct(f.attempts(), connOf), 2)
	})
}

// startStuckInAWrite starts a producer, and sends a record that is far larger than
// the socket's buffers to a leader that has stopped reading.
func (f *fixture) startStuckInAWrite() (stuck *delivery, resume func()) {
	f.T.Helper()
	f.Pipe.Connections, f.Pipe.SendBufferBytes = 1, 32<<10
	f.start()
	f.succeed(f.send(0, 1)...)
	resume = f.link.Stall(f.leader(0).Addr)
	stuck = f.produce(f.sized(0, 900_000))
	f.Poll("the write to begin", func() bool { return f.connection(0).InFlight > 0 })
	return stuck, resume
}

// A load balancer forgets idle connections without a reset.
func TestSilentlyDroppedIdleConnection(t *testing.T) {
	t.Parallel()
	parallelSetups(t, "costs one timeout", func(t *testing.T, s setup) {
		f := newLightFixture(t, 1).with(s)
		f.Pipe.RequestTimeout = expiry
		f.startWarm(1)

		f.link.Silence()()
		f.succeed(f.send(0, 1)...)
		assert.EqualValues(t, 1, f.connection(0).Timeouts)
	})
	parallelSetups(t, "costs nothing after IdleTimeout", func(t *testing.T, s setup) {
		f := newLightFixture(t, 1).with(s)
		f.Pipe.IdleTimeout = 200 * time.Millisecond
		f.startWarm(1)
		f.awaitState(saramapipe.StateDisconnected)

		f.link.Silence()()
		f.succeed(f.send(0, 1)...)
		assert.Zero(t, f.Producer.Stats().Retries)
		assert.Zero(t, f.connection(0).Reconnects)
	})
}

func TestIdleConnectionThatTheBrokerClosesCostsNoRetry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.Conf.Producer.Retry.Max = 0
	f.startWarm(1)

	f.loseConnection()
	f.succeed(f.send(0, 1)...)
}

// Some services answer although acks is 0.
func TestUnaskedResponsesAreDrained(t *testing.T) {
	t.Parallel()
	f := newLightFixture(t, 1)
	f.withoutAcks()
	f.oneRecordPerRequest(window)
	f.onRequests(func(fr *frame) { fr.editRequest(func(request *kmsg.ProduceRequest) { request.Acks = 1 }) })
	f.start()

	for range 2 {
		f.succeed(f.send(0, 100)...)
		f.Audit()
	}
	assert.Len(t, distinct(f.attempts(), connOf), 1)
}

func (f *fixture) withoutAcks() {
	f.Conf.Producer.RequiredAcks = sarama.NoResponse
	f.Allow.IgnoreOffsets = true
}

// loseConnection cuts the connection to partition 0's leader, and waits until the producer
// has noticed. A Metadata request may open it again at once.
func (f *fixture) loseConnection() {
	f.T.Helper()
	leader := f.leader(0)
	before := f.connectionTo(leader).Reconnects
	f.link.Cut(leader.Addr)
	f.Poll("the connection to be lost", func() bool { return f.connectionTo(leader).Reconnects > before })
}

// awaitState waits until the connection to partition 0's leader is in the given state.
func (f *fixture) awaitState(state saramapipe.ConnectionState) {
	f.T.Helper()
	leader := f.leader(0)
	f.Poll(fmt.Sprint("a connection that is ", state), func() bool { return f.connectionTo(leader).State == state })
}

package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
)

func lingering(limits engine.Linger) func(*engine.Options) {
	return func(o *engine.Options) { o.Linger = limits }
}

func TestLingerCountsAcrossTheBrokersPartitions(t *testing.T) {
	for name, limits := range map[string]engine.Linger{"records": {Records: 3}, "bytes": {Bytes: 3 * recordSize}} {
		t.Run(name, func(t *testing.T) {
			s := newWarmScript(t, bigBatches, lingering(limits))
			s.append("a")
			s.appendTo(s.Partition("a", 1), "b")
			s.appendTo(s.Partition("a", 2), "xy") // on another broker
			s.sends("")
			s.append("c")
			s.sends("ac b")
			assert.Equal(t, int32(0), s.conn.Broker, "the other broker was woken")

			s.append("d")
			s.sends("")
		})
	}
}

func TestLingerTimeRunsFromTheFirstRecord(t *testing.T) {
	s := newWarmScript(t, bigBatches, lingering(engine.Linger{Time: time.Second, Records: 100}))
	s.append("a")
	s.wait(time.Second - ms)
	s.append("b")
	s.sends("")
	s.wait(ms)
	s.sends("ab")
}

func TestAFullBatchEndsTheLinger(t *testing.T) {
	s := newWarmScript(t, lingering(engine.Linger{Time: time.Hour}))
	s.append("a")
	s.sends("")
	s.append("b")
	s.sends("a b")
}

func TestFlushingSuspendsTheLinger(t *testing.T) {
	s := newWarmScript(t, bigBatches, lingering(engine.Linger{Time: time.Hour}))
	s.append("a")
	s.SetFlushing(true, s.now)
	s.sends("a")
	s.stream("b")
	s.SetFlushing(false, s.now)
	s.append("c")
	s.sends("")
}

func TestEndLingerReleasesWhatLingersOnly(t *testing.T) {
	s := newWarmScript(t, bigBatches, lingering(engine.Linger{Time: time.Hour}))
	for _, record := range []string{"a", "b"} {
		s.append(record)
		s.sends("")
		s.EndLinger(s.now)
		s.sends(record)
	}
}

func TestEndLingerReachesRecordsWithoutALeader(t *testing.T) {
	s := newWarmScript(t, bigBatches, lingering(engine.Linger{Time: time.Hour}))
	s.appendTo(s.Partition("new", 0), "a")
	s.EndLinger(s.now)
	s.refresh()
	s.sends("a")
}

func TestResendsDoNotLinger(t *testing.T) {
	s := newWarmScript(t, bigBatches, lingering(engine.Linger{Records: 2}))
	s.append("ab")
	s.sends("ab")
	s.cut()
	s.sends("ab")
}

func TestLingeringRecordsCountAtTheirNewLeader(t *testing.T) {
	s := newWarmScript(t, bigBatches, lingering(engine.Linger{Records: 3}))
	s.append("ab")
	s.leader = engine.Leader{Broker: 1, Epoch: 1}
	s.refresh()
	s.append("c")
	s.sends("abc")
	assert.Equal(t, int32(1), s.conn.Broker)
}

func TestAwaitingTheTransactionHoldsNewBatchesButNotResends(t *testing.T) {
	s := newWarmScript(t)
	s.stream("a")
	s.SetAwaitingTxn(s.partition, true, s.now)
	s.append("b")
	s.cut()
	s.sends("a")
	s.ack(1)
	s.sends("")

	s.SetAwaitingTxn(s.partition, false, s.now)
	s.collect()
	assert.Equal(t, []*engine.Conn[string]{s.conn}, s.effects.Wake)
	s.sends("b")
}

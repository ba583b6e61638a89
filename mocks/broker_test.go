package mocks_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
	"github.com/saramapipe/saramapipe/mocks"
)

const (
	topic          = "orders"
	produceVersion = 7
)

func newBroker(t *testing.T) *mocks.Broker {
	t.Helper()
	broker := mocks.NewBroker()
	t.Cleanup(broker.Close)
	broker.SetPartitions(topic, 1)
	return broker
}

// wire is a bare connection to a broker, so that no client hides what it does.
type wire struct {
	*testing.T
	broker *mocks.Broker
	conn   net.Conn
	began  time.Time
	sent   int32
}

// onWire runs a test in a bubble, against a broker that gives the replies in turn.
func onWire(t *testing.T, replies func() []mocks.Reply, test func(*wire)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &wire{T: t, broker: newBroker(t), began: time.Now()}
		left := replies()
		w.broker.Script(func(kmsg.Request) (reply mocks.Reply) {
			if len(left) > 0 {
				reply, left = left[0], left[1:]
			}
			return reply
		})
		var err error
		w.conn, err = w.broker.Dial("tcp", "anywhere")
		require.NoError(t, err)
		test(w)
	})
}

func replies(all ...mocks.Reply) func() []mocks.Reply { return func() []mocks.Reply { return all } }

func (w *wire) write(request kmsg.Request) {
	_, err := w.conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, w.sent))
	require.NoError(w, err)
	w.sent++
}

func (w *wire) produceAs(producer recordbatch.Producer, acks int16) {
	batch := recordbatch.Begin(nil)
	batch.Add(1, nil, []byte("value"), nil)
	w.write(&kmsg.ProduceRequest{Version: produceVersion, Acks: acks, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.End(producer)}}},
	}})
}

var unnumbered = recordbatch.Producer{ID: -1, Epoch: -1, Sequence: -1}

func (w *wire) produce(times int) {
	for range times {
		w.produceAs(unnumbered, 1)
	}
}

// read returns the next answer, and the number of the request that it is for.
func (w *wire) read() (int32, *kmsg.ProduceResponse) {
	var header struct{ Size, Request int32 }
	require.NoError(w, binary.Read(w.conn, binary.BigEndian, &header))
	body := make([]byte, header.Size-4)
	_, err := io.ReadFull(w.conn, body)
	require.NoError(w, err)
	response := &kmsg.ProduceResponse{Version: produceVersion}
	require.NoError(w, response.ReadFrom(body))
	return header.Request, response
}

// expect reads answers, each described as "request at time".
func (w *wire) expect(answers ...string) {
	w.Helper()
	for _, want := range answers {
		request, _ := w.read()
		require.Equal(w, want, fmt.Sprint(request, " at ", time.Since(w.began)))
	}
}

func (w *wire) expectResult(code sarama.KError, offset int64) {
	w.Helper()
	_, response := w.read()
	answer := response.Topics[0].Partitions[0]
	require.Equal(w, code, sarama.KError(answer.ErrorCode))
	require.Equal(w, offset, answer.BaseOffset)
}

func (w *wire) expectHangUp() {
	w.Helper()
	_, err := w.conn.Read(make([]byte, 1))
	require.ErrorIs(w, err, io.EOF)
	synctest.Wait()
	require.Zero(w, w.broker.Connections())
}

func (w *wire) expectLog(n int) {
	w.Helper()
	synctest.Wait()
	require.Len(w, w.broker.Messages(topic, 0), n)
}

func TestDelaysOverlapAndKeepTheOrder(t *testing.T) {
	onWire(t, replies(mocks.Reply{Delay: 2 * time.Second}, mocks.Reply{}, mocks.Reply{Delay: 3 * time.Second}), func(w *wire) {
		w.produce(3)
		w.expectLog(3)
		w.expect("0 at 2s", "1 at 2s", "2 at 3s")
	})
}

func TestAHeldAnswerHoldsLaterOnesUnlessReordered(t *testing.T) {
	for reorder, want := range map[bool][]string{false: {"0 at 1m0s", "1 at 1m0s"}, true: {"1 at 0s", "0 at 1m0s"}} {
		held := func() []mocks.Reply {
			release := make(chan struct{})
			time.AfterFunc(time.Minute, func() { close(release) })
			return []mocks.Reply{{Until: release, Reorder: reorder}}
		}
		onWire(t, held, func(w *wire) {
			w.produce(2)
			w.expect(want...)
		})
	}
}

func TestADroppedAnswerOrNoAcksStillWrites(t *testing.T) {
	onWire(t, replies(mocks.Reply{Drop: true}), func(w *wire) {
		w.produce(1)
		w.produceAs(unnumbered, 0)
		w.produce(1)
		w.expect("2 at 0s")
		w.expectLog(3)
	})
}

func TestARefusedOrReplacedRequestWritesNothing(t *testing.T) {
	onWire(t, replies(mocks.Reply{Err: sarama.ErrNotEnoughReplicas}, mocks.Reply{Response: &kmsg.ProduceResponse{}, Throttle: time.Second}), func(w *wire) {
		w.produce(3)
		w.expectResult(sarama.ErrNotEnoughReplicas, -1)
		_, replaced := w.read()
		require.Equal(w, &kmsg.ProduceResponse{Version: produceVersion, ThrottleMillis: 1000}, replaced)
		w.expectResult(sarama.ErrNoError, 0)
	})
}

func TestHangUpFollowsTheAnswerOrTakesItsPlace(t *testing.T) {
	for _, drop := range []bool{false, true} {
		onWire(t, replies(mocks.Reply{HangUp: true, Drop: drop}), func(w *wire) {
			require.Equal(w, 1, w.broker.Connections())
			w.produce(1)
			if !drop {
				w.expect("0 at 0s")
			}
			w.expectHangUp()
			w.expectLog(1)
		})
	}
}

func TestRewriteChoosesTheBytesAndTheirPieces(t *testing.T) {
	onWire(t, replies(mocks.Reply{Rewrite: func([]byte) [][]byte { return [][]byte{[]byte("HT"), []byte("TP")} }}), func(w *wire) {
		w.produce(1)
		for _, want := range []string{"HT", "TP"} {
			piece := make([]byte, 10)
			n, err := w.conn.Read(piece)
			require.NoError(w, err)
			require.Equal(w, want, string(piece[:n]))
		}
	})
}

func TestSequencesAreCheckedAsKafkaChecksThem(t *testing.T) {
	onWire(t, replies(), func(w *wire) {
		try := func(epoch int16, sequence int32, code sarama.KError, offset int64) {
			w.Helper()
			w.produceAs(recordbatch.Producer{ID: 1, Epoch: epoch, Sequence: sequence}, 1)
			w.expectResult(code, offset)
		}
		for i := range int32(6) {
			try(1, 10+i, sarama.ErrNoError, int64(i))
		}
		try(1, 11, sarama.ErrNoError, 1) // a duplicate among the last five
		try(1, 10, sarama.ErrOutOfOrderSequenceNumber, -1)
		try(1, 17, sarama.ErrOutOfOrderSequenceNumber, -1)
		try(0, 16, sarama.ErrInvalidProducerEpoch, -1)
		try(2, 1, sarama.ErrOutOfOrderSequenceNumber, -1)
		try(2, 0, sarama.ErrNoError, 6)
		w.expectLog(7)
	})
}

func TestWhatTheBrokerDoesNotServeEndsTheConnection(t *testing.T) {
	onWire(t, replies(), func(w *wire) {
		w.write(kmsg.NewPtrFetchRequest())
		w.expectHangUp()
	})
	onWire(t, replies(), func(w *wire) {
		_, _ = w.conn.Write([]byte("GET / HTTP/1.1\r\n"))
		w.expectHangUp()
	})
}

func TestCloseEndsHeldAnswersAndRefusesNewConnections(t *testing.T) {
	onWire(t, replies(mocks.Reply{Delay: time.Hour}), func(w *wire) {
		w.produce(1)
		w.broker.Close()
		w.expectHangUp()
		require.Zero(w, time.Since(w.began))
		_, err := w.broker.Dial("tcp", "anywhere")
		require.ErrorIs(w, err, net.ErrClosed)
	})
}

func TestSaramaItselfProducesOverLoopback(t *testing.T) {
	broker := newBroker(t)
	require.NoError(t, broker.Listen())
	p, err := sarama.NewSyncProducer([]string{broker.Addr()}, nil)
	require.NoError(t, err)
	sent := message("value")
	sent.Key, sent.Timestamp = sarama.StringEncoder("key"), time.UnixMilli(5)
	sent.Headers = []sarama.RecordHeader{{Key: []byte("h"), Value: []byte("v")}}
	require.NoError(t, p.SendMessages([]*sarama.ProducerMessage{sent}))
	require.NoError(t, p.Close())
	require.Equal(t, []*sarama.ConsumerMessage{{
		Topic: topic, Key: []byte("key"), Value: []byte("value"), Timestamp: sent.Timestamp, Headers: []*sarama.RecordHeader{&sent.Headers[0]},
	}}, broker.Messages(topic, 0))
}

func TestAScriptedResponseIsLeftAsItIs(t *testing.T) {
	shared := &kmsg.ProduceResponse{}
	onWire(t, replies(mocks.Reply{Response: shared, Throttle: time.Second}, mocks.Reply{Response: shared}), func(w *wire) {
		w.produce(2)
		for _, want := range []int32{1000, 0} {
			_, response := w.read()
			require.Equal(w, want, response.ThrottleMillis)
		}
	})
	require.Zero(t, *shared)
}

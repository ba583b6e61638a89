package wiretap

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func TestCountsAreWhatTheBrokerGot(t *testing.T) {
	for _, enable := range []bool{false, true} {
		broker, cfg := mocks.NewBroker(), sarama.NewConfig()
		broker.SetPartitions("t", 3)
		broker.Configure(cfg)
		cfg.Producer.Return.Successes, cfg.Producer.Compression = true, sarama.CompressionZSTD
		seen := make(chan *kmsg.ProduceRequest, 1000)
		broker.Script(func(request kmsg.Request) (reply mocks.Reply) {
			if produce, ok := request.(*kmsg.ProduceRequest); ok {
				if seen <- produce; len(seen) == 2 {
					reply.Throttle = time.Millisecond
				}
			}
			return reply
		})
		tap := Attach(cfg)
		producer, err := saramapipe.Config{Enable: enable}.NewSyncProducer([]string{broker.Addr()}, cfg)
		require.NoError(t, err)
		send := func(count int) {
			var msgs []*sarama.ProducerMessage
			for range count {
				msgs = append(msgs, &sarama.ProducerMessage{Topic: "t", Value: make(sarama.ByteEncoder, 1000)})
			}
			require.NoError(t, producer.SendMessages(msgs))
		}
		tap.MeasureFrom(time.Now().Add(time.Hour))
		send(1)
		assert.Zero(t, tap.Counts().Requests, "the warm-up")
		tap.MeasureFrom(time.Now())
		send(50)
		open := broker.Connections()
		require.NoError(t, producer.Close())
		broker.Close()
		close(seen)

		<-seen
		got := tap.Counts()
		want := Counts{Records: 50, Throttles: 1, Span: got.Span, Connections: got.Connections}
		for request := range seen {
			want.Requests++
			want.RequestBytes += len(kmsg.NewRequestFormatter(kmsg.FormatterClientID(cfg.ClientID)).AppendRequest(nil, request, 0))
			for _, partition := range request.Topics[0].Partitions {
				want.Batches++
				want.BatchBytes += len(partition.Records)
			}
		}
		assert.Equal(t, want, got)
		assert.GreaterOrEqual(t, got.Connections, open)
		assert.Less(t, got.BatchBytes, 50*1000/2, "compressed")
	}
}

func TestConnectionsAreTheMostAtOnce(t *testing.T) {
	broker, cfg := mocks.NewBroker(), sarama.NewConfig()
	defer broker.Close()
	broker.Configure(cfg)
	tap := Attach(cfg)
	for _, closes := range []int{0, 2, 1, 0} {
		conn, err := tap.Dial("tcp", broker.Addr())
		require.NoError(t, err)
		for range closes {
			require.NoError(t, conn.Close())
		}
	}
	assert.Equal(t, 2, tap.Counts().Connections)
	assert.Equal(t, 2, tap.open)
}

func TestFramesAreFoundHoweverTheyAreCut(t *testing.T) {
	want := [][]byte{[]byte("\x00\x00\x00\x03abc"), []byte("\x00\x00\x00\x00"), []byte("\x00\x00\x00\x05defgh")}
	stream := append(bytes.Join(want, nil), "HTTP/1.1\x00\x00\x00\x01x"...)
	for size := 1; size <= len(stream); size++ {
		var f frames
		var got [][]byte
		for piece := range slices.Chunk(stream, size) {
			f.add(piece, func(frame []byte) { got = append(got, bytes.Clone(frame)) })
		}
		assert.Equal(t, want, got, size)
	}
}

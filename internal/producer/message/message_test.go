package message_test

import (
	"bytes"
	"log/slog"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

func measured(t *testing.T, msg *sarama.ProducerMessage) *message.Record {
	t.Helper()
	r := &message.Record{Message: message.Message{Source: msg}}
	require.NoError(t, message.Measure(r))
	return r
}

// understated announces one byte, and encodes to all of its own.
type understated string

func (u understated) Encode() ([]byte, error) { return []byte(u), nil }
func (understated) Length() int               { return 1 }

func TestAValueThatEncodingCopiesCostsTwice(t *testing.T) {
	shared := measured(t, &sarama.ProducerMessage{Value: sarama.ByteEncoder("12345")})
	require.Equal(t, shared.Size+message.Overhead, shared.Cost)
	require.Equal(t, shared.Cost, measured(t, &sarama.ProducerMessage{Value: sarama.StringEncoder("12345")}).Cost)
	copied := measured(t, &sarama.ProducerMessage{Value: understated("1")})
	require.Equal(t, copied.Size+message.Overhead+1, copied.Cost)
}

func TestFieldsTellEmptyFromNull(t *testing.T) {
	for _, c := range []struct {
		key  sarama.Encoder
		want []byte
	}{
		{nil, nil}, {sarama.ByteEncoder(nil), nil}, {sarama.ByteEncoder{}, []byte{}},
		{sarama.StringEncoder(""), []byte{}}, {sarama.StringEncoder("k"), []byte("k")},
	} {
		for _, value := range []sarama.Encoder{sarama.StringEncoder("v"), understated("v")} {
			r := measured(t, &sarama.ProducerMessage{Key: c.key, Value: value})
			require.NoError(t, message.Encode(r, time.Now().UnixMilli()))
			key, encoded := r.Message.Fields()
			require.Equal(t, [][]byte{c.want, []byte("v")}, [][]byte{key, encoded})
		}
	}
}

func TestEncodeCorrectsTheSizeAndFixesTheTimestamp(t *testing.T) {
	r := measured(t, &sarama.ProducerMessage{Value: understated("12345")})
	announced := r.Size
	require.NoError(t, message.Encode(r, 7))
	require.Equal(t, announced+4, r.Size)
	require.EqualValues(t, 7, r.Timestamp)

	r.Message.Source.Timestamp = time.UnixMilli(3)
	require.NoError(t, message.Encode(r, 7))
	require.EqualValues(t, 3, r.Timestamp)
	r.Message.Source.Timestamp = time.UnixMilli(-3)
	require.NoError(t, message.Encode(r, 7))
	require.EqualValues(t, -3, r.Timestamp)
}

func TestBothSizeLimitsHold(t *testing.T) {
	conf := sarama.NewConfig()
	require.NoError(t, message.CheckSize(conf.Producer.MaxMessageBytes, conf))
	require.ErrorContains(t, message.CheckSize(conf.Producer.MaxMessageBytes+1, conf), "Producer.MaxMessageBytes")
	conf.Producer.MaxMessageBytes = 1 << 30
	require.ErrorContains(t, message.CheckSize(int(sarama.MaxRequestSize)+1, conf), "invalid request size")
}

type appendToTopic string

func (a appendToTopic) OnSend(msg *sarama.ProducerMessage) {
	if msg.Topic += string(a); a == "!" {
		panic("oops")
	}
}

func TestAnInterceptorsPanicIsLoggedAndStopsNoOther(t *testing.T) {
	require.Nil(t, message.NewInterceptors(nil, logging.Logger{}))
	var logged bytes.Buffer
	var msg sarama.ProducerMessage
	chain := []sarama.ProducerInterceptor{appendToTopic("a"), appendToTopic("!"), appendToTopic("b")}
	message.NewInterceptors(chain, logging.Logger{To: slog.New(slog.NewTextHandler(&logged, nil))}).Run(&msg)
	require.Equal(t, "a!b", msg.Topic)
	require.Contains(t, logged.String(), "appendToTopic panicked: oops")
}

package message_test

import (
	"bytes"
	"log"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/logging"
	"github.com/saramapipe/saramapipe/internal/message"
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
	copied := measured(t, &sarama.ProducerMessage{Value: sarama.StringEncoder("12345")})
	require.Equal(t, shared.Size+message.Overhead, shared.Cost)
	require.Equal(t, shared.Size, copied.Size)
	require.Equal(t, shared.Cost+5, copied.Cost)
}

func TestEncodeCorrectsTheSizeAndFixesTheTimestamp(t *testing.T) {
	r := measured(t, &sarama.ProducerMessage{Value: understated("12345")})
	announced := r.Size
	require.NoError(t, message.Encode(r, time.UnixMilli(7)))
	require.Equal(t, announced+4, r.Size)
	require.Nil(t, r.Message.Key)
	require.Equal(t, "12345", string(r.Message.Value))
	require.EqualValues(t, 7, r.Timestamp)

	r.Message.Source.Timestamp = time.UnixMilli(3)
	require.NoError(t, message.Encode(r, time.UnixMilli(7)))
	require.EqualValues(t, 3, r.Timestamp)
	r.Message.Source.Timestamp = time.UnixMilli(-3)
	require.NoError(t, message.Encode(r, time.UnixMilli(7)))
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
	message.NewInterceptors(chain, logging.Logger{Out: log.New(&logged, "", 0)}).Run(&msg)
	require.Equal(t, "a!b", msg.Topic)
	require.Contains(t, logged.String(), "appendToTopic panicked: oops")
}

// Package message turns a sarama.ProducerMessage into a record: it runs the user's
// interceptors and encoders, and works out the size and the memory cost.
package message

import (
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/buffer"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/panics"
)

const (
	// RecordFormat is the version of the format that we write, as ByteSize takes it.
	RecordFormat = 2
	// Overhead is the memory that a message holds beyond its bytes: the
	// ProducerMessage, its boxed key and value, and our record in a growing slice.
	Overhead = 448
	// headerOverhead is the same for a header, beyond what ByteSize counts.
	headerOverhead = 48
)

// Message is the user's message with what the producer keeps beside it.
type Message struct {
	Source *sarama.ProducerMessage
	// Done is the user's callback, or nil.
	Done  func(*sarama.ProducerMessage, error)
	Group *buffer.FlushGroup
	// Key and Value are what the encoders returned. They are not copied: each
	// request is serialised straight from them.
	Key, Value []byte
	// HasHeaders spares the writer a visit to Source, which has left its cache by then.
	HasHeaders bool
}

// Record is a Message as the engine carries it.
type Record = engine.Record[Message]

// Measure sets the record's size and cost from what its encoders announce.
func Measure(r *Record) (err error) {
	defer panics.AsError("an Encoder", &err)
	msg := r.Message.Source
	r.Size = max(msg.ByteSize(RecordFormat), 0)
	r.Cost = r.Size + Overhead + headerOverhead*len(msg.Headers) + copiedBytes(msg.Key) + copiedBytes(msg.Value)
	return nil
}

// HasPlainEncoders reports whether encoding msg runs none of the user's code.
func HasPlainEncoders(msg *sarama.ProducerMessage) bool {
	return isPlain(msg.Key) && isPlain(msg.Value)
}

func isPlain(e sarama.Encoder) bool {
	switch e.(type) {
	case nil, sarama.ByteEncoder, sarama.StringEncoder:
		return true
	}
	return false
}

// copiedBytes is what an Encoder allocates beside the bytes that the message holds.
func copiedBytes(e sarama.Encoder) int {
	if _, shared := e.(sarama.ByteEncoder); shared || e == nil {
		return 0
	}
	return max(e.Length(), 0)
}

// CheckSize refuses a record that is too large, with the error that sarama gives.
func CheckSize(size int, conf *sarama.Config) error {
	switch limit := conf.Producer.MaxMessageBytes; {
	case size > limit:
		// Programs match this text.
		return sarama.ConfigurationError(fmt.Sprintf(
			"Attempt to produce message larger than configured Producer.MaxMessageBytes: %d > %d", size, limit))
	case size > int(sarama.MaxRequestSize):
		return sarama.PacketEncodingError{Info: fmt.Sprintf("invalid request size (%d)", size)}
	}
	return nil
}

// Encode fixes the record's key, value and timestamp for all of its attempts.
func Encode(r *Record, accepted time.Time) (err error) {
	defer panics.AsError("an Encoder", &err)
	msg := r.Message.Source
	if r.Message.Key, err = encodeField(msg.Key, &r.Size); err != nil {
		return err
	}
	if r.Message.Value, err = encodeField(msg.Value, &r.Size); err != nil {
		return err
	}
	r.Message.HasHeaders = len(msg.Headers) > 0
	timestamp := msg.Timestamp
	if timestamp.IsZero() {
		timestamp = accepted
	}
	r.Timestamp = timestamp.UnixMilli()
	return nil
}

// encodeField corrects size for an encoder whose Length was too low.
func encodeField(e sarama.Encoder, size *int) ([]byte, error) {
	switch e := e.(type) {
	case nil:
		return nil, nil
	case sarama.ByteEncoder:
		return e, nil
	}
	encoded, err := e.Encode()
	*size += max(len(encoded)-e.Length(), 0)
	return encoded, err
}

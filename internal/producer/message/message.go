// Package message turns a sarama.ProducerMessage into a record: it runs the user's
// interceptors and encoders, and works out the size and the memory cost.
package message

import (
	"fmt"
	"unsafe"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/buffer"
	"github.com/saramapipe/saramapipe/internal/syncx/panics"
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
	// encoded is set only if an encoder is the user's own. Otherwise each request is
	// serialised straight from Source.
	encoded *fields
}

type fields struct{ key, value []byte }

// Record is a Message as the engine carries it.
type Record = engine.Record[Message]

// Fields returns the key and value of a message that has been through [Encode]. They
// must not be written to.
func (m *Message) Fields() (key, value []byte) {
	if m.encoded != nil {
		return m.encoded.key, m.encoded.value
	}
	return plainBytes(m.Source.Key), plainBytes(m.Source.Value)
}

func plainBytes(e sarama.Encoder) []byte {
	switch e := e.(type) {
	case sarama.ByteEncoder:
		return e
	case sarama.StringEncoder:
		if e == "" {
			return []byte{} // which is not null
		}
		return unsafe.Slice(unsafe.StringData(string(e)), len(e))
	}
	return nil
}

// IsPlain reports whether measuring and encoding msg run none of the user's code.
func IsPlain(msg *sarama.ProducerMessage) bool { return isPlain(msg.Key) && isPlain(msg.Value) }

func isPlain(e sarama.Encoder) bool {
	switch e.(type) {
	case nil, sarama.ByteEncoder, sarama.StringEncoder:
		return true
	}
	return false
}

// MeasurePlain sets the size and cost of a record whose message [IsPlain].
func MeasurePlain(r *Record) {
	msg := r.Message.Source
	r.Size = max(msg.ByteSize(RecordFormat), 0)
	r.Cost = r.Size + Overhead + headerOverhead*len(msg.Headers)
}

// Measure sets any record's size and cost from what its encoders announce.
func Measure(r *Record) (err error) {
	defer panics.AsError("an Encoder", &err)
	MeasurePlain(r)
	r.Cost += copiedBytes(r.Message.Source.Key) + copiedBytes(r.Message.Source.Value)
	return nil
}

// copiedBytes is what an Encoder allocates beside the bytes that the message holds.
func copiedBytes(e sarama.Encoder) int {
	if isPlain(e) {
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

// Encode fixes the record's key, value and timestamp for all of its attempts. accepted is
// the timestamp of a message that has none.
func Encode(r *Record, accepted int64) error {
	if own := &r.Message.Source.Timestamp; own.IsZero() {
		r.Timestamp = accepted
	} else {
		r.Timestamp = own.UnixMilli()
	}
	if IsPlain(r.Message.Source) {
		return nil
	}
	return runEncoders(r)
}

func runEncoders(r *Record) (err error) {
	defer panics.AsError("an Encoder", &err)
	msg, encoded := r.Message.Source, new(fields)
	r.Message.encoded = encoded
	if encoded.key, err = encodeField(msg.Key, &r.Size); err == nil {
		encoded.value, err = encodeField(msg.Value, &r.Size)
	}
	return err
}

// encodeField corrects size for an encoder whose Length was too low.
func encodeField(e sarama.Encoder, size *int) ([]byte, error) {
	if isPlain(e) {
		return plainBytes(e), nil
	}
	encoded, err := e.Encode()
	*size += max(len(encoded)-e.Length(), 0)
	return encoded, err
}

package saramapipe

import (
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
)

const (
	// recordFormat is the version of the format that we write, as ByteSize takes it.
	recordFormat = 2
	// messageOverhead is the memory that a message holds beyond its bytes: the
	// ProducerMessage, its boxed key and value, and our record in a growing slice.
	messageOverhead = 448
	// headerOverhead is the same for a header, beyond what ByteSize counts.
	headerOverhead = 48
	// requestMargin is what sarama keeps free below MaxRequestSize.
	requestMargin = 10 << 10
)

// message is the user's message with what we keep beside it. Its key and value
// are not copied: a flight is serialised straight from them.
type message struct {
	source     *sarama.ProducerMessage
	done       func(*sarama.ProducerMessage, error)
	cohort     *cohort
	key, value []byte
}

type record = engine.Record[message]

// measure sets the record's size and cost from what its encoders announce.
func measure(r *record) (err error) {
	defer failOnPanic("an Encoder", &err)
	msg := r.Message.source
	r.Size = max(msg.ByteSize(recordFormat), 0)
	r.Cost = r.Size + messageOverhead + headerOverhead*len(msg.Headers) + copiedBytes(msg.Key) + copiedBytes(msg.Value)
	return nil
}

// copiedBytes is what Encode allocates beside the bytes that the message holds.
func copiedBytes(e sarama.Encoder) int {
	if _, shared := e.(sarama.ByteEncoder); shared || e == nil {
		return 0
	}
	return max(e.Length(), 0)
}

func checkSize(size int, conf *sarama.Config) error {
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

// encode fixes the record's key, value and timestamp for all of its attempts.
func encode(r *record, accepted time.Time) (err error) {
	defer failOnPanic("an Encoder", &err)
	msg := r.Message.source
	if r.Message.key, err = encodeField(msg.Key, &r.Size); err != nil {
		return err
	}
	if r.Message.value, err = encodeField(msg.Value, &r.Size); err != nil {
		return err
	}
	timestamp := msg.Timestamp
	if timestamp.IsZero() {
		timestamp = accepted
	}
	if r.Timestamp = timestamp.UnixMilli(); r.Timestamp < 0 {
		return sarama.PacketEncodingError{Info: fmt.Sprintf("invalid timestamp (%v)", timestamp)}
	}
	return nil
}

// encodeField corrects size for an encoder whose Length was too low.
func encodeField(e sarama.Encoder, size *int) ([]byte, error) {
	if e == nil {
		return nil, nil
	}
	encoded, err := e.Encode()
	*size += max(len(encoded)-e.Length(), 0)
	return encoded, err
}

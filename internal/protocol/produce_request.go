package protocol

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
)

// Batch is one partition's part of a Produce request.
type Batch = engine.RequestBatch[message.Message]

// ProduceEncoder builds Produce requests. It is not safe for concurrent use.
type ProduceEncoder struct {
	conf    *sarama.Config
	codec   *recordbatch.Codec
	version int16
	txnID   *string // nil without transactions
	topics  map[string]*TopicSizes

	included []*TopicSizes // in the latest request
	// lengthBytes is what the latest batch's length took, and so the next one's likely will.
	lengthBytes int
}

// TopicSizes describes one topic's part of a request.
type TopicSizes struct {
	Topic string
	// Number counts the encoder's topics from 0, in the order in which they first appear.
	Number  int
	Records int
	Batches []BatchSize

	members []*Batch // until they are written
}

// BatchSize describes one encoded batch.
type BatchSize struct {
	Bytes int
	// RatioPercent is 100 * the records' size before compression / their size after.
	RatioPercent int
}

// NewProduceEncoder returns an encoder for the producer that conf describes.
// implicitTxn says that its transactions use transaction.version 2.
func NewProduceEncoder(conf *sarama.Config, codec *recordbatch.Codec, implicitTxn bool) *ProduceEncoder {
	e := &ProduceEncoder{conf: conf, codec: codec, version: produceCeiling(conf), topics: map[string]*TopicSizes{}}
	if id := conf.Producer.Transaction.ID; id != "" {
		e.txnID = &id
		if !implicitTxn {
			e.version = min(e.version, firstImplicitProduce-1)
		}
	}
	return e
}

// ProduceRequest is a request that serialises its records straight into the frame. Its
// Topics stay empty, and it can be appended only once, ahead of the encoder's next one.
type ProduceRequest struct {
	kmsg.ProduceRequest
	encoder *ProduceEncoder
	batches []Batch
}

// Request returns the request for batches. Appending it sets their Stored.
func (e *ProduceEncoder) Request(batches []Batch) *ProduceRequest {
	r := &ProduceRequest{encoder: e, batches: batches, ProduceRequest: kmsg.ProduceRequest{
		Version:       e.version,
		TransactionID: e.txnID,
		Acks:          int16(e.conf.Producer.RequiredAcks),
		TimeoutMillis: int32(min(e.conf.Producer.Timeout.Milliseconds(), math.MaxInt32)),
	}}
	for i := range batches {
		if batches[i].TopicID == [16]byte{} {
			r.Version = min(r.Version, lastNamedProduce)
		}
	}
	e.included = e.included[:0]
	return r
}

// Sizes describes the topics of the latest request, once that has been appended.
func (e *ProduceEncoder) Sizes() []*TopicSizes { return e.included }

// AppendTo implements kmsg.Request.
func (r *ProduceRequest) AppendTo(dst []byte) []byte {
	e, be, format := r.encoder, binary.BigEndian, layout{flexible: r.IsFlexible()}
	if size := e.groupByTopic(r.batches); e.codec == nil {
		dst = slices.Grow(dst, size)
	}
	dst = format.appendString(dst, r.TransactionID)
	dst = be.AppendUint32(be.AppendUint16(dst, uint16(r.Acks)), uint32(r.TimeoutMillis))
	dst = format.appendLength(dst, len(e.included))
	for _, topic := range e.included {
		if r.Version > lastNamedProduce {
			dst = append(dst, topic.members[0].TopicID[:]...)
		} else {
			dst = format.appendString(dst, &topic.Topic)
		}
		dst = format.appendLength(dst, len(topic.members))
		for _, b := range topic.members {
			dst = format.appendNoTags(e.appendBatch(be.AppendUint32(dst, uint32(b.Partition)), format, topic, b))
		}
		dst = format.appendNoTags(dst)
		clear(topic.members)
		topic.members = topic.members[:0]
	}
	return format.appendNoTags(dst)
}

// groupByTopic fills e.included, and returns the batches' size.
func (e *ProduceEncoder) groupByTopic(batches []Batch) (size int) {
	var topic *TopicSizes
	for i := range batches {
		b := &batches[i]
		if topic == nil || topic.Topic != b.Topic {
			topic = e.topic(b.Topic)
		}
		if len(topic.members) == 0 {
			topic.Records, topic.Batches = 0, topic.Batches[:0]
			e.included = append(e.included, topic)
		}
		topic.members = append(topic.members, b)
		size += b.Size
	}
	return size
}

func (e *ProduceEncoder) topic(name string) *TopicSizes {
	topic := e.topics[name]
	if topic == nil {
		topic = &TopicSizes{Topic: name, Number: len(e.topics)}
		e.topics[name] = topic
	}
	return topic
}

// appendBatch writes b behind its length. That is known only afterwards, and if it
// needs another number of bytes than were left for it, the batch is moved.
func (e *ProduceEncoder) appendBatch(dst []byte, format layout, topic *TopicSizes, b *Batch) []byte {
	var room [binary.MaxVarintLen32]byte
	lengthAt, start := len(dst), len(dst)+e.lengthBytes
	w := recordbatch.Begin(append(dst, room[:e.lengthBytes]...))
	for i := range b.Records {
		r := &b.Records[i]
		key, value := r.Message.Fields()
		w.Add(r.Timestamp, key, value, r.Message.Source.Headers)
	}
	ratio := w.Compress(e.codec)
	dst = w.End(recordbatch.Producer{
		ID: b.Header.ID, Epoch: b.Header.Epoch, Sequence: b.Header.Sequence, Transactional: e.txnID != nil,
	})
	b.Stored = len(dst) - start
	topic.Records += len(b.Records)
	topic.Batches = append(topic.Batches, BatchSize{Bytes: b.Stored, RatioPercent: ratio})

	length := format.appendLength(room[:0], b.Stored)
	if len(length) != e.lengthBytes {
		e.lengthBytes = len(length)
		return slices.Replace(dst, lengthAt, start, length...)
	}
	copy(dst[lengthAt:], length)
	return dst
}

// layout is how a version writes lengths. A flexible one has varints, and tagged fields (KIP-482).
type layout struct{ flexible bool }

// appendLength appends that of an array, or of bytes.
func (l layout) appendLength(dst []byte, n int) []byte {
	if l.flexible {
		return binary.AppendUvarint(dst, uint64(n+1))
	}
	return binary.BigEndian.AppendUint32(dst, uint32(n))
}

func (l layout) appendString(dst []byte, s *string) []byte {
	text, n := "", -1
	if s != nil {
		text, n = *s, len(*s)
	}
	if l.flexible {
		return append(l.appendLength(dst, n), text...)
	}
	return append(binary.BigEndian.AppendUint16(dst, uint16(n)), text...)
}

func (l layout) appendNoTags(dst []byte) []byte {
	if l.flexible {
		return append(dst, 0)
	}
	return dst
}

package protocol

import (
	"math"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/message"
	"github.com/saramapipe/saramapipe/internal/recordbatch"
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

	// Scratch for one request.
	included []*TopicSizes
	batches  []encodedBatch
}

// TopicSizes describes one topic's part of a request.
type TopicSizes struct {
	Topic   string
	Records int
	Batches []BatchSize

	index int // in the request
	id    [16]byte
}

// BatchSize describes one encoded batch.
type BatchSize struct {
	Bytes int
	// RatioPercent is 100 * the records' size before compression / their size after.
	RatioPercent int
}

type encodedBatch struct {
	topic int // the index in the request
	end   int // the offset in the buffer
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

// Encode returns a request whose record bytes lie in scratch, which must be
// empty, and the sizes of its topics, which are valid until the next call.
func (e *ProduceEncoder) Encode(batches []Batch, scratch *Buffer) (*kmsg.ProduceRequest, []*TopicSizes) {
	request := &kmsg.ProduceRequest{
		Version:       e.version,
		TransactionID: e.txnID,
		Acks:          int16(e.conf.Producer.RequiredAcks),
		TimeoutMillis: int32(min(e.conf.Producer.Timeout.Milliseconds(), math.MaxInt32)),
	}
	for _, topic := range e.included {
		topic.Records, topic.Batches = 0, topic.Batches[:0]
	}
	e.included, e.batches = e.included[:0], e.batches[:0]

	for i := range batches {
		b := &batches[i]
		if b.TopicID == [16]byte{} {
			request.Version = min(request.Version, lastNamedProduce)
		}
		topic := e.topic(b.Topic)
		if len(topic.Batches) == 0 {
			topic.index, topic.id = len(e.included), b.TopicID
			e.included = append(e.included, topic)
		}
		topic.Records += len(b.Records)
		topic.Batches = append(topic.Batches, e.appendBatch(scratch, b))
		e.batches = append(e.batches, encodedBatch{topic.index, len(scratch.Bytes)})
	}

	request.Topics = make([]kmsg.ProduceRequestTopic, len(e.included))
	partitions := make([]kmsg.ProduceRequestTopicPartition, len(batches))
	for i, topic := range e.included {
		count := len(topic.Batches)
		request.Topics[i] = kmsg.ProduceRequestTopic{Topic: topic.Topic, TopicID: topic.id, Partitions: partitions[:0:count]}
		partitions = partitions[count:]
	}
	// The buffer is sliced only now, since growing it moves its bytes.
	start := 0
	for i, batch := range e.batches {
		topic := &request.Topics[batch.topic]
		topic.Partitions = append(topic.Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: batches[i].Partition, Records: scratch.Bytes[start:batch.end]})
		start = batch.end
	}
	return request, e.included
}

func (e *ProduceEncoder) topic(name string) *TopicSizes {
	topic := e.topics[name]
	if topic == nil {
		topic = &TopicSizes{Topic: name}
		e.topics[name] = topic
	}
	return topic
}

func (e *ProduceEncoder) appendBatch(scratch *Buffer, b *Batch) BatchSize {
	start := len(scratch.Bytes)
	w := recordbatch.Begin(scratch.Bytes)
	for i := range b.Records {
		r := &b.Records[i]
		key, value := r.Message.Fields()
		w.Add(r.Timestamp, key, value, r.Message.Source.Headers)
	}
	ratio := w.Compress(e.codec)
	scratch.Bytes = w.End(recordbatch.Producer{
		ID: b.Header.ID, Epoch: b.Header.Epoch, Sequence: b.Header.Sequence, Transactional: e.txnID != nil,
	})
	b.Stored = len(scratch.Bytes) - start
	return BatchSize{Bytes: b.Stored, RatioPercent: ratio}
}

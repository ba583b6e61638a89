package saramapipe

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/recordbatch"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// produceEncoder turns flights into Produce requests.
type produceEncoder struct {
	settings *settings
	version  int16
	txnID    *string // nil without transactions
	overall  *recordMetrics
	topics   map[string]*encodedTopic

	// Scratch for one request.
	included []*encodedTopic
	batches  []encodedBatch
}

type encodedBatch struct {
	topic *encodedTopic
	end   int // in the buffer
}

// encodedTopic is a topic's metrics, and its part in the request at hand.
type encodedTopic struct {
	metrics          *recordMetrics
	index            int
	batches, records int // 0 if it has no part
}

func newProduceEncoder(s *settings, t *transactor) produceEncoder {
	e := produceEncoder{
		settings: s,
		version:  produceCeiling(s.sarama),
		overall:  newRecordMetrics(s.metrics, ""),
		topics:   map[string]*encodedTopic{},
	}
	if t != nil {
		e.txnID = new(t.id())
		if t.state.Protocol != txn.Implicit {
			e.version = min(e.version, firstImplicitProduce-1)
		}
	}
	return e
}

// encode returns a request whose record bytes lie in scratch.
func (e *produceEncoder) encode(attempts []engine.RequestBatch[message], scratch *buffer) *kmsg.ProduceRequest {
	producer := &e.settings.sarama.Producer
	request := &kmsg.ProduceRequest{
		Version:       e.version,
		TransactionID: e.txnID,
		Acks:          int16(producer.RequiredAcks),
		TimeoutMillis: int32(min(producer.Timeout.Milliseconds(), math.MaxInt32)),
	}
	e.included, e.batches = e.included[:0], e.batches[:0]
	e.overall.beginRequest()
	for i := range attempts {
		a := &attempts[i]
		if a.TopicID == [16]byte{} {
			request.Version = min(request.Version, lastNamedProduce)
		}
		topic := e.topic(a.Topic)
		if topic.records == 0 {
			topic.index = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: a.Topic, TopicID: a.TopicID})
			e.included = append(e.included, topic)
			topic.metrics.beginRequest()
		}
		topic.batches++
		topic.records += len(a.Records)
		e.appendBatch(scratch, a, topic.metrics)
		e.batches = append(e.batches, encodedBatch{topic, len(scratch.bytes)})
	}

	// Only now has the buffer stopped moving.
	start := 0
	for _, topic := range e.included {
		request.Topics[topic.index].Partitions = make([]kmsg.ProduceRequestTopicPartition, 0, topic.batches)
	}
	for i, batch := range e.batches {
		topic := &request.Topics[batch.topic.index]
		topic.Partitions = append(topic.Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: attempts[i].Partition, Records: scratch.bytes[start:batch.end]})
		start = batch.end
	}

	total := 0
	for _, topic := range e.included {
		topic.metrics.requestSent(topic.records)
		total, topic.batches, topic.records = total+topic.records, 0, 0
	}
	e.overall.requestSent(total)
	return request
}

func (e *produceEncoder) topic(name string) *encodedTopic {
	topic := e.topics[name]
	if topic == nil {
		topic = &encodedTopic{metrics: newRecordMetrics(e.settings.metrics, forTopic(name))}
		e.topics[name] = topic
	}
	return topic
}

func (e *produceEncoder) appendBatch(scratch *buffer, a *engine.RequestBatch[message], topic *recordMetrics) {
	start := len(scratch.bytes)
	w := recordbatch.Begin(scratch.bytes)
	for i := range a.Records {
		r := &a.Records[i]
		w.Add(r.Timestamp, r.Message.key, r.Message.value, r.Message.source.Headers)
	}
	ratio := w.Compress(e.settings.codec)
	scratch.bytes = w.End(recordbatch.Producer{
		ID: a.Header.ID, Epoch: a.Header.Epoch, Sequence: a.Header.Sequence, Transactional: e.txnID != nil,
	})

	e.overall.batchSent(len(scratch.bytes)-start, ratio)
	topic.batchSent(len(scratch.bytes)-start, ratio)
}

package saramapipe

import (
	"math"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/recordbatch"
)

// produceEncoder turns flights into Produce requests.
type produceEncoder struct {
	conf       *sarama.Config
	version    int16
	topicIndex map[string]int // scratch: where each topic stands in the request
	ends       []int          // scratch: where each batch ends
}

func newProduceEncoder(conf *sarama.Config) produceEncoder {
	return produceEncoder{conf: conf, version: produceCeilings.at(conf.Version), topicIndex: map[string]int{}}
}

// encode returns a request whose record bytes lie in scratch.
func (e *produceEncoder) encode(attempts []engine.Attempt[message], scratch *buffer) *kmsg.ProduceRequest {
	e.ends = e.ends[:0]
	for i := range attempts {
		scratch.bytes = appendBatch(scratch.bytes, &attempts[i])
		e.ends = append(e.ends, len(scratch.bytes))
	}

	request := &kmsg.ProduceRequest{
		Version:       e.version,
		Acks:          int16(e.conf.Producer.RequiredAcks),
		TimeoutMillis: int32(min(e.conf.Producer.Timeout.Milliseconds(), math.MaxInt32)),
	}
	clear(e.topicIndex)
	start := 0
	for i := range attempts {
		a := &attempts[i]
		at, ok := e.topicIndex[a.Topic]
		if !ok {
			at = len(request.Topics)
			e.topicIndex[a.Topic] = at
			request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: a.Topic, TopicID: a.TopicID})
		}
		if a.TopicID == [16]byte{} {
			request.Version = min(request.Version, lastNamedProduce)
		}
		topic := &request.Topics[at]
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{
			Partition: a.Partition,
			Records:   scratch.bytes[start:e.ends[i]],
		})
		start = e.ends[i]
	}
	return request
}

func appendBatch(buf []byte, a *engine.Attempt[message]) []byte {
	w := recordbatch.Begin(buf)
	for i := range a.Records {
		r := &a.Records[i]
		w.Add(r.Timestamp, r.Message.key, r.Message.value, r.Message.source.Headers)
	}
	return w.End(recordbatch.Producer{ID: a.Stamp.ProducerID, Epoch: a.Stamp.Epoch, Sequence: a.Stamp.Sequence})
}

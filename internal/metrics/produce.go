package metrics

import (
	"math/bits"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

// Produce records sarama's metrics of the records in Produce requests. It is not
// safe for concurrent use.
type Produce struct {
	registry *Registry
	overall  produceNames
	topics   map[string]*produceNames
}

type produceNames struct{ sendRate, perRequest, batchSize, compressionRatio string }

func newProduceNames(suffix string) produceNames {
	return produceNames{
		sendRate:         "record-send-rate" + suffix,
		perRequest:       "records-per-request" + suffix,
		batchSize:        "batch-size" + suffix,
		compressionRatio: "compression-ratio" + suffix,
	}
}

// NewProduce returns the metrics for one connection's writer.
func NewProduce(r *Registry) *Produce {
	return &Produce{registry: r, overall: newProduceNames(""), topics: map[string]*produceNames{}}
}

// RequestEncoded records one request, overall and for each of its topics.
func (m *Produce) RequestEncoded(topics []*protocol.TopicSizes) {
	if m.registry == nil {
		return
	}
	m.record(&m.overall, topics)
	for i, topic := range topics {
		names := m.topics[topic.Topic]
		if names == nil {
			names = new(newProduceNames(forTopic(topic.Topic)))
			m.topics[topic.Topic] = names
		}
		m.record(names, topics[i:i+1])
	}
}

func (m *Produce) record(names *produceNames, topics []*protocol.TopicSizes) {
	sizes, ratios := m.registry.histogram(names.batchSize), m.registry.histogram(names.compressionRatio)
	records := 0
	for _, topic := range topics {
		records += topic.Records
		for _, batch := range topic.Batches {
			// Sarama counts the partition's index and the batch's varint length too.
			framing := 4 + (bits.Len(uint(batch.Bytes+1))+6)/7
			sizes.Update(int64(batch.Bytes + framing))
			ratios.Update(int64(batch.RatioPercent))
		}
	}
	m.registry.meter(names.sendRate).Mark(int64(records))
	m.registry.histogram(names.perRequest).Update(int64(records))
}

package metrics

import (
	"math/bits"
	"time"

	gometrics "github.com/rcrowley/go-metrics"

	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// rebindGap is how long a topic's metric that was unregistered alone can go unnoticed.
const rebindGap = time.Second

// Produce records sarama's metrics of the records in Produce requests. It is not
// safe for concurrent use.
//
// A request may hold a thousand topics, so only the overall metrics are bound anew for
// each. Whoever unregisters a topic's on closing takes those away too.
type Produce struct {
	registry *Registry
	overall  produceMetrics
	topics   []produceMetrics // by their Number
	epoch    int              // rises when the topics' metrics have to be bound again
	epochAt  mono.Time

	sizes, ratios []int64 // scratch
}

type produceMetrics struct {
	names produceNames
	epoch int // of their binding

	sendRate                                gometrics.Meter
	perRequest, batchSize, compressionRatio histogram
}

type produceNames struct{ sendRate, perRequest, batchSize, compressionRatio string }

func newProduceMetrics(suffix string) produceMetrics {
	return produceMetrics{names: produceNames{
		sendRate:         "record-send-rate" + suffix,
		perRequest:       "records-per-request" + suffix,
		batchSize:        "batch-size" + suffix,
		compressionRatio: "compression-ratio" + suffix,
	}}
}

// NewProduce returns the metrics for one connection's writer.
func NewProduce(r *Registry) *Produce {
	return &Produce{registry: r, overall: newProduceMetrics("")}
}

// RequestEncoded records one request, overall and for each of its topics. All must come from one encoder.
func (m *Produce) RequestEncoded(topics []*protocol.TopicSizes) {
	if m.registry == nil {
		return
	}
	now := mono.Now()
	if replaced := m.overall.bind(m.registry); replaced || now.Sub(m.epochAt) >= rebindGap {
		m.epoch, m.epochAt = m.epoch+1, now
	}
	m.sizes, m.ratios = m.sizes[:0], m.ratios[:0]
	records := 0
	for _, topic := range topics {
		from := len(m.sizes)
		for _, batch := range topic.Batches {
			// Sarama counts the partition's index and the batch's varint length too.
			framing := 4 + (bits.Len(uint(batch.Bytes+1))+6)/7
			m.sizes, m.ratios = append(m.sizes, int64(batch.Bytes+framing)), append(m.ratios, int64(batch.RatioPercent))
		}
		m.topic(topic).record(topic.Records, m.sizes[from:], m.ratios[from:], now)
		records += topic.Records
	}
	m.overall.record(records, m.sizes, m.ratios, now)
}

func (m *Produce) topic(sizes *protocol.TopicSizes) *produceMetrics {
	if missing := sizes.Number + 1 - len(m.topics); missing > 0 {
		m.topics = append(m.topics, make([]produceMetrics, missing)...)
	}
	topic := &m.topics[sizes.Number]
	if topic.sendRate == nil {
		*topic = newProduceMetrics(forTopic(sizes.Topic))
	}
	if topic.epoch != m.epoch {
		topic.epoch = m.epoch
		topic.bind(m.registry)
	}
	return topic
}

// bind reports whether the registry has another meter than at the last call. One of
// the user's own type need not be comparable, and always counts as another.
func (m *produceMetrics) bind(r *Registry) (replaced bool) {
	before, standard := m.sendRate.(*gometrics.StandardMeter)
	m.sendRate, m.perRequest = r.meter(m.names.sendRate), histogramOf(r.histogram(m.names.perRequest))
	m.batchSize, m.compressionRatio = histogramOf(r.histogram(m.names.batchSize)), histogramOf(r.histogram(m.names.compressionRatio))
	return !standard || m.sendRate != before
}

func (m *produceMetrics) record(records int, sizes, ratios []int64, now mono.Time) {
	m.sendRate.Mark(int64(records))
	m.perRequest.updateAll(now, int64(records))
	m.batchSize.updateAll(now, sizes...)
	m.compressionRatio.updateAll(now, ratios...)
}

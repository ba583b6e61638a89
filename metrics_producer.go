package saramapipe

import (
	"math/bits"
	"time"

	"github.com/rcrowley/go-metrics"
)

// sampleEvery is how often a producer's Stats are copied into its metrics.
const sampleEvery = time.Second

// recordMetrics are sarama's metrics of the records in requests, overall or for
// one topic.
type recordMetrics struct {
	*registry
	sendRate, perRequest, batchSize, compressionRatio string
	sizes, ratios                                     metrics.Histogram // for the request at hand
}

func newRecordMetrics(r *registry, suffix string) *recordMetrics {
	return &recordMetrics{
		registry:         r,
		sendRate:         "record-send-rate" + suffix,
		perRequest:       "records-per-request" + suffix,
		batchSize:        "batch-size" + suffix,
		compressionRatio: "compression-ratio" + suffix,
	}
}

// beginRequest looks up what is needed for each batch.
func (m *recordMetrics) beginRequest() {
	m.sizes, m.ratios = m.histogram(m.batchSize), m.histogram(m.compressionRatio)
}

func (m *recordMetrics) batchSent(size, ratioPercent int) {
	// Sarama counts the partition's number and the batch's varint length too.
	framing := 4 + (bits.Len(uint(size+1))+6)/7
	m.sizes.Update(int64(size + framing))
	m.ratios.Update(int64(ratioPercent))
}

func (m *recordMetrics) requestSent(records int) {
	m.meter(m.sendRate).Mark(int64(records))
	m.histogram(m.perRequest).Update(int64(records))
}

// keepMetrics is the goroutine that publishes the pipeline's own metrics, off
// the path of the records.
func (p *Producer) keepMetrics() {
	r := p.settings.metrics
	var before map[string]int64
	for {
		stats := p.Stats()
		totals := map[string]int64{"pipeline-retries": stats.Retries, "pipeline-epoch-bumps": stats.EpochBumps}
		windows := map[int32]int64{}
		for _, c := range stats.Connections {
			totals["pipeline-timeouts"] += c.Timeouts
			totals["pipeline-reconnects"] += c.Reconnects
			windows[c.Broker] += int64(c.Window)
			r.gauge("pipeline-round-trip-in-us" + forBroker(c.Broker)).Update(c.BaseRTT.Microseconds())
		}
		for broker, window := range windows {
			r.gauge("pipeline-window" + forBroker(broker)).Update(window)
		}
		r.gauge("pipeline-buffered-bytes").Update(int64(stats.BufferedBytes))
		for name, total := range totals {
			r.counter(name).Inc(total - before[name])
		}
		before = totals
		if !sleep(p.ctx, sampleEvery) {
			return
		}
	}
}

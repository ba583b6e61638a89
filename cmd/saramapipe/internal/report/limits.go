package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/saramapipe/saramapipe"
)

// limitAdvice leaves out LimitPrice, which is usual for a steady stream and is what the table weighs.
var limitAdvice = []struct {
	limit  saramapipe.Limit
	advice string
}{
	{saramapipe.LimitWindow, "the window was full, and the broker could take more; raise --max-in-flight"},
	{saramapipe.LimitBroker, "records waited for the broker, its replication or the network"},
	{saramapipe.LimitBuffer, "the buffer was full; raise --max-buffered-bytes"},
	{saramapipe.LimitThrottle, "the broker enforced a quota; if it is on requests, try --max-request-rate"},
	{saramapipe.LimitRetry, "records waited for retries"},
}

// limits describes what held the producers back, and what limits the figures' worth.
func (r Report) limits() []string {
	found := []string{}
	var partitions int
	for _, l := range r.Leaders {
		partitions += l.Partitions
	}
	for _, l := range r.Leaders {
		found = append(found, r.limitsInStats(l.ID)...)
		inFlight := float64(r.Rate) * r.bytesSent() * float64(l.Partitions) / float64(partitions) * l.RoundTripMS / 1000
		const kafkaDefault = 102400
		switch {
		case l.ReceiveBuffer > 0 && inFlight > float64(l.ReceiveBuffer):
			found = append(found, fmt.Sprintf("Broker %d has socket.receive.buffer.bytes=%d, but this load needs %.0f bytes in flight. That caps each connection; raise it on the broker, or set it to -1.",
				l.ID, l.ReceiveBuffer, inFlight))
		case l.ReceiveBuffer == 0 && inFlight > kafkaDefault:
			found = append(found, fmt.Sprintf("Broker %d does not show its socket.receive.buffer.bytes. This load needs %.0f bytes in flight, more than Kafka's default of %d.",
				l.ID, inFlight, kafkaDefault))
		}
	}
	if slices.ContainsFunc(r.all(), func(m Measurement) bool { return m.Throttles > 0 }) {
		found = append(found, "A broker averages a quota over many seconds, so one producer's traffic may have got the next one throttled. Try a longer --warm-up.")
	}
	if needed := r.recordsBatchedAtOnce(partitions); r.Settings.Compression != "none" && r.Settings.SampleRecords > 0 && r.Settings.SampleRecords < needed {
		found = append(found, fmt.Sprintf("The %d records repeat within a batch, so they compress better than real ones. Give a --sample of at least %d.",
			r.Settings.SampleRecords, needed))
	}
	return found
}

func (r Report) limitsInStats(broker int32) (found []string) {
	for _, known := range limitAdvice {
		if limited := r.labels(func(m Measurement) bool { return m.Limits[broker] == known.limit }); limited != "" {
			found = append(found, fmt.Sprintf("Broker %d limited %s (%s): %s.", broker, limited, known.limit, known.advice))
		}
	}
	return found
}

// labels lists the producers that match.
func (r Report) labels(match func(Measurement) bool) string {
	var labels []string
	for _, m := range r.all() {
		if match(m) {
			labels = append(labels, m.Label())
		}
	}
	return strings.Join(labels, "; ")
}

// bytesSent is what a record takes on the link with sarama, after compression.
func (r Report) bytesSent() float64 {
	if len(r.Producers) == 0 || r.Producers[0].SentBytes == 0 {
		return float64(r.Size)
	}
	return r.Producers[0].SentBytes
}

// recordsBatchedAtOnce is how many records in a row are spread over one batch for each partition.
func (r Report) recordsBatchedAtOnce(partitions int) int {
	if len(r.Producers) == 0 || r.Producers[0].RecordsPerBatch < 2 {
		return 0
	}
	return int(r.Producers[0].RecordsPerBatch * float64(partitions))
}

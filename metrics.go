package saramapipe

import (
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rcrowley/go-metrics"
)

// The histograms' sample is sarama's: biased to the last five minutes.
const (
	reservoirSize  = 1028
	reservoirAlpha = 0.015
)

// registry is our use of the user's metrics registry. Closing any sarama.Broker
// unregisters and stops the metrics that it shares with us, so a metric is
// looked up each time and never kept. A nil registry records nothing.
type registry struct {
	shared metrics.Registry

	mu      sync.Mutex
	created map[string]struct{}
}

func newRegistry(shared metrics.Registry) *registry {
	if shared == nil || metrics.UseNilMetrics {
		return nil
	}
	return &registry{shared: shared, created: map[string]struct{}{}}
}

// metric returns what is registered under name, and registers it if need be. If
// the user has put something else there, it returns none.
func metric[M any](r *registry, name string, create func() M, none M) M {
	if r == nil {
		return none
	}
	found := r.shared.Get(name)
	if found == nil {
		found = r.shared.GetOrRegister(name, create)
		r.mu.Lock()
		r.created[name] = struct{}{}
		r.mu.Unlock()
	}
	if m, ok := found.(M); ok {
		return m
	}
	return none
}

func (r *registry) meter(name string) metrics.Meter {
	return metric[metrics.Meter](r, name, metrics.NewMeter, metrics.NilMeter{})
}

func (r *registry) counter(name string) metrics.Counter {
	return metric[metrics.Counter](r, name, metrics.NewCounter, metrics.NilCounter{})
}

func (r *registry) gauge(name string) metrics.Gauge {
	return metric[metrics.Gauge](r, name, metrics.NewGauge, metrics.NilGauge{})
}

func (r *registry) histogram(name string) metrics.Histogram {
	return metric[metrics.Histogram](r, name, newHistogram, metrics.NilHistogram{})
}

func newHistogram() metrics.Histogram {
	return metrics.NewHistogram(metrics.NewExpDecaySample(reservoirSize, reservoirAlpha))
}

// close unregisters what we registered. Nothing may record any more.
func (r *registry) close() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.created {
		r.shared.Unregister(name)
	}
	clear(r.created)
}

func forBroker(id int32) string    { return "-for-broker-" + strconv.Itoa(int(id)) }
func forTopic(topic string) string { return "-for-topic-" + strings.ReplaceAll(topic, ".", "_") }

// wireMetrics are sarama's metrics of a connection.
type wireMetrics struct {
	*registry
	scopes   []wireNames // overall, and for the broker if it is known
	throttle string      // for the broker only
}

type wireNames struct {
	suffix                                        string
	requests, bytesOut, requestSize, inFlight     string
	responses, bytesIn, responseSize, latencyInMs string
}

// noBroker stands for a connection that knows only an address.
const noBroker = -1

func newWireMetrics(r *registry, brokerID int32) *wireMetrics {
	m := &wireMetrics{registry: r}
	if r == nil {
		return m
	}
	suffixes := []string{""}
	if brokerID != noBroker {
		suffixes = append(suffixes, forBroker(brokerID))
		m.throttle = "throttle-time-in-ms" + forBroker(brokerID)
	}
	for _, s := range suffixes {
		m.scopes = append(m.scopes, wireNames{
			suffix:   s,
			requests: "request-rate" + s, bytesOut: "outgoing-byte-rate" + s,
			requestSize: "request-size" + s, inFlight: "requests-in-flight" + s,
			responses: "response-rate" + s, bytesIn: "incoming-byte-rate" + s,
			responseSize: "response-size" + s, latencyInMs: "request-latency-in-ms" + s,
		})
	}
	return m
}

// connected registers the metrics that dashboards expect before they have a value.
func (m *wireMetrics) connected() {
	for _, names := range m.scopes {
		m.meter(names.responses)
		m.meter(names.bytesIn)
		m.histogram(names.responseSize)
	}
	if m.throttle != "" {
		m.histogram(m.throttle)
	}
}

// requestMark is what a call remembers for its end. It holds the counters that
// it raised, since the names may lead to others by then.
type requestMark struct {
	began    time.Time
	inFlight [2]metrics.Counter
}

func (m *wireMetrics) requestBegan(now time.Time) requestMark {
	mark := requestMark{began: now}
	for i := range m.scopes {
		mark.inFlight[i] = m.counter(m.scopes[i].inFlight)
		mark.inFlight[i].Inc(1)
	}
	return mark
}

func (m *wireMetrics) requestWritten(key int16, size int) {
	for i := range m.scopes {
		names := &m.scopes[i]
		m.meter(names.requests).Mark(1)
		m.meter(names.bytesOut).Mark(int64(size))
		m.histogram(names.requestSize).Update(int64(size))
		m.meter("protocol-requests-rate-" + strconv.Itoa(int(key)) + names.suffix).Mark(1)
	}
}

func (m *wireMetrics) responseRead(size int, throttle time.Duration) {
	for i := range m.scopes {
		names := &m.scopes[i]
		m.meter(names.responses).Mark(1)
		m.meter(names.bytesIn).Mark(int64(size))
		m.histogram(names.responseSize).Update(int64(size))
	}
	if throttle > 0 && m.throttle != "" {
		m.histogram(m.throttle).Update(throttle.Milliseconds())
	}
}

func (m *wireMetrics) requestEnded(mark requestMark) {
	for i := range m.scopes {
		mark.inFlight[i].Dec(1)
		m.histogram(m.scopes[i].latencyInMs).Update(time.Since(mark.began).Milliseconds())
	}
}

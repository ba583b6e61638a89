package metrics

import (
	"strconv"
	"time"

	gometrics "github.com/rcrowley/go-metrics"
)

// Conn records sarama's metrics of one connection. It is safe for concurrent use.
type Conn struct {
	registry *Registry
	scopes   []connNames // overall, and for the broker if it is known
	throttle string      // for the broker only
}

type connNames struct {
	suffix                                        string
	requests, bytesOut, requestSize, inFlight     string
	responses, bytesIn, responseSize, latencyInMs string
}

// NoBroker stands for a connection that knows only an address.
const NoBroker = -1

// NewConn returns the metrics of a connection to a broker, or to [NoBroker].
func NewConn(r *Registry, brokerID int32) *Conn {
	m := &Conn{registry: r}
	if r == nil {
		return m
	}
	suffixes := []string{""}
	if brokerID != NoBroker {
		suffixes = append(suffixes, forBroker(brokerID))
		m.throttle = "throttle-time-in-ms" + forBroker(brokerID)
	}
	for _, s := range suffixes {
		m.scopes = append(m.scopes, connNames{
			suffix:   s,
			requests: "request-rate" + s, bytesOut: "outgoing-byte-rate" + s,
			requestSize: "request-size" + s, inFlight: "requests-in-flight" + s,
			responses: "response-rate" + s, bytesIn: "incoming-byte-rate" + s,
			responseSize: "response-size" + s, latencyInMs: "request-latency-in-ms" + s,
		})
	}
	return m
}

// Connected registers the metrics that dashboards expect before they have a value.
func (m *Conn) Connected() {
	for _, names := range m.scopes {
		m.registry.meter(names.responses)
		m.registry.meter(names.bytesIn)
		m.registry.histogram(names.responseSize)
	}
	if m.throttle != "" {
		m.registry.histogram(m.throttle)
	}
}

// Request is what a request in flight keeps for [Conn.RequestEnded]. It holds the
// counters that it raised, since their names may be registered anew meanwhile.
type Request struct {
	began    time.Time
	inFlight [2]gometrics.Counter
}

// RequestBegan counts a request as in flight until [Conn.RequestEnded].
func (m *Conn) RequestBegan(now time.Time) Request {
	request := Request{began: now}
	for i := range m.scopes {
		request.inFlight[i] = m.registry.counter(m.scopes[i].inFlight)
		request.inFlight[i].Inc(1)
	}
	return request
}

// RequestWritten records the bytes of a request with the given API key, unless that is negative.
func (m *Conn) RequestWritten(key int16, size int) {
	for i := range m.scopes {
		names := &m.scopes[i]
		m.registry.meter(names.requests).Mark(1)
		m.registry.meter(names.bytesOut).Mark(int64(size))
		m.registry.histogram(names.requestSize).Update(int64(size))
		if key >= 0 {
			m.registry.meter("protocol-requests-rate-" + strconv.Itoa(int(key)) + names.suffix).Mark(1)
		}
	}
}

// HandshakeRead records the response to such a request.
func (m *Conn) HandshakeRead(size int, latency time.Duration) {
	m.ResponseRead(size, 0)
	for _, names := range m.scopes {
		m.registry.histogram(names.latencyInMs).Update(latency.Milliseconds())
	}
}

// ResponseRead records a response and the throttle that it asks for.
func (m *Conn) ResponseRead(size int, throttle time.Duration) {
	for i := range m.scopes {
		names := &m.scopes[i]
		m.registry.meter(names.responses).Mark(1)
		m.registry.meter(names.bytesIn).Mark(int64(size))
		m.registry.histogram(names.responseSize).Update(int64(size))
	}
	if throttle > 0 && m.throttle != "" {
		m.registry.histogram(m.throttle).Update(throttle.Milliseconds())
	}
}

// RequestEnded records the latency of a request, whatever its outcome.
func (m *Conn) RequestEnded(request Request) {
	for i := range m.scopes {
		request.inFlight[i].Dec(1)
		m.registry.histogram(m.scopes[i].latencyInMs).Update(time.Since(request.began).Milliseconds())
	}
}

package metrics

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	gometrics "github.com/rcrowley/go-metrics"
)

// Conn records sarama's metrics of one connection. It is safe for concurrent use.
type Conn struct {
	registry *Registry
	names    atomic.Pointer[connScopes]

	mu sync.Mutex // guards earlyKeys
	// earlyKeys counts the handshakes' requests by API key while the broker is not known.
	earlyKeys map[int16]int64
}

type connScopes struct {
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
	c := &Conn{registry: r}
	c.Identify(brokerID)
	return c
}

// Identify has the requests from now on count for a broker too. So does the login that they rely on.
func (m *Conn) Identify(brokerID int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := new(connScopes)
	defer m.names.Store(next)
	if m.registry == nil {
		return
	}
	suffixes := []string{""}
	if brokerID != NoBroker {
		suffixes = append(suffixes, forBroker(brokerID))
		next.throttle = "throttle-time-in-ms" + forBroker(brokerID)
		for key, count := range m.earlyKeys {
			m.keyMeter(key, forBroker(brokerID)).Mark(count)
		}
		m.earlyKeys = nil
	}
	for _, s := range suffixes {
		next.scopes = append(next.scopes, connNames{
			suffix:   s,
			requests: "request-rate" + s, bytesOut: "outgoing-byte-rate" + s,
			requestSize: "request-size" + s, inFlight: "requests-in-flight" + s,
			responses: "response-rate" + s, bytesIn: "incoming-byte-rate" + s,
			responseSize: "response-size" + s, latencyInMs: "request-latency-in-ms" + s,
		})
	}
}

// Connected registers the metrics that dashboards expect before they have a value.
func (m *Conn) Connected() {
	current := m.names.Load()
	for _, names := range current.scopes {
		m.registry.meter(names.responses)
		m.registry.meter(names.bytesIn)
		m.registry.histogram(names.responseSize)
	}
	if current.throttle != "" {
		m.registry.histogram(current.throttle)
	}
}

// Request is what a request in flight keeps for [Conn.RequestEnded]. It holds the
// counters that it raised, since their names may be registered anew meanwhile.
type Request struct {
	began    time.Time
	scopes   []connNames
	inFlight [2]gometrics.Counter
}

// RequestBegan counts a request as in flight until [Conn.RequestEnded].
func (m *Conn) RequestBegan(now time.Time) Request {
	request := Request{began: now, scopes: m.names.Load().scopes}
	for i := range request.scopes {
		request.inFlight[i] = m.registry.counter(request.scopes[i].inFlight)
		request.inFlight[i].Inc(1)
	}
	return request
}

// RequestWritten records the bytes of a request with the given API key, unless that is negative.
func (m *Conn) RequestWritten(key int16, size int) {
	scopes := m.names.Load().scopes
	for i := range scopes {
		names := &scopes[i]
		m.registry.meter(names.requests).Mark(1)
		m.registry.meter(names.bytesOut).Mark(int64(size))
		m.registry.histogram(names.requestSize).Update(int64(size))
		if key >= 0 {
			m.keyMeter(key, names.suffix).Mark(1)
		}
	}
}

func (m *Conn) keyMeter(key int16, suffix string) gometrics.Meter {
	return m.registry.meter("protocol-requests-rate-" + strconv.Itoa(int(key)) + suffix)
}

// HandshakeWritten is RequestWritten for a request of ApiVersions or of a login.
func (m *Conn) HandshakeWritten(key int16, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.RequestWritten(key, size); key >= 0 && len(m.names.Load().scopes) == 1 {
		if m.earlyKeys == nil {
			m.earlyKeys = map[int16]int64{}
		}
		m.earlyKeys[key]++
	}
}

// HandshakeRead records the response to such a request.
func (m *Conn) HandshakeRead(size int, latency time.Duration) {
	m.ResponseRead(size, 0)
	for _, names := range m.names.Load().scopes {
		m.registry.histogram(names.latencyInMs).Update(latency.Milliseconds())
	}
}

// ResponseRead records a response and the throttle that it asks for.
func (m *Conn) ResponseRead(size int, throttle time.Duration) {
	current := m.names.Load()
	for i := range current.scopes {
		names := &current.scopes[i]
		m.registry.meter(names.responses).Mark(1)
		m.registry.meter(names.bytesIn).Mark(int64(size))
		m.registry.histogram(names.responseSize).Update(int64(size))
	}
	if throttle > 0 && current.throttle != "" {
		m.registry.histogram(current.throttle).Update(throttle.Milliseconds())
	}
}

// RequestEnded records the latency of a request, whatever its outcome.
func (m *Conn) RequestEnded(request Request) {
	for i := range request.scopes {
		request.inFlight[i].Dec(1)
		m.registry.histogram(request.scopes[i].latencyInMs).Update(time.Since(request.began).Milliseconds())
	}
}

// Package metrics records sarama's producer metrics, under sarama's names, and the
// pipeline's own, in the user's MetricRegistry.
package metrics

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	gometrics "github.com/rcrowley/go-metrics"
)

// Registry is our use of the user's metrics registry. Closing any sarama.Broker
// unregisters and stops the metrics that it shares with us, so a metric is
// fetched each time, or checked as in [Produce]. A nil Registry records nothing.
type Registry struct {
	shared gometrics.Registry

	mu      sync.Mutex // guards created
	created map[string]struct{}
}

// NewRegistry returns nil if metrics are turned off.
func NewRegistry(shared gometrics.Registry) *Registry {
	if shared == nil || gometrics.UseNilMetrics {
		return nil
	}
	return &Registry{shared: shared, created: map[string]struct{}{}}
}

// metric returns what is registered under name, and registers it if need be. If
// the user has put something else there, it returns none.
func metric[M any](r *Registry, name string, create func() M, none M) M {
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

func (r *Registry) meter(name string) gometrics.Meter {
	return metric[gometrics.Meter](r, name, gometrics.NewMeter, gometrics.NilMeter{})
}

func (r *Registry) counter(name string) gometrics.Counter {
	return metric[gometrics.Counter](r, name, gometrics.NewCounter, gometrics.NilCounter{})
}

func (r *Registry) gauge(name string) gometrics.Gauge {
	return metric[gometrics.Gauge](r, name, gometrics.NewGauge, gometrics.NilGauge{})
}

func (r *Registry) histogram(name string) gometrics.Histogram {
	return metric[gometrics.Histogram](r, name, newHistogram, gometrics.NilHistogram{})
}

// Close unregisters what we registered, unless sarama has come to use it too. Nothing may record any more.
func (r *Registry) Close() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.created {
		if !r.isSaramas(name) {
			r.shared.Unregister(name)
		}
	}
	clear(r.created)
}

// brokerMetrics are those that a sarama.Broker takes up as it connects, overall and for its ID.
var brokerMetrics = []string{
	"request-rate", "outgoing-byte-rate", "request-size", "requests-in-flight",
	"response-rate", "incoming-byte-rate", "response-size", "request-latency-in-ms",
	"throttle-time-in-ms", "protocol-requests-rate-17", "protocol-requests-rate-36",
}

// isSaramas reports whether an open sarama.Broker shares a metric. It would not register that
// again, and unregisters it when it closes. Such a broker shows in a meter that we never register.
func (r *Registry) isSaramas(name string) bool {
	base, _, _ := strings.Cut(name, brokerInfix)
	return slices.Contains(brokerMetrics, base) && r.shared.Get("consumer-fetch-rate"+name[len(base):]) != nil
}

const brokerInfix = "-for-broker-"

func forBroker(id int32) string    { return brokerInfix + strconv.Itoa(int(id)) }
func forTopic(topic string) string { return "-for-topic-" + strings.ReplaceAll(topic, ".", "_") }

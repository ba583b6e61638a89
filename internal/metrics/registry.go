// Package metrics records sarama's producer metrics, under sarama's names, and the
// pipeline's own, in the user's MetricRegistry.
package metrics

import (
	"strconv"
	"strings"
	"sync"

	gometrics "github.com/rcrowley/go-metrics"
)

// Registry is our use of the user's metrics registry. Closing any sarama.Broker
// unregisters and stops the metrics that it shares with us, so a metric is
// looked up each time, or checked as in [Produce]. A nil Registry records nothing.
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

// Close unregisters what we registered. Nothing may record any more.
func (r *Registry) Close() {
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

package metrics

import (
	"sync"

	gometrics "github.com/rcrowley/go-metrics"
)

// Producers that share a registry know nothing of each other, so what each adds to a
// gauge is kept here, for as long as it publishes.
var (
	sharedMu     sync.Mutex
	sharedGauges = map[*gometrics.StandardGauge]*sharedGauge{}
)

type sharedGauge struct {
	values  map[*shares]int64
	combine func(a, b int64) int64
}

func sum(a, b int64) int64     { return a + b }
func highest(a, b int64) int64 { return max(a, b) }

// shares is one producer's part in the gauges of a registry.
type shares struct {
	registry *Registry
	gauges   map[string]*gometrics.StandardGauge
}

func newShares(r *Registry) *shares {
	return &shares{registry: r, gauges: map[string]*gometrics.StandardGauge{}}
}

// set makes the gauge show value, combined with those of the other producers.
func (s *shares) set(name string, value int64, combine func(a, b int64) int64) {
	found := s.registry.gauge(name)
	gauge, ok := found.(*gometrics.StandardGauge)
	if !ok { // The user's own kind must not run under our lock.
		found.Update(value)
		return
	}
	sharedMu.Lock()
	defer sharedMu.Unlock()
	if old := s.gauges[name]; old != nil && old != gauge { // The name was registered anew.
		s.leave(old)
	}
	if s.gauges[name] = gauge; sharedGauges[gauge] == nil {
		sharedGauges[gauge] = &sharedGauge{values: map[*shares]int64{}, combine: combine}
	}
	sharedGauges[gauge].values[s] = value
	gauge.Update(sharedGauges[gauge].total())
}

func (s *shares) withdraw() {
	sharedMu.Lock()
	defer sharedMu.Unlock()
	for _, gauge := range s.gauges {
		s.leave(gauge)
	}
}

func (s *shares) leave(gauge *gometrics.StandardGauge) {
	shared := sharedGauges[gauge]
	if shared == nil { // It was registered under two names.
		return
	}
	delete(shared.values, s)
	gauge.Update(shared.total())
	if len(shared.values) == 0 {
		delete(sharedGauges, gauge)
	}
}

func (g *sharedGauge) total() (total int64) {
	for _, value := range g.values {
		total = g.combine(total, value)
	}
	return total
}

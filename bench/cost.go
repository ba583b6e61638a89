package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

// sizeLead is how long before the measured time the log's size is asked for, so
// that those requests show in no figure.
const sizeLead = 100 * time.Millisecond

// costMeter measures what one run costs the brokers after its warm-up.
type costMeter struct {
	topic   topic
	cpuTime func() (time.Duration, error)

	watching sync.WaitGroup
	ended    chan struct{}
	from     logSize
	cores    float64 // that the brokers kept busy
	err      error
}

func newCostMeter(topic topic, cpuTime func() (time.Duration, error)) *costMeter {
	return &costMeter{topic: topic, cpuTime: cpuTime, ended: make(chan struct{})}
}

// start is called as the load begins.
func (m *costMeter) start(ctx context.Context, load job.Load) {
	lead, length := load.Window()
	begin := time.Now().Add(lead)
	m.watching.Go(func() {
		m.sleepUntil(begin.Add(-sizeLead))
		m.from, m.err = m.topic.size(ctx)

		m.sleepUntil(begin)
		from := time.Now()
		before, errBefore := m.cpuTime()
		m.sleepUntil(begin.Add(length))
		after, errAfter := m.cpuTime()
		if err := cmp.Or(errBefore, errAfter); !errors.Is(err, errors.ErrUnsupported) {
			m.cores, m.err = float64(after-before)/float64(max(time.Since(from), 1)), cmp.Or(m.err, err)
		}
	})
}

func (m *costMeter) sleepUntil(at time.Time) {
	select {
	case <-time.After(time.Until(at)):
	case <-m.ended:
	}
}

// stop is called once the run has ended.
func (m *costMeter) stop() error {
	close(m.ended)
	m.watching.Wait()
	return m.err
}

// cost takes the log as the run left it, and the run's records a second.
func (m *costMeter) cost(to logSize, recordRate float64) (cost job.Cost) {
	if records := to.records - m.from.records; records > 0 {
		cost.StoredBytes = float64(to.bytes-m.from.bytes) / float64(records)
	}
	if recordRate > 0 {
		cost.BrokerCPU = m.cores * float64(time.Second) / recordRate
	}
	return cost
}

// servedRate is the records a second that the brokers took. Results come in waves,
// so a load's own rate is more exact than their count, if the client kept up with it.
// A wave of 150 ms is a tenth of the shortest phase.
func servedRate(load job.Load, o job.Outcome) float64 {
	if load.Rate > 0 && !load.CountsFailures() && math.Abs(o.RecordRate/float64(load.Rate)-1) < 0.15 {
		return float64(load.Rate)
	}
	return o.RecordRate
}

func (l *lab) brokerCPUTime() (time.Duration, error) {
	if l.kafka == nil {
		return 0, errors.ErrUnsupported
	}
	return l.kafka.CPUTime()
}

// linkUse returns a run's LinkShare and SentRatio, on a link that ended with the
// given bandwidth and carried so many bytes of Produce requests.
func linkUse(load job.Load, o job.Outcome, bandwidth int, carried int64) (share, sentRatio float64) {
	if bandwidth > 0 && load.CountsFailures() {
		share = o.RecordRate * float64(load.Size) / float64(bandwidth)
	}
	if load.Queued > 0 {
		sentRatio = float64(carried-o.WrittenBefore) / float64(load.Queued*load.Size)
	}
	return share, sentRatio
}

package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/load"
)

const sampleInterval = 250 * time.Millisecond

// watcher stands between a producer and the load. It keeps every latency,
// samples what limits each broker, and shows progress.
type watcher struct {
	sarama.AsyncProducer
	successes  chan *sarama.ProducerMessage
	stop, done chan struct{}

	// These are the goroutine's until done is closed.
	from, last time.Time // the end of the warm-up, and the latest measured success
	latencies  []time.Duration
	samples    int
	sightings  map[sighting]int
}

type sighting struct {
	broker int32
	limit  saramapipe.Limit
}

func watch(producer sarama.AsyncProducer, stream load.Stream, progress io.Writer) *watcher {
	w := &watcher{
		AsyncProducer: producer,
		successes:     make(chan *sarama.ProducerMessage, 1024),
		stop:          make(chan struct{}),
		done:          make(chan struct{}),
		from:          time.Now().Add(stream.WarmUp),
		latencies:     make([]time.Duration, 0, int(recordsIn(stream))),
		sightings:     map[sighting]int{},
	}
	go w.relay(recordsIn(stream), progress)
	return w
}

func (w *watcher) Successes() <-chan *sarama.ProducerMessage { return w.successes }

func (w *watcher) relay(total float64, progress io.Writer) {
	const clearLine = "\r\x1b[K"
	defer close(w.done)
	defer close(w.successes)
	defer func() { _, _ = io.WriteString(progress, clearLine) }()
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	var acknowledged int
	var latest time.Duration
	for {
		select {
		case msg, open := <-w.AsyncProducer.Successes():
			if !open {
				return
			}
			acknowledged++
			due, _ := msg.Metadata.(time.Time)
			if latest = time.Since(due); !due.Before(w.from) {
				w.latencies, w.last = append(w.latencies, latest), due.Add(latest)
			}
			select {
			case w.successes <- msg:
			case <-w.stop:
				return
			}
		case now := <-ticker.C:
			_, _ = fmt.Fprintf(progress, "%s  %d of %.0f acknowledged, the latest in %.1f ms", clearLine, acknowledged, total, milliseconds(latest))
			if pipelined, ok := w.AsyncProducer.(saramapipe.Pipelined); ok && now.After(w.from) {
				w.samples++
				for _, broker := range pipelined.Stats().Brokers {
					w.sightings[sighting{broker.Broker, broker.Limit}]++
				}
			}
		case <-w.stop:
			return
		}
	}
}

func (w *watcher) finish() measurement {
	close(w.stop)
	<-w.done
	slices.Sort(w.latencies)
	m := measurement{Records: len(w.latencies), latencies: w.latencies, limits: map[int32]saramapipe.Limit{}}
	if m.Records > 0 {
		m.Rate = float64(m.Records) / max(w.last.Sub(w.from), time.Millisecond).Seconds()
		m.P50, m.P90, m.P99, m.P999, m.Max = m.quantile(0.5), m.quantile(0.9), m.quantile(0.99), m.quantile(0.999), m.quantile(1)
	}
	for seen, count := range w.sightings {
		if 2*count > w.samples {
			m.limits[seen.broker] = seen.limit
		}
	}
	return m
}

// measurement is how one producer did after the warm-up.
type measurement struct {
	Name    string  `json:"name"`
	Records int     `json:"records"`
	Failed  int     `json:"failed"`
	Rate    float64 `json:"records_per_second"`
	P50     float64 `json:"p50_ms"`
	P90     float64 `json:"p90_ms"`
	P99     float64 `json:"p99_ms"`
	P999    float64 `json:"p999_ms"`
	Max     float64 `json:"max_ms"`
	Audit   string  `json:"audit,omitempty"`

	latencies []time.Duration            // sorted
	limits    map[int32]saramapipe.Limit // by broker, where one held for most of the run
}

// quantile picks by nearest rank, and returns milliseconds.
func (m measurement) quantile(share float64) float64 {
	return milliseconds(m.latencies[max(0, int(math.Ceil(share*float64(len(m.latencies))))-1)])
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

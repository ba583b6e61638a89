package main

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/load"
)

const sampleInterval = 250 * time.Millisecond

// watcher shows a run's progress, and samples what limits each broker.
type watcher struct {
	acknowledged, latestLatency atomic.Int64
	stop, done                  chan struct{}

	// These are the goroutine's until done is closed.
	samples int
	counts  map[brokerLimit]int
}

type brokerLimit struct {
	broker int32
	limit  saramapipe.Limit
}

func watch(producer sarama.AsyncProducer, stream load.Stream, progress io.Writer) *watcher {
	w := &watcher{stop: make(chan struct{}), done: make(chan struct{}), counts: map[brokerLimit]int{}}
	go w.sampleLoop(producer, time.Now().Add(stream.WarmUp), recordsIn(stream), progress)
	return w
}

func (w *watcher) succeeded(latency time.Duration) {
	w.acknowledged.Add(1)
	w.latestLatency.Store(int64(latency))
}

func (w *watcher) sampleLoop(producer sarama.AsyncProducer, warmUpEnd time.Time, total float64, progress io.Writer) {
	const clearLine = "\r\x1b[K"
	defer close(w.done)
	defer func() { _, _ = io.WriteString(progress, clearLine) }()
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			_, _ = fmt.Fprintf(progress, "%s  %d of %.0f acknowledged, the latest in %.1f ms",
				clearLine, w.acknowledged.Load(), total, milliseconds(time.Duration(w.latestLatency.Load())))
			if pipelined, ok := producer.(saramapipe.Pipelined); ok && now.After(warmUpEnd) {
				w.samples++
				for _, broker := range pipelined.Stats().Brokers {
					w.counts[brokerLimit{broker.Broker, broker.Limit}]++
				}
			}
		case <-w.stop:
			return
		}
	}
}

// finish returns, by broker, the limit that held in more than half of the samples.
func (w *watcher) finish() map[int32]saramapipe.Limit {
	close(w.stop)
	<-w.done
	limits := map[int32]saramapipe.Limit{}
	for seen, count := range w.counts {
		if 2*count > w.samples {
			limits[seen.broker] = seen.limit
		}
	}
	return limits
}

package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

const sampleInterval = 250 * time.Millisecond

// watcher shows a run's progress, and samples what limits each broker.
type watcher struct {
	stream   load.Stream
	limits   *limitSamples // the goroutine's until stop returns
	progress io.Writer

	acknowledged, latestLatency atomic.Int64
	stopping                    chan struct{}
	running                     sync.WaitGroup
}

func newWatcher(stream load.Stream, limits *limitSamples, progress io.Writer) *watcher {
	return &watcher{stream: stream, limits: limits, progress: progress, stopping: make(chan struct{})}
}

// start takes nil for a producer without Stats.
func (w *watcher) start(producer saramapipe.Pipelined) {
	w.running.Go(func() { w.sampleLoop(producer, time.Now().Add(w.stream.WarmUp)) })
}

func (w *watcher) stop() {
	close(w.stopping)
	w.running.Wait()
}

func (w *watcher) succeeded(latency time.Duration) {
	w.acknowledged.Add(1)
	w.latestLatency.Store(int64(latency))
}

func (w *watcher) sampleLoop(producer saramapipe.Pipelined, warmUpEnd time.Time) {
	const clearLine = "\r\x1b[K"
	defer func() { _, _ = io.WriteString(w.progress, clearLine) }()
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			_, _ = fmt.Fprintf(w.progress, "%s  %d of %.0f acknowledged, the latest in %.1f ms",
				clearLine, w.acknowledged.Load(), recordsIn(w.stream), report.Milliseconds(time.Duration(w.latestLatency.Load())))
			if producer != nil && now.After(warmUpEnd) {
				w.limits.add(producer.Stats().Brokers)
			}
		case <-w.stopping:
			return
		}
	}
}

func terminalOrDiscard(out io.Writer) io.Writer {
	if file, ok := out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return out
		}
	}
	return io.Discard
}

// limitSamples counts how often Stats has named each limit.
type limitSamples struct {
	samples int
	counts  map[brokerLimit]int
}

type brokerLimit struct {
	broker int32
	limit  saramapipe.Limit
}

func (s *limitSamples) add(brokers []saramapipe.BrokerStats) {
	if s.samples++; s.counts == nil {
		s.counts = map[brokerLimit]int{}
	}
	for _, broker := range brokers {
		s.counts[brokerLimit{broker.Broker, broker.Limit}]++
	}
}

// prevailing returns, by broker, the limit that held in more than half of the samples.
func (s *limitSamples) prevailing() map[int32]saramapipe.Limit {
	limits := map[int32]saramapipe.Limit{}
	for seen, count := range s.counts {
		if 2*count > s.samples {
			limits[seen.broker] = seen.limit
		}
	}
	return limits
}

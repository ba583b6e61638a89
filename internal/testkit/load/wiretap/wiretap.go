// Package wiretap counts what a producer costs its brokers by reading its
// connections. It asks the producer nothing, so any two are measured alike.
package wiretap

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/dial/socket"
)

// Counts is what crossed a producer's connections.
type Counts struct {
	// These count the Produce requests from the start of the measurement, resends included.
	Requests     int
	RequestBytes int // without what TLS and TCP add
	Batches      int
	BatchBytes   int // what a log that keeps the producer's codec stores
	Records      int
	// Span runs from the start of the measurement to the last of those requests.
	Span time.Duration

	// These cover the producer's whole life.
	Throttles   int // Produce responses with a throttle time
	Connections int // the most that were open at once, of any kind
}

// Add joins the counts of a later run.
func (c *Counts) Add(later Counts) {
	c.Requests += later.Requests
	c.RequestBytes += later.RequestBytes
	c.Batches += later.Batches
	c.BatchBytes += later.BatchBytes
	c.Records += later.Records
	c.Span += later.Span
	c.Throttles += later.Throttles
	c.Connections = max(c.Connections, later.Connections)
}

// Tap is the dialer of one producer.
type Tap struct {
	network sarama.Config // as it was before Attach

	mu     sync.Mutex // guards the fields below
	from   time.Time
	open   int
	counts Counts
}

// Attach makes a new tap the config's dialer. The tap takes over the config's own
// dialer and its TLS, so that it reads the requests before they are encrypted.
func Attach(cfg *sarama.Config) *Tap {
	t := &Tap{network: *cfg}
	cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, t
	cfg.Net.TLS.Enable, cfg.Net.TLS.Config = false, nil
	return t
}

// MeasureFrom sets the start of the measurement, and forgets the requests so far.
func (t *Tap) MeasureFrom(start time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.from, t.counts = start, Counts{Throttles: t.counts.Throttles, Connections: t.counts.Connections}
}

// Counts returns the counts so far.
func (t *Tap) Counts() Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts
}

// Dial implements the dialer of sarama's Net.Proxy.
func (t *Tap) Dial(_, address string) (net.Conn, error) {
	sock, err := socket.Dial(context.Background(), address, &t.network, socket.Options{TLSTimeout: t.network.Net.DialTimeout})
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open++
	t.counts.Connections = max(t.counts.Connections, t.open)
	return newConn(t, sock), nil
}

func (t *Tap) closed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open--
}

func (t *Tap) throttled() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Throttles++
}

func (t *Tap) produced(request *kmsg.ProduceRequest, frameBytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Before(t.from) {
		return
	}
	t.counts.Span = now.Sub(t.from)
	t.counts.Requests++
	t.counts.RequestBytes += frameBytes
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			var batch kmsg.RecordBatch // a request has one for each partition
			if batch.ReadFrom(partition.Records) == nil {
				t.counts.Batches++
				t.counts.BatchBytes += len(partition.Records)
				t.counts.Records += int(batch.NumRecords)
			}
		}
	}
}

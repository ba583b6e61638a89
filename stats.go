package saramapipe

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

// Pipelined is what the sarama-style producers offer beyond sarama's
// interfaces. Sarama's own producers lack it, and so do wrappers such as those
// for tracing, so ask for it with a checked type assertion.
type Pipelined interface {
	// Flush is [Producer.Flush]. On an AsyncProducer, a result counts as
	// delivered once it has been received from its channel.
	Flush(ctx context.Context) error
	// Shutdown is [Producer.Shutdown]. On an AsyncProducer it leaves the results
	// to their readers, and they stay readable until the channels close.
	Shutdown(ctx context.Context) error
	// Stats is [Producer.Stats].
	Stats() Stats
}

// Stats is a snapshot of a producer.
type Stats struct {
	// BufferedMessages have been accepted and not yet reported. BufferedBytes is
	// what they count towards MaxBufferedBytes.
	BufferedMessages int
	BufferedBytes    int
	// Numbered says that the producer has a producer ID. Without one it does not
	// pipeline within a partition, and a retry can duplicate a batch.
	Numbered bool
	// Retries counts the batches that were sent again.
	Retries int64
	// EpochBumps counts the times that a partition restarted its sequence
	// numbers, after a failed batch left a gap or a broker lost records.
	EpochBumps int64
	// Connections lists the produce connections, by broker.
	Connections []ConnectionStats
}

// ConnectionStats is a snapshot of one produce connection.
type ConnectionStats struct {
	Broker int32
	State  ConnectionState
	// Window is the number of requests that may be in flight at present.
	Window   int
	InFlight int
	// BaseRTT is the round trip of a request that waits for no other.
	BaseRTT time.Duration
	// Reconnects counts the times that connecting or the connection failed, and
	// Timeouts those of them that were due to a timeout.
	Reconnects, Timeouts int64
}

// Stats returns a snapshot of the producer.
func (p *Producer) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	counters := p.engine.Counters()
	stats := Stats{
		BufferedMessages: p.backlog.messages,
		BufferedBytes:    p.backlog.bytes,
		Numbered:         p.engine.Numbered(),
		Retries:          counters.Retries,
		EpochBumps:       counters.EpochBumps,
	}
	lanes := slices.SortedFunc(maps.Values(p.lanes), func(a, b *lane) int {
		return cmp.Or(cmp.Compare(a.state.Broker, b.state.Broker), cmp.Compare(a.state.Index, b.state.Index))
	})
	for _, l := range lanes {
		s := l.state.Stats()
		stats.Connections = append(stats.Connections, ConnectionStats{
			Broker: l.state.Broker, State: l.broker.State(), Window: s.Window, InFlight: s.InFlight, BaseRTT: s.BaseRTT,
			Reconnects: l.broker.failures.Load(), Timeouts: l.broker.timeouts.Load(),
		})
	}
	return stats
}

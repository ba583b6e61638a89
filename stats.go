package saramapipe

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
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
	// Numbered says that the producer has a producer ID, and that no partition
	// refuses it. Otherwise a retry can duplicate a batch, and a [Strict] partition
	// sends one at a time.
	Numbered bool
	// Retries counts the batches that were sent again.
	Retries int64
	// EpochBumps counts the times that a partition restarted its sequence
	// numbers, after a failed batch left a gap or a broker lost records.
	EpochBumps int64
	// Brokers lists the brokers that records have been sent to, by ID.
	Brokers []BrokerStats
	// Connections lists the produce connections, by broker.
	Connections []ConnectionStats
}

// BrokerStats is a snapshot of the traffic to one broker.
type BrokerStats struct {
	// Broker is the broker's ID.
	Broker int32
	// Limit is what holds its records back, if anything does.
	Limit Limit
}

// Limit is what has kept a broker's records from going faster over the last
// second or two.
type Limit int

const (
	// LimitNone means that records leave about as fast as they come.
	LimitNone Limit = iota
	// LimitWindow means that MaxInFlight requests are on the link, and that the
	// broker could take more.
	LimitWindow
	// LimitBroker means that records wait for the broker, its replication or the
	// network, or that it does not answer.
	LimitBroker
	// LimitBuffer means that senders meet MaxBufferedBytes while this broker could
	// take more: the buffer is small for the link, another broker's records fill
	// it, or results are read too slowly.
	LimitBuffer
	// LimitThrottle means that the broker is enforcing a quota.
	LimitThrottle
)

// String returns "none", "window", "broker", "buffer" or "throttle".
func (l Limit) String() string {
	switch l {
	case LimitWindow:
		return "window"
	case LimitBroker:
		return "broker"
	case LimitBuffer:
		return "buffer"
	case LimitThrottle:
		return "throttle"
	default:
		return "none"
	}
}

// bufferLimitMemory is how long a full buffer counts as the limit.
const bufferLimitMemory = time.Second

func (p *Producer) limitOf(l *lane, now time.Time) Limit {
	switch l.state.Limit(now) {
	case engine.LimitWindow:
		return LimitWindow
	case engine.LimitBroker:
		return LimitBroker
	case engine.LimitThrottle:
		return LimitThrottle
	case engine.LimitNone:
	}
	if !p.backlog.hasRoom() || now.Sub(p.lastFull) < bufferLimitMemory {
		return LimitBuffer
	}
	return LimitNone
}

// ConnectionStats is a snapshot of one produce connection.
type ConnectionStats struct {
	// Broker is the ID of the broker that it leads to.
	Broker int32
	// State is where the connection stands.
	State ConnectionState
	// Window is the number of requests that may be in flight at present. It is
	// 0 on a connection that has been given up as needless.
	Window int
	// InFlight is the number of requests that await an answer.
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
		Numbered:         p.engine.Sequenced(),
		Retries:          counters.Retries,
		EpochBumps:       counters.EpochBumps,
	}
	lanes := slices.SortedFunc(maps.Values(p.lanes), func(a, b *lane) int {
		return cmp.Or(cmp.Compare(a.state.Broker, b.state.Broker), cmp.Compare(a.state.Index, b.state.Index))
	})
	for _, l := range lanes {
		if n := len(stats.Brokers); n == 0 || stats.Brokers[n-1].Broker != l.state.Broker {
			stats.Brokers = append(stats.Brokers, BrokerStats{Broker: l.state.Broker, Limit: p.limitOf(l, time.Now())})
		}
		s := l.state.Stats()
		stats.Connections = append(stats.Connections, ConnectionStats{
			Broker: l.state.Broker, State: l.broker.State(), Window: s.Window, InFlight: s.InFlight, BaseRTT: s.BaseRTT,
			Reconnects: l.broker.failures.Load(), Timeouts: l.broker.timeouts.Load(),
		})
	}
	return stats
}

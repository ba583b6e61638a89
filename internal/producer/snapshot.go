package producer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/advice"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/telemetry/metrics"
)

const (
	// bufferLimitWindow is how long a full buffer counts as the limit.
	bufferLimitWindow = time.Second
	// noLeader is the broker of a partition that has none.
	noLeader = -1
	// noPartition stands for all of a topic's partitions, while they are not known.
	noPartition = -1
)

// Snapshot is where a producer stands. Its lists are sorted.
type Snapshot struct {
	metrics.Snapshot
	BufferedMessages int
	Numbered         bool
	Counts
	Brokers   []BrokerSnapshot
	ReadBacks []engine.TopicReadBack
	Troubles  []engine.Health
	Advice    []advice.Finding // in the order of finding
}

// BrokerSnapshot is what holds back one broker's records.
type BrokerSnapshot struct {
	ID    int32
	Limit engine.Limit
	// BufferFull says that the buffer does, of which the engine knows nothing.
	BufferFull bool
}

// Snapshot returns where the producer stands.
func (p *Producer) Snapshot() Snapshot {
	lookups := p.loop.observer.lookups.Current()
	s := p.loop.snapshot(len(lookups) > 0)
	s.Counts = p.loop.observer.counts()
	for topic, retry := range lookups {
		if topic != "" {
			s.Troubles = append(s.Troubles, engine.Health{Topic: topic, Partition: noPartition, Broker: noLeader, Err: retry.Err, Since: retry.Since})
		}
	}
	slices.SortFunc(s.Troubles, func(a, b engine.Health) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	slices.SortFunc(s.ReadBacks, func(a, b engine.TopicReadBack) int { return cmp.Compare(a.Topic, b.Topic) })
	return s
}

// snapshot is the part that needs the lock.
func (l *loop) snapshot(lookupRetrying bool) Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := mono.Now()
	s := Snapshot{
		Snapshot:         l.metricsSnapshotLocked(),
		BufferedMessages: l.buffer.Messages(), Numbered: l.engine.Numbered(), ReadBacks: l.engine.ReadBacks(), Troubles: l.engine.Troubles(now),
	}
	s.Advice = l.advisor.Findings()
	limits := l.engine.Limits(now)
	bufferFull := !l.buffer.HasRoom() || now.Sub(l.lastFull) < bufferLimitWindow
	for i, conn := range s.Conns {
		if limit := limits[conn.Broker]; i == 0 || s.Conns[i-1].Broker != conn.Broker {
			// Of the prices, only MaxRequestRate can be what fills the buffer.
			unhindered := limit == engine.LimitNone || limit == engine.LimitPrice && l.settings.Engine.MaxRequestRate == 0
			s.Brokers = append(s.Brokers, BrokerSnapshot{ID: conn.Broker, Limit: limit, BufferFull: bufferFull && unhindered})
		}
	}
	if limits[noLeader] == engine.LimitRetry || lookupRetrying && s.BufferedMessages > 0 {
		s.Brokers = append(s.Brokers, BrokerSnapshot{ID: noLeader, Limit: engine.LimitRetry})
	}
	return s
}

// metricsSnapshot is taken every second, so it visits no topic or partition.
func (l *loop) metricsSnapshot() metrics.Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.metricsSnapshotLocked()
}

func (l *loop) metricsSnapshotLocked() metrics.Snapshot {
	s := metrics.Snapshot{BufferedBytes: l.buffer.Bytes(), Counters: l.engine.Counters()}
	for _, conn := range slices.SortedFunc(maps.Keys(l.conns), func(a, b *engineConn) int {
		return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Index, b.Index))
	}) {
		s.Conns = append(s.Conns, metrics.ConnSnapshot{Broker: conn.Broker, ConnStats: conn.Stats(), ConnStatus: l.conns[conn].broker.Status()})
	}
	return s
}

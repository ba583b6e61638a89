package saramapipe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
)

const (
	// bufferLimitWindow is how long a full buffer counts as the limit.
	bufferLimitWindow = time.Second
	// noLeader is the broker of a partition that has none.
	noLeader = -1
	// noPartition stands for all of a topic's partitions, while they are not known.
	noPartition = -1
)

var engineLimits = [...]Limit{
	engine.LimitNone: LimitNone, engine.LimitWindow: LimitWindow, engine.LimitBroker: LimitBroker,
	engine.LimitThrottle: LimitThrottle, engine.LimitPrice: LimitPrice, engine.LimitRetry: LimitRetry,
}

var readBackStates = [...]ReadBack{
	engine.ReadBackUntried: ReadBackUntried, engine.ReadBackAvailable: ReadBackAvailable, engine.ReadBackUnavailable: ReadBackUnavailable,
}

func (l *loop) stats() Stats {
	lookups := l.observer.lookups.Current()
	stats, troubles := l.snapshot(len(lookups) > 0)
	l.observer.addCounts(&stats)
	for topic, retry := range lookups {
		if topic != "" {
			troubles = append(troubles, engine.Health{Topic: topic, Partition: noPartition, Broker: noLeader, Err: retry.Err, Since: retry.Since})
		}
	}
	for _, t := range troubles {
		partition := PartitionStats{
			Topic: t.Topic, Partition: t.Partition, Broker: t.Broker, Messages: t.Records,
			Err: t.Err, Since: t.Since, Unnumbered: t.Unsequenced,
		}
		if t.Err != nil {
			partition.Reason = t.Err.Error() + quoteBroker(t.BrokerMessage)
		}
		stats.Troubled = append(stats.Troubled, partition)
	}
	slices.SortFunc(stats.Troubled, func(a, b PartitionStats) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	slices.SortFunc(stats.Topics, func(a, b TopicStats) int { return cmp.Compare(a.Topic, b.Topic) })
	return stats
}

// snapshot is the part of stats that needs the lock.
func (l *loop) snapshot(lookupRetrying bool) (Stats, []engine.Health) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, counters := time.Now(), l.engine.Counters()
	stats := Stats{
		BufferedMessages: l.buffer.Messages(),
		BufferedBytes:    l.buffer.Bytes(),
		Numbered:         l.engine.Sequenced(),
		Retries:          counters.Retries,
		EpochBumps:       counters.EpochBumps,
		UploadsReleased:  counters.UploadsReleased,
		UploadsTakenBack: counters.UploadsTakenBack,
	}
	limits := l.engine.Limits(now)
	bufferFull := !l.buffer.HasRoom() || now.Sub(l.lastFull) < bufferLimitWindow
	conns := slices.SortedFunc(maps.Keys(l.conns), func(a, b *engineConn) int {
		return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Index, b.Index))
	})
	for i, conn := range conns {
		if i == 0 || conns[i-1].Broker != conn.Broker {
			stats.Brokers = append(stats.Brokers, BrokerStats{Broker: conn.Broker, Limit: l.limitOf(limits[conn.Broker], bufferFull)})
		}
		s, status := conn.Stats(), l.conns[conn].broker.Status()
		stats.Connections = append(stats.Connections, ConnectionStats{
			Broker: conn.Broker, State: ConnectionState(status.State), Window: s.Window, InFlight: s.InFlight, BaseRTT: s.BaseRTT,
			Reconnects: status.Failures, Timeouts: status.Timeouts,
		})
	}
	if limits[noLeader] == engine.LimitRetry || lookupRetrying && stats.BufferedMessages > 0 {
		stats.Brokers = append(stats.Brokers, BrokerStats{Broker: noLeader, Limit: LimitRetry})
	}
	for _, t := range l.engine.ReadBacks() {
		topic := TopicStats{Topic: t.Topic, ReadBack: readBackStates[t.State]}
		if t.Err != nil {
			topic.Reason = t.Err.Error()
		}
		stats.Topics = append(stats.Topics, topic)
	}
	return stats, l.engine.Troubles(now)
}

// limitOf adds the buffer, of which the engine knows nothing, to the engine's limits.
// Of the prices, only MaxRequestRate can be what fills it.
func (l *loop) limitOf(limit engine.Limit, bufferFull bool) Limit {
	if bufferFull && (limit == engine.LimitNone || limit == engine.LimitPrice && l.settings.MaxRequestRate == 0) {
		return LimitBuffer
	}
	return engineLimits[limit]
}

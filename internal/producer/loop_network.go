package producer

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/advice"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// This file is the loop's events from the network: Produce responses, and the results of
// package cluster's requests.

// connLocked returns the connection for conn, and creates it on first use. That
// only starts its writer, which dials on its own goroutine.
func (l *loop) connLocked(conn *engineConn) *produceConn {
	c := l.conns[conn]
	if c == nil {
		c = newProduceConn(l, conn, l.txn != nil && l.txn.Protocol == txn.Implicit)
		l.conns[conn] = c
	}
	return c
}

// produceQueues is [cluster.Config.ProduceQueues]. A broker's first connection is never held by an upload.
func (l *loop) produceQueues() map[string]*cluster.Queue {
	l.mu.Lock()
	defer l.mu.Unlock()
	queues := map[string]*cluster.Queue{}
	for conn, c := range l.conns {
		if address, err := l.directory.Address(conn.Broker); err == nil && conn.Index == 0 && c.queue.IsOpen() {
			queues[address] = &c.queue
		}
	}
	return queues
}

func (l *loop) onResponse(request *engineRequest, partitions []engine.PartitionResponse, throttle time.Duration, implicitTxn bool) {
	l.event(func(now mono.Time) {
		l.engine.OnResponse(request, partitions, throttle, now)
		l.adviseLocked(request, throttle > 0, implicitTxn, now)
	})
}

// adviseLocked shows the advisor an answered request. What a quota holds back is no setting's doing.
func (l *loop) adviseLocked(request *engineRequest, throttled, implicitTxn bool, now mono.Time) {
	r := advice.Response{Trip: request.Trip(now), ImplicitTxn: implicitTxn}
	if !throttled {
		if l.buffer.Waiting() > 0 || !l.lastFull.Before(r.Sent) {
			r.Buffered = l.buffer.Messages()
		}
		for i := range request.Batches {
			l.advisor.OnBatch(r, request.Batches[i].Delay)
		}
	}
	for _, f := range l.advisor.OnResponse(r, now) {
		l.settings.Log.Log(slog.LevelInfo, f.Setting+" costs what pipelining gains: "+f.Reason, slog.String("setting", f.Setting))
	}
}

var (
	_ cluster.MetadataSink   = (*loop)(nil)
	_ cluster.ProducerIDSink = (*loop)(nil)
)

func (l *loop) MarkAllStale() {
	l.event(func(mono.Time) { l.engine.MarkAllStale() })
}

func (l *loop) BeginRefresh() (refresh engine.Refresh) {
	l.event(func(now mono.Time) { refresh = l.engine.BeginRefresh(now) })
	return refresh
}

func (l *loop) RefreshFailed(refresh engine.Refresh, cause error) {
	l.event(func(now mono.Time) {
		loginRefused := errors.Is(cause, sarama.ErrSASLAuthenticationFailed) || errors.Is(cause, protocol.ErrLoginHangUp)
		l.engine.RefreshFailed(refresh, cause, loginRefused, now)
	})
}

func (l *loop) Refreshed(refresh engine.Refresh, topics []engine.TopicMetadata) {
	l.event(func(now mono.Time) { l.engine.Refreshed(refresh, topics, now) })
}

// UpdateBrokers updates the directory in the same event as the engine. Otherwise a
// connection could pass as a member of a new cluster, and then send it batches
// that carry the old cluster's producer ID.
func (l *loop) UpdateBrokers(response *kmsg.MetadataResponse, replaced bool) {
	l.event(func(now mono.Time) {
		moved := l.directory.Update(response)
		l.rotations.SetBrokers(response.Brokers)
		for conn, c := range l.conns {
			if replaced || slices.Contains(moved, conn.Broker) {
				c.broker.Reconnect(fmt.Errorf("%w: broker %d", ErrBrokerMoved, conn.Broker))
			}
		}
		if replaced {
			if l.txn != nil { // The new cluster knows nothing of our transactional ID.
				l.txn.Fatal(sarama.ErrInvalidProducerIDMapping)
			}
			l.engine.ClusterReplaced(now)
		}
	})
}

// SetProducerID drops an ID from a cluster that has been replaced meanwhile. The
// engine has then asked for another.
func (l *loop) SetProducerID(id engine.ProducerID, clusterID string) {
	l.event(func(now mono.Time) {
		if clusterID == "" || clusterID == l.directory.ClusterID() {
			l.engine.SetProducerID(id, now)
		}
	})
}

func (l *loop) ProducerIDFailed(cause error) {
	l.event(func(now mono.Time) {
		l.observer.producerIDErr = cause
		l.engine.ProducerIDFailed(cause, now)
	})
}

package producer

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/cluster/saramaclient"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

const (
	// drainTimeout is how long a cluster that the client has left gets to answer the requests
	// in flight. It may well have been left because it is silent.
	drainTimeout = time.Second
	drainPoll    = time.Millisecond
	// mendGap is the least time between two refreshes for a broker that the client keeps lacking.
	mendGap = time.Second
)

// clientFollower ties a producer's records to the user's client. sarama's producer sends on
// the client's own connections, and so it goes where the client goes and mends what it finds
// broken. Ours has to do both on purpose.
type clientFollower struct {
	*saramaclient.Client
	ctx       context.Context // the producer's
	refresher *cluster.Refresher
	loop      *loop
	// passed counts the requests that are past beforeWrite and have not ended.
	passed  atomic.Int64
	started atomic.Bool // a request has reached beforeWrite
}

// followerState is what a [clientFollower] keeps for one connection, on its writer.
type followerState struct {
	redialled bool // a socket has ended since the last request
	mendedAt  time.Time
}

var _ cluster.Client = (*clientFollower)(nil)

// beforeWrite runs on a connection's writer, after it has taken a request. So no record that
// was sent after RefreshBrokers or Close is written to the cluster that the client has left.
// requestEnded must follow.
func (f *clientFollower) beforeWrite(c *produceConn, topic string) {
	if !f.started.Swap(true) && f.refresher.Sarama.Producer.Transaction.ID == "" {
		f.loop.control.Reset() // See [cluster.Config.AvoidDials].
	}
	f.passed.Add(1) // before the check, so that a drain which begins after it sees this request
	view := f.Look()
	switch f.refresher.Whereabouts(view) {
	case cluster.Stayed:
	case cluster.Renewed:
		f.loop.MarkAllStale()
	case cluster.Left:
		f.passed.Add(-1)
		defer f.passed.Add(1)
		// Another cluster ends this connection too, and the request then fails unwritten.
		if err := f.refresher.CatchUp(f.ctx, view, topic); err != nil {
			c.broker.Reconnect(err)
		}
		return
	}

	// The client's connection has probably gone the way of ours, but it notices only on use.
	s, broker := &c.following, c.engineConn.Broker
	if s.redialled && c.engineConn.Index == 0 || !slices.Contains(view.Brokers, broker) && time.Since(s.mendedAt) >= mendGap {
		f.Mend(broker, topic)
		*s = followerState{mendedAt: time.Now()}
	}
}

func (f *clientFollower) requestEnded() { f.passed.Add(-1) }

// Drain waits for the responses that are due, without which their records' outcome is unknown.
func (f *clientFollower) Drain() {
	ctx, cancel := context.WithTimeout(f.ctx, drainTimeout)
	defer cancel()
	for f.passed.Load() > 0 && ctx.Err() == nil {
		syncx.Sleep(ctx, drainPoll)
	}
}

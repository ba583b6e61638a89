package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// QueueState is what a partitioner may want to know of a partition.
type QueueState struct {
	// Broker is its leader, or -1 if none is known.
	Broker int32
	// Room is the size of the largest record that would join a batch that has not
	// been taken for a request, and Opened is when that batch got its first.
	Room   int
	Opened mono.Time
	// HeldUntil, unless zero, is how long a new batch that is not full may have to wait
	// for its price.
	HeldUntil mono.Time
	// Oldest is when the oldest record without a result was accepted, or zero.
	Oldest mono.Time
	// LastAck is when a batch was last acknowledged, or zero.
	LastAck mono.Time
	// Latency is what its latest written batch took from its first record, or zero.
	Latency time.Duration
}

// QueueState changes nothing, also for a partition that is not in use.
func (t *Topic[M]) QueueState(index int32) QueueState {
	e, state := t.engine, QueueState{Broker: noLeader.Broker}
	p := t.byIndex.get(index)
	if p != nil && p.route.Broker != noLeader.Broker {
		state.Broker = p.route.Broker
	} else if leader, ok := t.leaders[index]; ok && leader.Err == nil {
		state.Broker = leader.Broker
	}
	if p == nil {
		return state
	}
	state.Latency, state.LastAck = p.latency, p.stream.LastAck()
	if p.stream.InFlight() > 0 {
		state.HeldUntil = p.nextBatchAt
	}
	if b := p.oldest(); b != nil {
		state.Oldest = b.accepted
	}
	if n := len(p.unsent); n > 0 && !p.unsent[n-1].sealed {
		state.Room, state.Opened = e.opts.MaxBatchBytes-p.unsent[n-1].size-1, p.unsent[n-1].accepted
		if limit := e.opts.MaxPartitionBytes; limit > 0 { // The other half is for the partition's next turn.
			state.Room = min(state.Room, limit/2-p.cost)
		}
	}
	return state
}

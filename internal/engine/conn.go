package engine

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Conn is one produce connection to a broker, through all its reconnections.
type Conn[M any] struct {
	// Broker and Index identify the connection and never change.
	Broker int32
	Index  int

	engine                         *Engine[M]
	broker                         *broker[M]
	flow                           flow.Controller
	inFlight                       int
	batchesInFlight, bytesInFlight int
	slot                           mono.Time // its turn under MaxRequestRate, if it has reserved one
	loss                           loss
	blocked                        blockedSpan
	unmeasured                     bool // the latest request was lost or timed out, which says nothing of the link
	priced                         bool // the next request has waited for its price
	pushed                         int  // Engine.pushes at its latest request
	overfull                       bool // the last request could not hold all that was ready
	// connected is set by the first call of Next after a dial.
	connected bool
	members   int // partitions that are assigned to it

	ended        []RequestBatch[M] // of the latest request to end, for the next to use
	lastResponse mono.Time
	handshakeRTT time.Duration
	lightRTT     time.Duration // of the latest light request
	heldUpBytes  int           // the size of the latest request to be answered, if it took several round trips

	*readyQueue[M]
}

// ConnStats is a snapshot of one connection.
type ConnStats struct {
	Window   int
	InFlight int
	BaseRTT  time.Duration
}

// Stats returns a snapshot of the connection.
func (c *Conn[M]) Stats() ConnStats {
	if c.isUnused() && c.inFlight == 0 {
		return ConnStats{}
	}
	s := c.flow.Snapshot(c.engine.now)
	return ConnStats{Window: s.Window, InFlight: c.inFlight, BaseRTT: s.BaseRTT}
}

// Wanted reports whether there is anything to connect for.
func (c *Conn[M]) Wanted() bool {
	if (c.isJoining() || c.dialsAhead()) && !c.connected || c.engine.uploader.hasWorkFor(c) {
		return true
	}
	return c.first != nil && !c.isUnused()
}

// dialsAhead reports whether records wait for an optional producer ID, which is time to log in.
func (c *Conn[M]) dialsAhead() bool { return c.members > 0 && !c.engine.producerID.giveUpAt.IsZero() }

// isJoining reports whether the connection is to be used once it has connected.
func (c *Conn[M]) isJoining() bool { return c.Index >= c.broker.active && c.Index < c.broker.target }

// isUnused reports whether no partition sends on it.
func (c *Conn[M]) isUnused() bool { return c.Index >= c.broker.active && c.members == 0 }

func (c *Conn[M]) isWorking() bool { return c.inFlight > 0 || c.connected && !c.isUnused() }

func (c *Conn[M]) closeIfUnused() {
	if c.connected && c.isUnused() && !c.isJoining() && c.inFlight == 0 && !c.engine.uploader.needs(c) {
		c.connected = false
		c.engine.effects.Close = append(c.engine.effects.Close, c)
	}
}

// setDemand records p's demand, and wakes the writer if it may now send sooner.
func (c *Conn[M]) setDemand(p *Partition[M], d demand) {
	if d == p.queuedAs {
		return
	}
	if d > c.demand() || d == demandPipelined && p.nextBatchAt.Before(c.dueAt) {
		c.wakeForDemand()
	}
	if c.set(p, d); d == demandIdle {
		p.countIdleBytes(p.unsent[0].size)
	}
}

func (c *Conn[M]) wakeForDemand() {
	b := c.broker
	if b.inFlight == 0 && c.first == nil {
		b.busySince = c.engine.now
	}
	if !c.engine.opts.Relaxed {
		c.wake()
		return
	}
	for _, sharing := range b.conns[:b.active] {
		sharing.wake()
	}
}

func (c *Conn[M]) wake() {
	wake := &c.engine.effects.Wake
	if n := len(*wake); n == 0 || (*wake)[n-1] != c {
		*wake = append(*wake, c)
	}
}

// OnDisconnected reports that the connection has ended, after all of its
// requests were answered or lost. Unless we closed it for being idle, the leaders
// on it are looked up again. It costs no retry in itself. But after a long silence,
// what found no place in the window pays one too, as in sarama: otherwise each
// window's worth would wait out a budget of its own.
func (e *Engine[M]) OnDisconnected(c *Conn[M], idle bool, now mono.Time) {
	e.now = now
	silence := c.loss.silence
	c.connected, c.loss = false, loss{at: c.loss.at}
	for _, p := range e.partitions {
		if p.conn != c {
			continue
		}
		paid := p.retry.lostAt == c.loss.at // Its backoff may be over already.
		if silence != nil && !paid && p.queuedAs != demandNone && p.stream.InFlight() == 0 {
			p.retry.countMissedAttempt(silence)
			p.retry.noteFailure(silence, errcode.RefreshIfRepeated)
		}
		if !idle {
			e.markStale(p.topic)
		}
		p.stream.OnNewConnection()
		p.advance()
	}
}

// OnUnreachable reports that connecting has failed. Whatever was ready to go on
// the connection pays a retry, unless another can take it.
func (e *Engine[M]) OnUnreachable(c *Conn[M], cause error, now mono.Time) {
	e.now = now
	c.connected = false
	if e.opts.Scale && c.Index > 0 || e.uploader.isSpare(c) {
		// The broker may limit connections. If it is down, the first one will tell.
		c.broker.shrinkTo(c.Index)
		for _, p := range e.partitions {
			if p.conn == c {
				p.advance()
			}
		}
		return
	}
	if e.opts.Relaxed && (c.Index > 0 || slices.ContainsFunc(c.broker.conns, (*Conn[M]).isWorking)) {
		return
	}
	if !e.opts.Relaxed && c.divert() {
		return
	}
	var ready []*Partition[M]
	for p := c.first; p != nil; p = p.next {
		ready = append(ready, p)
	}
	for _, p := range ready {
		p.retry.onUnreachable(cause)
		p.advance()
	}
}

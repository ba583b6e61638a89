package engine

import (
	"fmt"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

func (p *Partition[M]) String() string {
	return fmt.Sprintf("%s/%d %v unsent=%d", p.topic.name, p.index, &p.stream, len(p.unsent))
}

// StartSequenceAt saves a test the two billion records that lead up to a wrap.
func (p *Partition[M]) StartSequenceAt(id ProducerID, sequence int64) { p.stream.StartAt(id, sequence) }

// SetFlow takes flow control out of a test that is about something else.
func (c *Conn[M]) SetFlow(controller flow.Controller) { c.flow = controller }

// SetConns takes the scaler's place, whose trials outlast a simulated run.
func (c *Conn[M]) SetConns(conns int, now mono.Time) {
	c.engine.now = now
	c.broker.aimFor(flow.Width{Conns: conns})
}

// SetSpares does the same for uploads.
func (c *Conn[M]) SetSpares(spares int, now mono.Time) {
	c.engine.now = now
	c.broker.aimFor(flow.Width{Conns: c.broker.scaler.Base, Spares: spares})
}

// Conns is the number of connections in use to c's broker.
func (c *Conn[M]) Conns() int { return c.broker.active }

// IsEmpty is the opposite of [Engine.HasEffects].
func (fx *Effects[M]) IsEmpty() bool { return fx.isEmpty() }

// Leader and TopicID are where the partition would send now.
func (p *Partition[M]) Leader() int32     { return p.route.Broker }
func (p *Partition[M]) TopicID() [16]byte { return p.topic.id }

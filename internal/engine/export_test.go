package engine

import (
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe/internal/flow"
)

func (p *Partition[M]) String() string {
	return fmt.Sprintf("%s/%d %v unsent=%d", p.topic.name, p.index, &p.stream, len(p.unsent))
}

// StartSequenceAt saves a test the two billion records that lead up to a wrap.
func (p *Partition[M]) StartSequenceAt(id ProducerID, sequence int64) { p.stream.StartAt(id, sequence) }

// SetFlow takes flow control out of a test that is about something else.
func (c *Conn[M]) SetFlow(controller flow.Controller) { c.flow = controller }

// SetConns takes the scaler's place, whose trials outlast a simulated run.
func (c *Conn[M]) SetConns(conns int, now time.Time) {
	c.engine.now = now
	c.broker.aimFor(conns)
}

// Conns is the number of connections in use to c's broker.
func (c *Conn[M]) Conns() int { return c.broker.active }

// IsEmpty is the opposite of [Engine.HasEffects].
func (fx *Effects[M]) IsEmpty() bool { return fx.isEmpty() }

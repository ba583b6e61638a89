package engine

import (
	"fmt"
	"time"
)

func (ph phase) String() string {
	return [...]string{"probing", "streaming", "draining", "resending-oldest", "resending-rest", "confirming"}[ph]
}

func (p *Partition[M]) String() string {
	return fmt.Sprintf("%s/%d %v unresolved=%d outstanding=%d unsent=%d",
		p.topic.name, p.index, p.phase, len(p.unresolved), p.outstanding, len(p.unsent))
}

// StartNumbersAt spares a test the two billion records that lead up to a wrap.
func (p *Partition[M]) StartNumbersAt(id ProducerID, sequence int64) {
	p.numbers = numbers{active: true, identity: id, next: sequence}
}

// OpenWindow takes the pacer out of a test that is about something else.
func (l *Conn[M]) OpenWindow() { l.pacer.resize(l.pacer.limit) }

// ForceWidth takes the widener's place, whose trials outlast a simulated run.
func (l *Conn[M]) ForceWidth(width int, now time.Time) {
	l.engine.now = now
	l.broker.aimFor(width)
}

// Width is the number of lanes in use to l's broker.
func (l *Conn[M]) Width() int { return l.broker.width }

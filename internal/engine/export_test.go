package engine

import "time"

// StartNumbersAt spares a test the two billion records that lead up to a wrap.
func (p *Partition[M]) StartNumbersAt(id Identity, sequence int64) {
	p.numbers = numbers{active: true, identity: id, next: sequence}
}

// OpenWindow takes the pacer out of a test that is about something else.
func (l *Lane[M]) OpenWindow() { l.pacer.resize(l.pacer.limit) }

// ForceWidth takes the widener's place, whose trials outlast a simulated run.
func (l *Lane[M]) ForceWidth(width int, now time.Time) {
	l.engine.now = now
	l.broker.aimFor(width)
}

// Width is the number of lanes in use to l's broker.
func (l *Lane[M]) Width() int { return l.broker.width }

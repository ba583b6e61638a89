package engine

// StartNumbersAt spares a test the two billion records that lead up to a wrap.
func (p *Partition[M]) StartNumbersAt(id Identity, sequence int64) {
	p.numbers = numbers{active: true, identity: id, next: sequence}
}

// OpenWindow takes the pacer out of a test that is about something else.
func (l *Lane[M]) OpenWindow() { l.pacer.resize(l.pacer.limit) }

package engine

// StartNumbersAt spares a test the two billion records that lead up to a wrap.
func (p *Partition[M]) StartNumbersAt(id Identity, sequence int64) {
	p.numbers = numbers{active: true, identity: id, next: sequence}
}

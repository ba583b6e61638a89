package engine

// split handles a batch that was refused for what it contains, so that only the
// records at fault fail: those that the broker names, or else one half at a time.
func (p *Partition[M]) split(b *batch[M], response *PartitionResponse) {
	var parts []*batch[M]
	valid, invalid := separate(b.records, response.InvalidRecords)
	if len(invalid) == 0 {
		half := b.count / 2
		parts = append(parts, b.part(b.records[:half]), b.part(b.records[half:]))
	} else {
		p.release(Result[M]{Records: invalid, Err: response.Err})
		if len(valid) > 0 {
			parts = append(parts, b.part(valid))
		}
	}
	p.stream.Split(b, parts)
}

// part returns a batch with b's history that holds only the given records.
func (b *batch[M]) part(records []Record[M]) *batch[M] {
	part := *b
	part.records, part.count = make([]Record[M], 0, len(records)), 0
	for i := range records {
		part.add(&records[i])
	}
	return &part
}

// separate sorts records by whether the broker named their position.
func separate[M any](records []Record[M], positions []int32) (valid, invalid []Record[M]) {
	named := make(map[int]bool, len(positions))
	for _, i := range positions {
		named[int(i)] = true
	}
	for i, r := range records {
		if named[i] {
			invalid = append(invalid, r)
		} else {
			valid = append(valid, r)
		}
	}
	return valid, invalid
}

package engine

import "slices"

// divide handles a batch that was refused for what it contains, so that only
// the records at fault fail. The parts stay within the batch's sequence range
// and the batches behind it keep their numbers.
func (p *Partition[M]) divide(b *batch[M], answer PartitionResponse) {
	if b.finished() {
		return
	}
	// If an earlier attempt wrote the whole, the broker would not recognise the
	// parts, and they would be renumbered into duplicates.
	if b.doubtful || b.count == 1 {
		p.fail(b, answer.Err)
		return
	}

	var parts []*batch[M]
	innocent, guilty := separate(b.records, answer.InvalidRecords)
	if len(guilty) == 0 {
		half := b.count / 2
		parts = append(parts, b.part(b.records[:half], 0), b.part(b.records[half:], half))
	} else {
		p.release(Result[M]{Records: guilty, Err: answer.Err})
		if len(innocent) > 0 {
			parts = append(parts, b.part(innocent, 0))
		}
	}
	i := slices.Index(p.unresolved, b)
	p.unresolved = slices.Replace(p.unresolved, i, i+1, parts...)
}

// separate sorts records by whether the broker named their position.
func separate[M any](records []Record[M], culprits []int32) (innocent, guilty []Record[M]) {
	named := make(map[int]bool, len(culprits))
	for _, i := range culprits {
		named[int(i)] = true
	}
	for i, r := range records {
		if named[i] {
			guilty = append(guilty, r)
		} else {
			innocent = append(innocent, r)
		}
	}
	return innocent, guilty
}

package engine

import "math/bits"

// Bounds on what is kept for reuse, which together come to about 8 MiB.
const (
	maxPooledRecords = 1 << 17
	maxPooledBatches = 1 << 12
)

// pool keeps batches and record slices, so that a steady load allocates none.
type pool[M any] struct {
	batches []*batch[M]
	// records[i] holds empty slices with a capacity of 2^i.
	records  [18][][]Record[M]
	capacity int
}

// Recycle takes back the Records of a [Result], which the caller has cleared.
func (e *Engine[M]) Recycle(records []Record[M]) { e.pool.putRecords(records) }

func (s *pool[M]) putRecords(records []Record[M]) {
	size := cap(records)
	if bits.OnesCount(uint(size)) == 1 && s.capacity+size <= maxPooledRecords {
		class := &s.records[bits.TrailingZeros(uint(size))]
		*class = append(*class, records[:0])
		s.capacity += size
	}
}

// grow returns the same records with room for more, and at once for as many as
// are expected, so that they are not copied again and again.
func (s *pool[M]) grow(records []Record[M], expected int) []Record[M] {
	class := bits.Len(uint(max(len(records), expected-1)))
	var larger []Record[M]
	if class < len(s.records) && len(s.records[class]) > 0 {
		larger = pop(&s.records[class])
		s.capacity -= cap(larger)
	} else {
		larger = make([]Record[M], 0, 1<<class)
		s.makeRoom(cap(larger))
	}
	larger = append(larger, records...)
	clear(records)
	s.putRecords(records)
	return larger
}

// makeRoom drops slices until one of the given size can come back. Otherwise a pool
// that an earlier load has filled with other sizes would never hold this one.
func (s *pool[M]) makeRoom(size int) {
	for size <= maxPooledRecords && s.capacity+size > maxPooledRecords {
		fullest := 0
		for class := range s.records {
			if len(s.records[class])<<class > len(s.records[fullest])<<fullest {
				fullest = class
			}
		}
		s.capacity -= cap(pop(&s.records[fullest]))
	}
}

func (s *pool[M]) newBatch() *batch[M] {
	if len(s.batches) == 0 {
		return new(batch[M])
	}
	b := pop(&s.batches)
	*b = batch[M]{}
	return b
}

// putBatch takes a finished batch. It stays as it is until the next Append.
func (s *pool[M]) putBatch(b *batch[M]) {
	if len(s.batches) < maxPooledBatches {
		s.batches = append(s.batches, b)
	}
}

func pop[T any](stack *[]T) (top T) {
	last := len(*stack) - 1
	top, (*stack)[last] = (*stack)[last], top
	*stack = (*stack)[:last]
	return top
}

package engine

// maxDenseIndex bounds the memory that one absurd partition number can take.
const maxDenseIndex = 1 << 16

// partitionIndex finds a topic's partitions by their number, which Kafka counts from 0.
type partitionIndex[M any] struct {
	dense  []*Partition[M]
	sparse map[int32]*Partition[M]
}

func (x *partitionIndex[M]) get(index int32) *Partition[M] {
	if uint32(index) < uint32(len(x.dense)) {
		return x.dense[index]
	}
	return x.sparse[index]
}

func (x *partitionIndex[M]) add(p *Partition[M]) {
	if uint32(p.index) < maxDenseIndex {
		x.dense = append(x.dense, make([]*Partition[M], max(int(p.index)+1-len(x.dense), 0))...)
		x.dense[p.index] = p
		return
	}
	if x.sparse == nil {
		x.sparse = map[int32]*Partition[M]{}
	}
	x.sparse[p.index] = p
}

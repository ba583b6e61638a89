package recordbatch

import (
	"encoding/binary"
	"iter"
)

const (
	appendTimeAttribute = 1 << 3
	controlAttribute    = 1 << 5
)

// Header is what a stored batch says of itself. It refers to none of the batch's bytes.
type Header struct {
	Producer Producer
	// Offset is the first that it was given, and Records their number. Compaction changes neither.
	Offset  int64
	Records int
	// AppendTime is the broker's timestamp in milliseconds, or -1 if the sender's were kept.
	AppendTime int64
}

// Headers reads the batches of a Fetch response, of which the last may be cut off after its
// header. A transaction marker, and a message in a format from before Kafka 0.11, has no producer.
func Headers(stored []byte) iter.Seq[Header] {
	return func(yield func(Header) bool) {
		be := binary.BigEndian
		for rest := stored; len(rest) > magicAt; {
			h := Header{Producer: Producer{ID: -1, Epoch: -1, Sequence: -1}, Offset: int64(be.Uint64(rest)), Records: 1, AppendTime: -1}
			size, current := leaderEpochAt+int(int32(be.Uint32(rest[lengthAt:]))), rest[magicAt] == 2
			if size <= magicAt || current && min(size, len(rest)) < headerSize {
				return
			}
			if current {
				h.read(rest)
			}
			if !yield(h) {
				return
			}
			rest = rest[min(size, len(rest)):]
		}
	}
}

func (h *Header) read(batch []byte) {
	be := binary.BigEndian
	attributes := be.Uint16(batch[attributesAt:])
	h.Records = int(int32(be.Uint32(batch[lastOffsetDeltaAt:]))) + 1
	if attributes&appendTimeAttribute != 0 {
		h.AppendTime = int64(be.Uint64(batch[maxTimestampAt:]))
	}
	if attributes&controlAttribute == 0 {
		h.Producer = Producer{
			ID: int64(be.Uint64(batch[producerIDAt:])), Epoch: int16(be.Uint16(batch[epochAt:])), Sequence: int32(be.Uint32(batch[sequenceAt:])),
			Transactional: attributes&transactionalAttribute != 0,
		}
	}
}

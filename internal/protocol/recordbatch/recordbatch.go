// Package recordbatch writes and reads Kafka's record batch format, version 2.
package recordbatch

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/IBM/sarama"
)

// Positions in a batch's header.
const (
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	epochAt           = 51
	sequenceAt        = 53
	countAt           = 57
	headerSize        = 61
)

const transactionalAttribute = 1 << 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Producer is what a header says about the sender; all -1 for an unnumbered batch.
type Producer struct {
	ID       int64
	Epoch    int16
	Sequence int32
	// Transactional says that the batch counts only if its transaction commits.
	Transactional bool
}

// Writer appends one batch to a buffer.
type Writer struct {
	buf           []byte
	start         int
	count         int32
	attributes    uint16
	baseTimestamp int64
	maxTimestamp  int64
}

// Begin starts a batch at the end of buf.
func Begin(buf []byte) Writer {
	var header [headerSize]byte
	return Writer{buf: append(buf, header[:]...), start: len(buf)}
}

// Add appends a record with a timestamp in milliseconds. A nil key, value or
// header value is written as null, and an empty one with length zero.
func (w *Writer) Add(timestamp int64, key, value []byte, headers []sarama.RecordHeader) {
	if w.count == 0 {
		w.baseTimestamp, w.maxTimestamp = timestamp, timestamp
	}
	w.maxTimestamp = max(w.maxTimestamp, timestamp)
	timeDelta, offsetDelta := timestamp-w.baseTimestamp, int64(w.count)
	w.count++

	size := 1 + varintSize(timeDelta) + varintSize(offsetDelta) +
		bytesSize(key) + bytesSize(value) + varintSize(int64(len(headers)))
	for _, h := range headers {
		size += bytesSize(h.Key) + bytesSize(h.Value)
	}

	buf := binary.AppendVarint(w.buf, int64(size))
	buf = append(buf, 0) // attributes
	buf = binary.AppendVarint(buf, timeDelta)
	buf = binary.AppendVarint(buf, offsetDelta)
	buf = appendBytes(appendBytes(buf, key), value)
	buf = binary.AppendVarint(buf, int64(len(headers)))
	for _, h := range headers {
		// A header's key cannot be null: the broker would refuse the batch.
		buf = append(binary.AppendVarint(buf, int64(len(h.Key))), h.Key...)
		buf = appendBytes(buf, h.Value)
	}
	w.buf = buf
}

// Compress follows the last Add. It returns the records' size before as a
// percentage of their size after.
func (w *Writer) Compress(codec *Codec) (ratioPercent int) {
	if codec == nil {
		return 100
	}
	from := w.start + headerSize
	before := len(w.buf) - from
	w.buf = codec.compressTail(w.buf, from)
	w.attributes |= uint16(codec.kind)
	return before * 100 / (len(w.buf) - from)
}

// End fills in the header and returns the buffer, extended by the batch.
func (w *Writer) End(producer Producer) []byte {
	if producer.Transactional {
		w.attributes |= transactionalAttribute
	}
	batch, be := w.buf[w.start:], binary.BigEndian
	be.PutUint32(batch[lengthAt:], uint32(len(batch)-leaderEpochAt))
	be.PutUint32(batch[leaderEpochAt:], ^uint32(0))
	batch[magicAt] = 2
	be.PutUint16(batch[attributesAt:], w.attributes)
	be.PutUint32(batch[lastOffsetDeltaAt:], uint32(w.count-1))
	be.PutUint64(batch[baseTimestampAt:], uint64(w.baseTimestamp))
	be.PutUint64(batch[maxTimestampAt:], uint64(w.maxTimestamp))
	be.PutUint64(batch[producerIDAt:], uint64(producer.ID))
	be.PutUint16(batch[epochAt:], uint16(producer.Epoch))
	be.PutUint32(batch[sequenceAt:], uint32(producer.Sequence))
	be.PutUint32(batch[countAt:], uint32(w.count))
	be.PutUint32(batch[crcAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
	return w.buf
}

func appendBytes(buf, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(buf, -1)
	}
	return append(binary.AppendVarint(buf, int64(len(b))), b...)
}

// bytesSize holds for nil too, whose length of -1 takes one byte as 0 does.
func bytesSize(b []byte) int { return varintSize(int64(len(b))) + len(b) }

// varintSize is a byte for each seven bits of v's zigzag form.
func varintSize(v int64) int { return (bits.Len64(uint64(v<<1)^uint64(v>>63)|1) + 6) / 7 }

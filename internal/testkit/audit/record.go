package audit

import (
	"encoding/binary"
	"hash/maphash"
	"time"
)

// Record is what a producer was given. A nil key or value is null, which the
// audit tells apart from empty.
type Record struct {
	Topic      string
	Key, Value []byte
	Headers    []Header
	Timestamp  time.Time // compared in milliseconds; not at all if zero
}

// Header is one header of a record.
type Header struct {
	Key   string
	Value []byte
}

// Stored is a record as found in the log. Its Timestamp is zero where the
// broker set it.
type Stored struct {
	Record
	Partition int32
	Offset    int64
	Batch     Batch // that holds it; needed, and set by Verify, only under Limits
}

var digestSeed = maphash.MakeSeed()

// digest stands in for a record's topic, key, value and headers, so that the
// ledger need not keep them.
func (r Record) digest() uint64 {
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	writeLength := func(length int) {
		var encoded [8]byte
		binary.BigEndian.PutUint64(encoded[:], uint64(length))
		_, _ = hash.Write(encoded[:])
	}
	writeText := func(text string) {
		writeLength(len(text))
		_, _ = hash.WriteString(text)
	}
	writeNullable := func(field []byte) {
		if field == nil {
			writeLength(-1)
			return
		}
		writeLength(len(field))
		_, _ = hash.Write(field)
	}

	writeText(r.Topic)
	writeNullable(r.Key)
	writeNullable(r.Value)
	for _, header := range r.Headers {
		writeText(header.Key)
		writeNullable(header.Value)
	}
	return hash.Sum64()
}

const noTimestamp = -1

func (r Record) timestampMillis() int64 {
	if r.Timestamp.IsZero() {
		return noTimestamp
	}
	return r.Timestamp.UnixMilli()
}

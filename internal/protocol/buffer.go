package protocol

import (
	"bytes"
	"sync"
)

// maxPooledBytes keeps one huge frame from pinning its buffer.
const maxPooledBytes = 4 << 20

// Buffer is pooled scratch space for one frame.
type Buffer struct{ Bytes []byte }

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// GetBuffer returns an empty buffer from the pool.
func GetBuffer() *Buffer {
	b := buffers.Get().(*Buffer)
	b.Bytes = b.Bytes[:0]
	return b
}

// Release returns the buffer to the pool. Nothing may refer to its bytes any more.
func (b *Buffer) Release() {
	if cap(b.Bytes) <= maxPooledBytes {
		buffers.Put(b)
	}
}

// Detach ends the use of the buffer, and returns its bytes for the caller to keep.
func (b *Buffer) Detach() []byte {
	if cap(b.Bytes) > maxPooledBytes {
		return b.Bytes // The pool would not take it back.
	}
	defer b.Release()
	return bytes.Clone(b.Bytes)
}

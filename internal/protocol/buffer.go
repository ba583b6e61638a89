package protocol

import "sync"

// maxPooledBytes keeps one huge frame from pinning its buffer.
const maxPooledBytes = 4 << 20

// Buffer holds a request's frame.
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

package saramapipe

import "sync"

// maxPooledBytes keeps one huge request from pinning its buffer.
const maxPooledBytes = 4 << 20

// buffer is pooled scratch space for one frame.
type buffer struct{ bytes []byte }

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func borrowBuffer() *buffer {
	b := buffers.Get().(*buffer)
	b.bytes = b.bytes[:0]
	return b
}

// release returns the buffer. Nothing may refer to its bytes any more.
func (b *buffer) release() {
	if cap(b.bytes) <= maxPooledBytes {
		buffers.Put(b)
	}
}

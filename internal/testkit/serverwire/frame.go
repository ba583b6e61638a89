// Package serverwire is the broker's side of Kafka's framing and record batches, for
// the brokers and proxies of tests and tools. A frame always includes its size prefix.
package serverwire

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

const (
	// SizeBytes is the length of a frame's size prefix.
	SizeBytes = 4
	// MaxSize is a broker's default socket.request.max.bytes. The first bytes of
	// TLS or HTTP, read as a size, are far above it.
	MaxSize = 100 << 20
)

// FrameLength returns the length of the frame that starts with prefix. It fails
// if more than maxSize bytes would follow the prefix.
func FrameLength(prefix []byte, maxSize int) (int, error) {
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	if size < 0 || size > maxSize {
		return 0, fmt.Errorf("a frame of %d bytes is outside the limit of %d", size, maxSize)
	}
	return SizeBytes + size, nil
}

// ReadFrame reads one frame, into buffer if that is large enough.
func ReadFrame(from io.Reader, buffer []byte, maxSize int) ([]byte, error) {
	frame := slices.Grow(buffer[:0], SizeBytes)[:SizeBytes]
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil, err
	}
	length, err := FrameLength(frame, maxSize)
	if err != nil {
		return nil, err
	}
	frame = slices.Grow(frame, length-SizeBytes)[:length]
	if _, err := io.ReadFull(from, frame[SizeBytes:]); err != nil {
		return nil, err
	}
	return frame, nil
}

// SetSize fills in the frame's size prefix, and returns the frame.
func SetSize(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-SizeBytes))
	return frame
}

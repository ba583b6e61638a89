// Package wire has what the benchmark's proxy and its discarding broker share:
// Kafka's framing, and a server that ends in order.
package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// HeadBytes covers a request's size, key, version and correlation ID.
	HeadBytes = 12
	// leastFrame and largestFrame bound what follows a size.
	leastFrame, largestFrame = 4, 128 << 20
)

// Head is the start of a request.
type Head struct {
	Size        int // of the whole frame
	Key         kmsg.Key
	Version     int16
	Correlation uint32
}

// ParseHead reads the first HeadBytes of a request's frame.
func ParseHead(frame []byte) Head {
	return Head{
		Size:        4 + int(binary.BigEndian.Uint32(frame)),
		Key:         kmsg.Key(binary.BigEndian.Uint16(frame[4:])),
		Version:     int16(binary.BigEndian.Uint16(frame[6:])),
		Correlation: binary.BigEndian.Uint32(frame[8:]),
	}
}

// ReadFrame reads a frame with its size, into buffer if that is large enough.
func ReadFrame(from io.Reader, buffer []byte) ([]byte, error) {
	frame := slices.Grow(buffer[:0], 4)[:4]
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(frame))
	if size < leastFrame || size > largestFrame {
		return nil, fmt.Errorf("a frame of %d bytes", size)
	}
	frame = slices.Grow(frame, size)[:4+size]
	_, err := io.ReadFull(from, frame[4:])
	return frame, err
}

// AnswerHeadBytes is the length of an answer's size and header, which has no
// tagged fields in practice.
func AnswerHeadBytes(answer kmsg.Response) int {
	if answer.IsFlexible() && answer.Key() != kmsg.ApiVersions.Int16() {
		return 9
	}
	return 8
}

// Frame encodes an answer, into buffer if that is large enough.
func Frame(buffer []byte, correlation uint32, answer kmsg.Response) []byte {
	frame := answer.AppendTo(append(buffer[:0], make([]byte, AnswerHeadBytes(answer))...))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	binary.BigEndian.PutUint32(frame[4:], correlation)
	return frame
}

// Package protocol is the wire codec: it reads frames, chooses request versions,
// and translates between Kafka's messages and the engine's values. It keeps no
// connection and starts no goroutine.
package protocol

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/IBM/sarama"
)

// A frame starts with its size. A request goes on with its API key, version and
// correlation ID, and a response with the correlation ID alone.
const (
	SizeBytes            = 4
	CorrelationIDBytes   = 4
	RequestCorrelationAt = SizeBytes + 4
	ResponseHeaderBytes  = SizeBytes + CorrelationIDBytes
)

// readStep is the most that is allocated on the word of a size prefix alone.
const readStep = 64 << 10

// FrameLimits bounds the size prefix of a frame.
type FrameLimits struct{ Min, Max int }

// ResponseLimits returns the limits of a response, under sarama.MaxResponseSize.
func ResponseLimits() FrameLimits {
	return FrameLimits{Min: CorrelationIDBytes, Max: int(sarama.MaxResponseSize)}
}

// Check returns the size that prefix stands for. If that is outside the limits,
// the error names the protocol that the peer seems to speak.
func (l FrameLimits) Check(prefix [SizeBytes]byte) (int, error) {
	size := int(int32(binary.BigEndian.Uint32(prefix[:])))
	switch {
	case size >= l.Min && size <= l.Max:
		return size, nil
	case string(prefix[:]) == "HTTP":
		return 0, DecodingError("the peer speaks HTTP, not Kafka; check the address and port")
	case (prefix[0] == 0x15 || prefix[0] == 0x16) && prefix[1] == 3:
		return 0, DecodingError("the peer speaks TLS; set Net.TLS.Enable")
	}
	return 0, DecodingError("a response claims %d bytes, outside %d to %d; the peer may not be Kafka", size, l.Min, l.Max)
}

// ReadFrame returns the next frame, size prefix included. It is not pooled, since a response may point into it.
//
// checkID, if set, sees a response's correlation ID before the rest is waited
// for, so that a stream which is out of step fails at once and not by timeout.
func ReadFrame(r io.Reader, limits FrameLimits, checkID func(int32) error) ([]byte, error) {
	frame, err := fill(r, nil, SizeBytes)
	if err != nil {
		return nil, err
	}
	size, err := limits.Check([SizeBytes]byte(frame))
	if err != nil {
		return nil, err
	}
	if checkID != nil {
		if frame, err = fill(r, frame, ResponseHeaderBytes); err != nil {
			return nil, err
		}
		if err := checkID(CorrelationID(frame)); err != nil {
			return nil, err
		}
	}
	return fill(r, frame, SizeBytes+size)
}

// CorrelationID returns that of a response's frame, which must have its header.
func CorrelationID(frame []byte) int32 { return int32(binary.BigEndian.Uint32(frame[SizeBytes:])) }

// fill reads until frame holds n bytes, and grows it only as they really arrive.
func fill(r io.Reader, frame []byte, n int) ([]byte, error) {
	for have := len(frame); have < n; have = len(frame) {
		step := min(n-have, max(readStep, have))
		frame = slices.Grow(frame, step)[:have+step]
		if _, err := io.ReadFull(r, frame[have:]); err != nil {
			if have > 0 && errors.Is(err, io.EOF) {
				return nil, io.ErrUnexpectedEOF // inside a frame, and not between two
			}
			return nil, err
		}
	}
	return frame, nil
}

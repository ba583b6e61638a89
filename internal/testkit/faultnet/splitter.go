package faultnet

import (
	"bufio"
	"io"
	"math"
	"slices"

	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

const (
	readSize = 64 << 10
	// streamSize saves system calls in bulk, and still fits a processor's cache.
	streamSize = 256 << 10
	// headSize is the least first piece of a longer frame. It holds any header.
	headSize = 64 << 10
	// opaque is what remains of a stream that has no frames.
	opaque = math.MaxInt
)

// piece is a frame or a part of one, or bytes of another protocol.
type piece struct {
	wire        []byte
	frameLength int  // of the frame that starts here; zero if none does
	borrowed    bool // wire is valid only until the next piece is read
}

// splitter cuts a stream into Kafka frames. From the first impossible size on,
// it yields the bytes as they come.
type splitter struct {
	source *bufio.Reader
	// copies is asked as each frame begins. If it is false, the frame is lent
	// piece by piece from the read buffer.
	copies    func() bool
	remaining int // bytes before the next frame
}

func (s *splitter) next() (p piece, err error) {
	if s.remaining == 0 {
		prefix, err := s.source.Peek(serverwire.SizeBytes)
		if err != nil {
			return piece{}, err
		}
		switch p.frameLength, err = serverwire.FrameLength(prefix, serverwire.MaxSize); {
		case err != nil:
			s.remaining = opaque
		case s.copies():
			p.wire = make([]byte, p.frameLength)
			_, err = io.ReadFull(s.source, p.wire)
			return p, err
		default:
			s.remaining = p.frameLength
		}
	}
	if _, err := s.source.Peek(max(1, min(p.frameLength, headSize))); err != nil {
		return piece{}, err
	}
	p.wire, _ = s.source.Peek(min(s.remaining, s.source.Buffered())) // all buffered
	_, _ = s.source.Discard(len(p.wire))
	if s.remaining != opaque {
		s.remaining -= len(p.wire)
	}
	p.borrowed = true
	return p, nil
}

// owned returns p in a form that outlasts the next read.
func (p piece) owned() piece {
	if p.borrowed {
		p.wire, p.borrowed = slices.Clone(p.wire), false
	}
	return p
}

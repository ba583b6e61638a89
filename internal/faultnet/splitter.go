package faultnet

import (
	"bufio"
	"encoding/binary"
	"io"
)

const (
	readSize = 64 << 10
	// maxFrame is a broker's default limit. The first bytes of TLS or HTTP,
	// read as a size, are far above it.
	maxFrame = 100 << 20
)

// splitter cuts a stream into Kafka frames. From the first impossible size on,
// it yields the bytes as they come.
type splitter struct {
	source *bufio.Reader
	opaque bool
}

func newSplitter(source io.Reader) *splitter {
	return &splitter{source: bufio.NewReaderSize(source, readSize)}
}

func (s *splitter) next() (wire []byte, framed bool, err error) {
	if !s.opaque {
		prefix, err := s.source.Peek(sizePrefix)
		if err != nil {
			return nil, false, err
		}
		if size := binary.BigEndian.Uint32(prefix); size <= maxFrame {
			wire = make([]byte, sizePrefix+size)
			_, err = io.ReadFull(s.source, wire)
			return wire, true, err
		}
		s.opaque = true
	}
	if _, err := s.source.Peek(1); err != nil {
		return nil, false, err
	}
	wire = make([]byte, s.source.Buffered())
	_, err = io.ReadFull(s.source, wire)
	return wire, false, err
}

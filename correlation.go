package saramapipe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A frame is its size, then a correlation ID in the case of a response, then the rest.
const (
	sizeBytes        = 4
	correlationBytes = 4
	// requestCorrelationAt is past a request's size, API key and version.
	requestCorrelationAt = sizeBytes + 4
	// readStep is the most that is allocated on the word of a size prefix alone.
	readStep = 64 << 10
)

// correlationIDs numbers a connection's requests, wrapping before it would turn negative.
type correlationIDs struct {
	next   int32
	issued int64
}

func (c *correlationIDs) take() int32 {
	id := c.next
	c.next = (id + 1) & math.MaxInt32
	c.issued++
	return id
}

func (c *correlationIDs) wasIssued(id int32) bool {
	age := (c.next - 1 - id) & math.MaxInt32
	return id >= 0 && int64(age) < c.issued
}

func setCorrelationID(frame []byte, id int32) {
	binary.BigEndian.PutUint32(frame[requestCorrelationAt:], uint32(id))
}

// readFrameSize reads a size prefix, and refuses one outside [least, most]
// before anything is allocated for it.
func readFrameSize(r io.Reader, least, most int) (int, error) {
	var prefix [sizeBytes]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return 0, err
	}
	size := int(int32(binary.BigEndian.Uint32(prefix[:])))
	switch {
	case size >= least && size <= most:
		return size, nil
	case string(prefix[:]) == "HTTP":
		return 0, decodingError("the peer speaks HTTP, not Kafka; check the address and port")
	case (prefix[0] == 0x15 || prefix[0] == 0x16) && prefix[1] == 3:
		return 0, decodingError("the peer speaks TLS; set Net.TLS.Enable")
	}
	return 0, decodingError("a response claims %d bytes, outside %d to %d; the peer may not be Kafka", size, least, most)
}

// readResponseHeader returns a response's correlation ID and the size of what follows it.
func readResponseHeader(r io.Reader) (id int32, rest int, err error) {
	size, err := readFrameSize(r, correlationBytes, int(sarama.MaxResponseSize))
	if err != nil {
		return 0, 0, err
	}
	var raw [correlationBytes]byte
	if _, err := io.ReadFull(r, raw[:]); err != nil {
		return 0, 0, truncated(err)
	}
	return int32(binary.BigEndian.Uint32(raw[:])), size - correlationBytes, nil
}

// appendFrom appends n bytes from r, growing buf only as they really arrive.
func appendFrom(buf []byte, r io.Reader, n int) ([]byte, error) {
	for n > 0 {
		step := min(n, max(readStep, len(buf)))
		start := len(buf)
		buf = slices.Grow(buf, step)[:start+step]
		if _, err := io.ReadFull(r, buf[start:]); err != nil {
			return buf[:start], truncated(err)
		}
		n -= step
	}
	return buf, nil
}

// decodeResponse decodes what follows the correlation ID in the answer to
// request. Byte slices in the response point into body.
func decodeResponse(request kmsg.Request, body []byte) (kmsg.Response, error) {
	response := request.ResponseKind()
	response.SetVersion(request.GetVersion())
	if request.Key() == kmsg.ApiVersions.Int16() {
		// This answer must be readable by any client: its header never has tags,
		// and a refusal of the version comes as version 0.
		if len(body) >= 2 && sarama.KError(binary.BigEndian.Uint16(body)) == sarama.ErrUnsupportedVersion {
			response.SetVersion(0)
		}
	} else if request.IsFlexible() {
		var ok bool
		if body, ok = skipTags(body); !ok {
			return nil, decodingError("a %s response has a malformed header", kmsg.NameForKey(request.Key()))
		}
	}
	if err := response.ReadFrom(body); err != nil {
		return nil, decodingError("a %s response is malformed: %v", kmsg.NameForKey(request.Key()), err)
	}
	return response, nil
}

// skipTags returns what follows a header's tagged fields.
func skipTags(b []byte) (rest []byte, ok bool) {
	ok = true
	uvarint := func() uint64 {
		v, n := binary.Uvarint(b)
		ok = ok && n > 0
		b = b[max(n, 0):]
		return v
	}
	for count := uvarint(); ok && count > 0; count-- {
		uvarint() // the tag
		size := uvarint()
		if size > uint64(len(b)) {
			return nil, false
		}
		b = b[size:]
	}
	return b, ok
}

// truncated tells an end of input inside a frame from one between frames.
func truncated(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func decodingError(format string, args ...any) error {
	return sarama.PacketDecodingError{Info: fmt.Sprintf(format, args...)}
}

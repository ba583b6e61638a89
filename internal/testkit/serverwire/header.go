package serverwire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var errShortHeader = errors.New("the frame ends within its header")

// Header is a request's header.
type Header struct {
	Key           kmsg.Key
	Version       int16
	CorrelationID int32
}

// ParseRequest splits a request's frame, of which the start is enough.
func ParseRequest(frame []byte) (h Header, body []byte, err error) {
	r := reader{rest: frame}
	r.Span(SizeBytes)
	h = Header{Key: kmsg.Key(r.int16()), Version: r.int16(), CorrelationID: r.int32()}
	r.skipString() // the client ID
	if h.Key.Request() == nil {
		return Header{}, nil, fmt.Errorf("no request has the key %d", h.Key)
	}
	if h.NewRequest().IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if !r.Ok() {
		return Header{}, nil, errShortHeader
	}
	return h, r.rest, nil
}

// NewRequest returns an empty request of the header's key and version.
func (h Header) NewRequest() kmsg.Request {
	request := h.Key.Request()
	request.SetVersion(h.Version)
	return request
}

// DecodeRequest parses the body that followed the header. The request refers to body.
func (h Header) DecodeRequest(body []byte) (kmsg.Request, error) {
	request := h.NewRequest()
	if err := request.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("decode the %s v%d request: %w", h.Key.Name(), h.Version, err)
	}
	return request, nil
}

// ExpectsResponse is false for a Produce with acks=0. The start of the body is enough.
func (h Header) ExpectsResponse(body []byte) bool {
	if h.Key != kmsg.Produce {
		return true
	}
	r := reader{rest: body}
	switch { // skip the transactional ID
	case h.NewRequest().IsFlexible():
		r.skipCompactString()
	case h.Version >= 3:
		r.skipString()
	}
	return r.int16() != 0
}

// EncodeResponse frames a response to the request, into buffer if that is large
// enough. It keeps the response's own version, since a broker refuses too new an
// ApiVersions in version 0.
func (h Header) EncodeResponse(buffer []byte, response kmsg.Response) []byte {
	frame := binary.BigEndian.AppendUint32(append(buffer[:0], make([]byte, SizeBytes)...), uint32(h.CorrelationID))
	if headerHasTags(response) {
		frame = append(frame, 0)
	}
	return SetSize(response.AppendTo(frame))
}

// DecodeResponse parses the frame that answers the request.
func (h Header) DecodeResponse(frame []byte) (kmsg.Response, error) {
	response := h.NewRequest().ResponseKind()
	r := reader{rest: frame}
	r.Span(SizeBytes)
	r.int32() // the correlation ID
	if headerHasTags(response) {
		kmsg.SkipTags(&r)
	}
	err := errShortHeader
	if r.Ok() {
		err = response.ReadFrom(r.rest)
	}
	if err != nil {
		return nil, fmt.Errorf("decode the %s v%d response: %w", h.Key.Name(), h.Version, err)
	}
	return response, nil
}

// ResponseCorrelationID reads the ID from a response's frame, if that is long enough.
func ResponseCorrelationID(frame []byte) (id int32, ok bool) {
	r := reader{rest: frame}
	r.Span(SizeBytes)
	id = r.int32()
	return id, r.Ok()
}

// headerHasTags knows the one exception: a client must be able to read the
// header of ApiVersions before it knows the broker's versions.
func headerHasTags(response kmsg.Response) bool {
	return response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16()
}

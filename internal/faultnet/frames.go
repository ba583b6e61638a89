package faultnet

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const sizePrefix = 4

// Request is one frame from the client.
type Request struct {
	Broker        string // the address that was dialled
	Conn          int    // the connection's number on its link, from 1
	Key           kmsg.Key
	Version       int16
	CorrelationID int32
	Wire          []byte // the whole frame, size prefix included; read-only

	bodyAt int
}

// Answer is one frame from a broker.
type Answer struct {
	Request *Request
	Wire    []byte // the whole frame, size prefix included; read-only
}

// parseRequest reads a frame's header. It returns nil if there is none, as in
// the bare tokens of an old SASL exchange.
func parseRequest(wire []byte) *Request {
	reader := kbin.Reader{Src: wire[sizePrefix:]}
	r := &Request{Key: kmsg.Key(reader.Int16()), Version: reader.Int16(), CorrelationID: reader.Int32(), Wire: wire}
	reader.NullableString() // the client ID
	if r.Key.Request() == nil {
		return nil
	}
	if r.blank().IsFlexible() {
		kmsg.SkipTags(&reader)
	}
	if !reader.Ok() {
		return nil
	}
	r.bodyAt = len(wire) - len(reader.Src)
	return r
}

// Decode parses the request's body.
func (r *Request) Decode() (kmsg.Request, error) {
	body := r.blank()
	if err := body.ReadFrom(r.Wire[r.bodyAt:]); err != nil {
		return nil, fmt.Errorf("faultnet: decode %s v%d request: %w", r.Key.Name(), r.Version, err)
	}
	return body, nil
}

// Encode frames body under this request's header, for use with Replace.
func (r *Request) Encode(body kmsg.Request) []byte {
	body.SetVersion(r.Version)
	return withSize(body.AppendTo(slices.Clone(r.Wire[:r.bodyAt])))
}

func (r *Request) blank() kmsg.Request {
	body := r.Key.Request()
	body.SetVersion(r.Version)
	return body
}

// expectsAnswer is false for a Produce with acks=0.
func (r *Request) expectsAnswer() bool {
	if r.Key != kmsg.Produce {
		return true
	}
	reader := kbin.Reader{Src: r.Wire[r.bodyAt:]}
	switch { // skip the transactional ID
	case r.blank().IsFlexible():
		reader.CompactNullableString()
	case r.Version >= 3:
		reader.NullableString()
	}
	return reader.Int16() != 0
}

// Decode parses the answer's body.
func (a *Answer) Decode() (kmsg.Response, error) {
	reader := kbin.Reader{Src: a.Wire[sizePrefix:]}
	reader.Int32() // the correlation ID
	if a.headerHasTags() {
		kmsg.SkipTags(&reader)
	}
	body := a.Request.blank().ResponseKind()
	if err := body.ReadFrom(reader.Src); err != nil {
		return nil, fmt.Errorf("faultnet: decode %s v%d answer: %w", a.Request.Key.Name(), a.Request.Version, err)
	}
	return body, nil
}

// Encode frames body as the answer to the same request, for use with Replace.
func (a *Answer) Encode(body kmsg.Response) []byte {
	wire := kbin.AppendInt32(make([]byte, sizePrefix), a.Request.CorrelationID)
	if a.headerHasTags() {
		wire = append(wire, 0)
	}
	body.SetVersion(a.Request.Version)
	return withSize(body.AppendTo(wire))
}

// headerHasTags knows the one exception: ApiVersions never has them.
func (a *Answer) headerHasTags() bool {
	return a.Request.Key != kmsg.ApiVersions && a.Request.blank().IsFlexible()
}

func withSize(wire []byte) []byte {
	binary.BigEndian.PutUint32(wire, uint32(len(wire)-sizePrefix))
	return wire
}

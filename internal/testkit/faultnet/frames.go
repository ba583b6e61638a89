package faultnet

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

// Request is one frame from the client.
type Request struct {
	serverwire.Header
	Broker string // the address that was dialled
	Conn   int    // the connection's number on its link, from 1
	// Wire is the whole frame, size prefix included, and is read-only. It is nil
	// if a streaming link passed the request on while it had no hooks.
	Wire []byte

	bodyAt int
}

// Answer is one frame from a broker.
type Answer struct {
	Request *Request
	Wire    []byte // the whole frame, size prefix included; read-only
}

// Decode parses the request's body.
func (r *Request) Decode() (kmsg.Request, error) { return r.DecodeRequest(r.Wire[r.bodyAt:]) }

// Encode frames body under this request's header, for use with Replace.
func (r *Request) Encode(body kmsg.Request) []byte {
	body.SetVersion(r.Version)
	return serverwire.SetSize(body.AppendTo(slices.Clone(r.Wire[:r.bodyAt])))
}

// Decode parses the answer's body.
func (a *Answer) Decode() (kmsg.Response, error) { return a.Request.DecodeResponse(a.Wire) }

// Encode frames body as the answer to the same request, for use with Replace.
func (a *Answer) Encode(body kmsg.Response) []byte {
	body.SetVersion(a.Request.Version)
	return a.Request.EncodeResponse(nil, body)
}

package protocol

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file is all that a connection and those who send on it know of each other.

// ErrIdle ends a connection that has nothing to do. That counts as no failure.
var ErrIdle = errors.New("saramapipe: the connection was idle")

// ErrLoginHangUp is how some brokers refuse credentials.
var ErrLoginHangUp = errors.New("saramapipe: the broker hung up during the SASL login")

// Connect returns a connection that sends what a source has. It does not block: the
// connection dials whenever the source wants it to.
type Connect func(Endpoint, Source) Conn

// Conn is one connection through all of its sockets.
type Conn interface {
	// Wake has the writer ask its source again.
	Wake()
	// Reconnect drops the present socket or dial, if there is one.
	Reconnect(cause error)
	// Stop fails the calls in flight, and waits for the connection's goroutines. It may be
	// repeated. The source is not told.
	Stop()
	Status() ConnStatus
}

// ConnStatus is a snapshot of a [Conn].
type ConnStatus struct {
	// State has the values of the API's ConnectionState.
	State int
	// Failures counts the sockets and dials that failed, and Timeouts those of them that expired.
	Failures, Timeouts int64
}

// Endpoint is what a [Conn] connects to.
type Endpoint struct {
	// ID is the broker's, or -1 if it is not known.
	ID int32
	// Address is asked before each dial.
	Address func(context.Context) (string, error)
	// Verify, if set, may refuse a new socket before any call is written to it. early is the
	// response to Question, if the handshake has brought it.
	Verify func(address string, early kmsg.Response, roundTrip RoundTrip) error
	// Question is set with Verify. It returns the request that Verify needs answered, or nil.
	Question func() kmsg.Request
}

// RoundTrip sends a request on one socket and waits for its response.
type RoundTrip func(kmsg.Request) (kmsg.Response, error)

// Source is where a [Conn]'s writer pulls its calls from. Only the writer calls it.
type Source interface {
	// Wanted reports whether there is anything to connect for.
	Wanted() bool
	// Next returns a call to write now. Without one, it returns when to ask
	// again, or zero if the source will wake the writer.
	Next() (*Call, time.Time)
	// Unreachable reports that connecting has failed.
	Unreachable(cause error)
	// Disconnected reports the end of a socket, after all of its calls are
	// done, and whether we closed it with nothing amiss.
	Disconnected(cause error, planned bool)
}

// Call is one request for a [Conn].
type Call struct {
	// Request's version is a ceiling, which is lowered to what the broker knows.
	Request kmsg.Request
	// Done is called exactly once.
	Done func(kmsg.Response, error)
	// Encoded, if set, is called once Request has been put into its frame, or cannot be.
	Encoded func(ok bool)
	// MaxBytes, if set, fails a request whose frame is larger.
	MaxBytes int
	// Release, if set, makes the call an upload, whose last byte waits until Release
	// agrees. Otherwise that returns when to ask again, unless the writer is woken first.
	Release func() (released bool, askAgain time.Time)

	// The connection sets these for Done to read.

	// Versions are those of the socket that carried the call, and ImplicitTxn is its [OffersImplicitTxn].
	Versions    Versions
	ImplicitTxn bool
	// HandshakeRTT is that socket's too, and 0 before its first response.
	HandshakeRTT time.Duration
	// MaybeWritten is false while the broker cannot have the whole request.
	MaybeWritten bool
}

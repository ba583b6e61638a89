package cluster

import (
	"context"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/logging"
)

// Network is a producer's connections. Hosted clusters ration connections and logins, so
// lookups share those that carry records. No method blocks: a Conn connects when it is used.
type Network interface {
	// Ready returns the connections that are logged in, the most responsive first.
	Ready() []Conn
	// InUse returns the addresses that it has connections for, in any state.
	InUse() []string
	// Share returns the connection to an address, which is new only if there is none.
	Share(address string) Conn
	// Dial returns a new connection, which carries nothing else until it is released.
	Dial(address string) Conn
	// SendFirst has the first connection to become ready send a request, behind its
	// lookups. It is for one that a broker may ignore or hang up on, and sees to it that
	// this costs no record a retry and fails no lookup. done must not block. withdraw takes
	// the request back, and reports false if it is too late for that.
	SendFirst(request kmsg.Request, done func(kmsg.Response, error)) (withdraw func() bool)
}

// Conn is a hold on a connection to one address, for requests other than Produce.
type Conn interface {
	Address() string
	// Do waits for a response until ctx ends. The request's version is a ceiling.
	Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error)
	// Progress returns when the latest request was written, or else the latest step of a
	// login, or zero. It may be called during Do.
	Progress() (at time.Time, written bool)
	// Close releases the hold. The Network decides whether to hang up.
	Close()
}

// Verify checks a new socket before any other request is written to it. early is the
// response to [Directory.MemberQuestion], if the handshake has brought it.
type Verify func(address string, early kmsg.Response, roundTrip RoundTrip) error

// RoundTrip sends a request on one socket and waits for its response.
type RoundTrip func(kmsg.Request) (kmsg.Response, error)

// Config is what all lookups of one producer share.
type Config struct {
	Sarama         *sarama.Config
	Directory      *Directory
	Network        Network
	RequestTimeout time.Duration
	Log            logging.Logger
	Retries        *Retries // may be nil
}

// Package handshake sends ApiVersions, and has sarama run SASL on a socket that stays
// ours, so that every mechanism which sarama supports works unchanged.
//
// Sarama's Broker is given a net.Conn that writes to the socket, and that reads
// the frames which the socket's own reader passes to [Handshake.Deliver]. On the
// way, the API versions and the session's lifetime are noted, since sarama does
// not share them. No request is kept: those hold passwords.
package handshake

import (
	"cmp"
	"context"
	"maps"
	"net"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// FrameLimits returns the limits for the frames of a handshake. A bare SASL token
// may be empty. 1 MiB is far above any real response, and far below what the
// first bytes of another protocol read as.
func FrameLimits() protocol.FrameLimits { return protocol.FrameLimits{Min: 0, Max: 1 << 20} }

// Needed reports whether conf calls for a handshake.
func Needed(conf *sarama.Config) bool { return conf.ApiVersionsRequest || conf.Net.SASL.Enable }

// Params describes the connection of a handshake.
type Params struct {
	Config *sarama.Config
	// Socket is written to, but never read or closed.
	Socket net.Conn
	// OnRead, if set, is called when [Handshake.AwaitsFrame] may have become true.
	OnRead func()
	// Metrics, if set, is told of what passes the socket.
	Metrics Metrics
	// Address is what was dialled. Kerberos takes the host from it.
	Address string
	// Alive ends, with the cause, once the socket's reader has failed.
	Alive context.Context
	// StepTimeout bounds the time from one request to the next, or to the end.
	// Past it the handshake fails with ErrTimeout.
	StepTimeout time.Duration
	ErrTimeout  error
	// Previous is the session that is being renewed, if any.
	Previous Session
	// Early, if set, shares the round trip of ApiVersions, so its version must be one that the
	// broker is known to take. A broker takes no such request ahead of a SASL login.
	Early kmsg.Request
}

// Metrics counts the requests of a handshake, since sarama's own counts go nowhere.
type Metrics interface {
	// RequestWritten gets the API key under which sarama would count the request, or -1.
	RequestWritten(key int16, size int)
	HandshakeRead(size int, latency time.Duration)
}

// Handshake is one run of ApiVersions and SASL, with nothing else in flight.
type Handshake struct {
	conn   *conn
	cancel context.CancelCauseFunc
}

// New prepares a handshake that ends with ctx. The caller must call Run.
//
// ctx should outlast Params.Alive: a broker that refuses a login hangs up right
// behind its response, and that response is the better error.
func New(ctx context.Context, p Params) *Handshake {
	ctx, cancel := context.WithCancelCause(ctx)
	c := &conn{
		Conn: p.Socket, params: p, ctx: ctx, frames: make(chan []byte),
		timeout:           time.AfterFunc(p.StepTimeout, func() { cancel(p.ErrTimeout) }),
		last:              map[kmsg.Key]exchange{},
		apiVersionsFrames: map[int16][]byte{},
	}
	maps.Copy(c.apiVersionsFrames, p.Previous.apiVersionsFrames)
	return &Handshake{conn: c, cancel: cancel}
}

// Deliver hands over a whole frame from the socket, and waits until sarama takes it.
func (h *Handshake) Deliver(frame []byte) error {
	select {
	case h.conn.frames <- frame:
		h.conn.awaited.Add(-1)
		return nil
	case <-h.conn.ctx.Done():
		return protocol.DecodingError("the broker sent a frame that the handshake did not ask for")
	}
}

// AwaitsFrame reports whether the handshake is waiting for Deliver.
func (h *Handshake) AwaitsFrame() bool { return h.conn.awaited.Load() > 0 }

// Run returns the new session. It does not wait past the context or the timeout
// for the user's callbacks, such as a token provider.
func (h *Handshake) Run() (Session, error) {
	defer h.cancel(nil)
	defer h.conn.timeout.Stop()
	return syncx.Interruptible(h.conn.ctx, "the handshake", h.run, nil)
}

func (h *Handshake) run() (Session, error) {
	conf := h.conn.params.Config
	if conf.ApiVersionsRequest && h.conn.params.Previous.apiVersionsFrames == nil {
		if err := h.conn.askVersions(); err != nil {
			return Session{}, err
		}
	}
	if !conf.Net.SASL.Enable {
		return h.conn.session(nil)
	}
	return h.open()
}

// open opens a sarama.Broker, on a copy of the config that dials h.conn.
func (h *Handshake) open() (Session, error) {
	conf := *h.conn.params.Config
	conf.Net.TLS.Enable, conf.Net.TLS.Config = false, nil
	conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, h.conn
	// Closing a sarama.Broker unregisters the metrics that it shares with others.
	conf.MetricRegistry = metrics.NewRegistry()
	defer conf.MetricRegistry.UnregisterAll()
	var scram watchedSCRAM
	if generate := conf.Net.SASL.SCRAMClientGeneratorFunc; generate != nil {
		conf.Net.SASL.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient {
			scram.underWay = true
			scram.SCRAMClient = generate()
			return &scram
		}
	}

	broker := sarama.NewBroker(h.conn.params.Address)
	if err := broker.Open(&conf); err != nil {
		return Session{}, err
	}
	connected, err := broker.Connected()
	_ = broker.Close() // The socket stays open.
	if !connected {
		err = cmp.Or(err, sarama.ErrNotConnected)
	}
	if err == nil && scram.underWay {
		err = errUnfinished
	}
	return h.conn.session(err)
}

// errUnfinished is for a login that sarama reports as a success although it broke
// off, because PanicHandler absorbed a panic in one of the user's callbacks.
const errUnfinished = sarama.ErrSASLAuthenticationFailed

// watchedSCRAM tells an exchange that ran to its end from one that broke off.
type watchedSCRAM struct {
	sarama.SCRAMClient
	underWay bool
}

func (s *watchedSCRAM) Done() bool {
	s.underWay = !s.SCRAMClient.Done()
	return !s.underWay
}

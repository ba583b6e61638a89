package saramapipe_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
	"github.com/saramapipe/saramapipe/mocks"
)

const (
	gatewayRoundTrip = 50 * time.Millisecond
	gatewayWindow    = 32 << 10
	// sendBufferWindows is how much a socket takes before a write blocks.
	sendBufferWindows = 32
	// A login takes no time, since sarama holds a mutex across it, which stops the virtual
	// clock. So fewer bytes than this pass at once.
	loginBytes = 256
)

// The numbers of a producer's first dials.
const (
	controlDial = iota
	firstProduceDial
)

// gateway stands before the mock broker, on the virtual clock. It gives each connection a
// round trip, a send buffer and a TCP window, and enforces sessions as Kafka does: on whole requests.
type gateway struct {
	broker  *mocks.Broker
	session time.Duration // zero without SASL

	mu      sync.Mutex
	open    map[int]context.CancelFunc // by the number of the dial
	dials   int
	limit   int          // on open connections, unless 0
	expired int          // requests that came after the end of their session
	next    *mocks.Reply // for the next Produce request
}

func (f *fixture) behindGateway(session time.Duration) *gateway {
	g := &gateway{broker: f.broker, session: session, open: map[int]context.CancelFunc{}}
	metadataOf := f.metadataWithClusterID()
	f.conf.Net.Proxy.Dialer = g
	f.conf.Net.SASL.Enable, f.conf.Net.SASL.User, f.conf.Net.SASL.Password = session > 0, "user", "password"
	f.broker.Script(func(request kmsg.Request) mocks.Reply {
		reply := mocks.Reply{Delay: gatewayRoundTrip}
		switch request.(type) {
		case *kmsg.ProduceRequest:
			g.locked(func() {
				if g.next != nil {
					reply, g.next = *g.next, nil
				}
			})
		case *kmsg.MetadataRequest:
			reply.Response = metadataOf("ours")
		case *kmsg.ApiVersionsRequest:
			versions := versionsWith(nil)
			versions.ApiKeys = append(versions.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: kmsg.SASLAuthenticate.Int16(), MaxVersion: 2})
			reply.Response = versions
		case *kmsg.SASLHandshakeRequest:
			reply = mocks.Reply{Response: kmsg.NewPtrSASLHandshakeResponse()}
		case *kmsg.SASLAuthenticateRequest:
			reply = mocks.Reply{Response: &kmsg.SASLAuthenticateResponse{SessionLifetimeMillis: session.Milliseconds()}}
		}
		return reply
	})
	return g
}

func (g *gateway) locked(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

func (g *gateway) expiredRequests() (count int) {
	g.locked(func() { count = g.expired })
	return count
}

func (g *gateway) dialCount() (count int) {
	g.locked(func() { count = g.dials })
	return count
}

// cut ends the open connections that chosen picks by the number of their dial.
func (g *gateway) cut(chosen func(number int) bool) {
	g.locked(func() {
		for number, cut := range g.open {
			if chosen(number) {
				cut()
			}
		}
	})
}

func (g *gateway) Dial(_, _ string) (net.Conn, error) {
	time.Sleep(gatewayRoundTrip)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.limit > 0 && len(g.open) >= g.limit {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	broker, err := g.broker.Dial("", "")
	if err != nil {
		return nil, err
	}
	client, near := net.Pipe()
	ctx, cut := context.WithCancel(context.Background())
	number := g.dials
	g.open[number], g.dials = cut, number+1
	context.AfterFunc(ctx, func() {
		g.locked(func() { delete(g.open, number) })
		_, _ = near.Close(), broker.Close()
	})
	go func() {
		defer cut()
		_, _ = io.Copy(near, broker)
	}()
	go func() {
		defer cut()
		g.passRequests(broker, throughWindow(ctx, cut, near))
	}()
	return client, nil
}

// throughWindow returns what a client writes, at one window a round trip.
func throughWindow(ctx context.Context, cut context.CancelFunc, client io.Reader) io.Reader {
	buffered := make(chan []byte, sendBufferWindows)
	arrived, arrive := io.Pipe()
	context.AfterFunc(ctx, func() { _ = arrived.Close() })
	go func() {
		defer close(buffered)
		defer cut()
		for {
			data := make([]byte, gatewayWindow)
			n, err := client.Read(data)
			if err != nil {
				return
			}
			buffered <- data[:n]
		}
	}()
	go func() {
		for data := range buffered {
			if ctx.Err() == nil {
				time.Sleep(gatewayRoundTrip * time.Duration(len(data)/loginBytes*loginBytes) / gatewayWindow)
				_, _ = arrive.Write(data)
			}
		}
	}()
	return arrived
}

func (g *gateway) passRequests(broker io.Writer, client io.Reader) {
	var sessionEnd time.Time
	for {
		frame, err := serverwire.ReadFrame(client, nil, serverwire.MaxSize)
		if err != nil {
			return
		}
		switch key := kmsg.Key(binary.BigEndian.Uint16(frame[serverwire.SizeBytes:])); {
		case key == kmsg.SASLAuthenticate:
			sessionEnd = time.Now().Add(g.session)
		case key != kmsg.SASLHandshake && !sessionEnd.IsZero() && time.Now().After(sessionEnd):
			g.locked(func() { g.expired++ })
			return
		}
		_, _ = broker.Write(frame) // The reader of the responses notices a failure.
	}
}

// Package faultnet puts a slow, faulty network between a Kafka client and its
// brokers, over real loopback TCP.
//
// A [Link] is the client's dialer, so brokers need no special listeners, and
// tests that share a cluster each have a network of their own:
//
//	link := faultnet.New(70 * time.Millisecond)
//	defer link.Close()
//	cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, link
//
// A client that takes no dialer reaches it through [Link.Listen].
//
// Methods that take broker addresses apply to every broker when given none.
// Traffic that is not framed as Kafka's, such as TLS, is delayed and can be
// cut, but hooks and request counts do not see it.
package faultnet

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Link is one client's network. It is safe for concurrent use.
type Link struct {
	streaming  bool
	conditions atomic.Pointer[Conditions]
	start      atomic.Pointer[time.Time]
	uplink     uplink
	closing    context.Context
	cancel     context.CancelFunc
	relays     sync.WaitGroup

	// observerMu runs hooks and Wait's conditions one at a time. It is taken
	// before mu.
	observerMu sync.Mutex

	mu           sync.Mutex // guards the fields below
	conns        map[*conn]struct{}
	lastConn     int
	faults       []*fault
	requestHooks []*RequestHook
	answerHooks  []*AnswerHook
	stats        map[string]*Stats // by broker address
	changed      chan struct{}     // closed at the next event; nil while nobody waits
}

// New returns a link for faults. It delays each direction by half of roundTrip,
// so that a fault can strike requests as well as answers on their way.
func New(roundTrip time.Duration) *Link { return newLink(Conditions{RoundTrip: roundTrip}, false) }

// NewStreaming returns a link for measurements. It passes requests on as their
// bytes arrive, and delays answers by the whole round trip. A client cannot tell
// that from half each way, and it takes one timer and no copy of the records.
// Hooks work, but each request is then copied, and one that is held stops the reading.
func NewStreaming(conditions Conditions) *Link { return newLink(conditions, true) }

func newLink(conditions Conditions, streaming bool) *Link {
	l := &Link{streaming: streaming, conns: map[*conn]struct{}{}, stats: map[string]*Stats{}}
	l.closing, l.cancel = context.WithCancel(context.Background())
	l.Set(conditions)
	l.Restart()
	return l
}

// Dial connects to a broker through the link. It suits sarama's Net.Proxy.Dialer.
func (l *Link) Dial(network, broker string) (net.Conn, error) {
	return l.DialContext(context.Background(), network, broker)
}

// DialContext is Dial with a context. Like a TCP handshake it takes one round
// trip, and it fails if the broker is not listening.
func (l *Link) DialContext(ctx context.Context, network, broker string) (net.Conn, error) {
	upstream, err := l.connect(ctx, network, broker)
	if err != nil {
		return nil, err
	}
	client, downstream, err := loopbackPair()
	if err != nil {
		_ = upstream.Close()
		return nil, fmt.Errorf("faultnet: open a loopback connection: %w", err)
	}
	if l.relay(broker, downstream, upstream, nil) == nil {
		closeAll(client, downstream, upstream)
		return nil, &net.OpError{Op: "dial", Net: network, Err: net.ErrClosed}
	}
	return client, nil
}

// connect opens the broker's side of a connection, after TCP's handshake.
func (l *Link) connect(ctx context.Context, network, broker string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.closing, cancel)()

	select {
	case <-time.After(time.Until(l.handshakeDue())):
	case <-ctx.Done():
		return nil, &net.OpError{Op: "dial", Net: network, Err: ctx.Err()}
	}
	if l.refuses(broker) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	return new(net.Dialer).DialContext(ctx, network, broker)
}

// Close cuts every connection and waits for the link's goroutines to end.
func (l *Link) Close() {
	l.mu.Lock()
	l.cancel()
	l.mu.Unlock()
	l.Cut()
	l.relays.Wait()
}

// relay starts carrying traffic between two sockets. It returns nil if the link is closed.
func (l *Link) relay(broker string, client, upstream net.Conn, proxies proxies) *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing.Err() != nil {
		return nil
	}
	l.lastConn++
	c := newConn(l, l.lastConn, broker, client, upstream, proxies)
	c.silent.Store(l.suffersLocked(silence, broker))
	l.conns[c] = struct{}{}
	stats := l.statsLocked(broker)
	stats.Accepted++
	stats.Open++
	l.notifyLocked()

	l.relays.Go(func() {
		c.run()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, c)
	})
	return c
}

// loopbackPair returns the two ends of a new TCP connection.
func loopbackPair() (dialed, accepted net.Conn, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = listener.Close() }()

	if dialed, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, err
	}
	for {
		if accepted, err = listener.Accept(); err != nil {
			_ = dialed.Close()
			return nil, nil, err
		}
		if accepted.RemoteAddr().String() == dialed.LocalAddr().String() {
			return dialed, accepted, nil
		}
		// Someone is still redialling a server that used to own this port.
		_ = accepted.Close()
	}
}

func closeAll(sockets ...net.Conn) {
	for _, socket := range sockets {
		_ = socket.Close()
	}
}

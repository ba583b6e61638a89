package mocks

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// BrokerID is the ID under which a [Broker] lists itself.
const BrokerID = 1

// Reply says how a [Broker] treats one request. The zero value carries the
// request out and answers at once. The fields combine.
type Reply struct {
	// Err refuses the request with this code, for each partition or topic in it.
	Err sarama.KError
	// Response is sent in place of the broker's own. The request is not carried out.
	Response kmsg.Response
	// Throttle is reported in the response.
	Throttle time.Duration

	// Delay holds the response for this long from the request's arrival.
	Delay time.Duration
	// Until holds the response until it is closed.
	Until <-chan struct{}
	// Reorder lets later responses pass while this one is held. Otherwise they
	// wait behind it, as they do with Kafka.
	Reorder bool

	// Drop sends no response, although the request is carried out.
	Drop bool
	// Rewrite replaces the response's frame, size prefix included. Each of the
	// pieces that it returns is written on its own.
	Rewrite func(frame []byte) [][]byte
	// HangUp closes the connection after the response, or with Drop, in its place.
	HangUp bool
}

// Broker is a cluster of one broker that serves producers: ApiVersions,
// Metadata, InitProducerId and Produce, with Kafka's checks of sequence
// numbers. It agrees to the requests of a transaction, but fences no one and
// keeps aborted records in sight. Any other request closes its connection,
// unless a script answers it.
type Broker struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	scriptMu sync.Mutex // keeps the script to one call at a time

	mu          sync.Mutex // guards the fields below
	address     string
	script      func(kmsg.Request) Reply
	connections int
	topics      map[string]*topicLog
	producerIDs int64
}

// NewBroker returns a broker with no topics that is reached in memory, through
// [Broker.Configure]. Close it after its clients.
//
// It works inside a testing/synctest bubble, but call metrics.NewMeter().Stop() of
// github.com/rcrowley/go-metrics in TestMain first. Otherwise a client's first meter
// starts a goroutine that never ends, and the bubble hangs waiting for it.
func NewBroker() *Broker {
	b := &Broker{address: "mock-broker.invalid:9092", topics: map[string]*topicLog{}}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// Listen makes the broker reachable over loopback TCP too, for code whose
// sarama.Config the test cannot reach. It changes [Broker.Addr].
func (b *Broker) Listen() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	b.mu.Lock()
	b.address = listener.Addr().String()
	b.mu.Unlock()
	context.AfterFunc(b.ctx, func() { _ = listener.Close() })
	b.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil || !b.serve(conn) {
				return
			}
		}
	})
	return nil
}

// Addr returns the address to give to a client.
func (b *Broker) Addr() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.address
}

// Configure makes conf dial this broker in memory.
func (b *Broker) Configure(conf *sarama.Config) {
	conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, b
}

// Dial connects to the broker in memory, whatever the address.
func (b *Broker) Dial(_, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	if !b.serve(server) {
		return nil, net.ErrClosed
	}
	return client, nil
}

// Script decides the reply to each request from now on; nil restores the
// default. It is called for one request at a time, and must not block: hold a
// response with [Reply.Until].
func (b *Broker) Script(script func(kmsg.Request) Reply) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.script = script
}

// Connections returns the number of open connections.
func (b *Broker) Connections() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.connections
}

// Close ends all connections and waits for the broker's goroutines.
func (b *Broker) Close() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.running.Wait()
}

// serve takes charge of conn, and reports false if the broker is closed.
func (b *Broker) serve(conn net.Conn) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		_ = conn.Close()
		return false
	}
	b.connections++
	b.running.Go(func() {
		newSession(b, conn).run()
		b.mu.Lock()
		defer b.mu.Unlock()
		b.connections--
	})
	return true
}

func (b *Broker) replyTo(request kmsg.Request) Reply {
	b.mu.Lock()
	script := b.script
	b.mu.Unlock()
	if script == nil {
		return Reply{}
	}
	b.scriptMu.Lock()
	defer b.scriptMu.Unlock()
	return script(request)
}

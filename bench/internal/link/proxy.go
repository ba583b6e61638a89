// Package link puts distance between a client and its brokers: a proxy that
// delays answers, and a network device that delays packets.
package link

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/bench/internal/clock"
	"github.com/saramapipe/saramapipe/bench/internal/wire"
)

const (
	chunkBytes = 256 << 10
	// narrowChunkBytes keeps a limited link's bytes flowing evenly.
	narrowChunkBytes = 4 << 10
	// catchUp is how much of a late wake-up a limited link makes good.
	catchUp = time.Millisecond
	// heldAnswers is more than any client has in flight on one connection.
	heldAnswers = 1 << 14
)

// Conditions describe a link at one time.
type Conditions struct {
	RoundTrip time.Duration
	// Jitter varies each round trip evenly by up to this much either way.
	// Answers stay in order.
	Jitter time.Duration
	// Bandwidth is the bytes a second that all connections together can send.
	Bandwidth int
	// Service is the time that a Produce request takes at the broker, which
	// serves each connection's requests one at a time.
	Service time.Duration
}

// Proxy stands before a cluster, and puts its own addresses in metadata, so it
// works with any client. It holds each answer for the whole round trip: a client
// cannot tell that from half each way, and it takes one timer and no buffering
// of records.
type Proxy struct {
	brokers []string
	servers []*wire.Server

	mu         sync.Mutex
	conditions Conditions
	freeAt     time.Time // when a limited link has sent all that it was given
}

// NewProxy starts a proxy. It must be given every broker, by its advertised address.
func NewProxy(brokers []string, conditions Conditions) (*Proxy, error) {
	p := &Proxy{brokers: brokers, conditions: conditions}
	for _, broker := range brokers {
		server, err := wire.Listen(func(ctx context.Context, client net.Conn) { p.serve(ctx, client, broker) })
		if err != nil {
			p.Close()
			return nil, err
		}
		p.servers = append(p.servers, server)
	}
	return p, nil
}

// Addrs returns the addresses to bootstrap from.
func (p *Proxy) Addrs() []string {
	var addrs []string
	for _, server := range p.servers {
		addrs = append(addrs, server.Addr().String())
	}
	return addrs
}

// Set changes the link, for open connections too.
func (p *Proxy) Set(conditions Conditions) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conditions = conditions
}

// Close ends every connection.
func (p *Proxy) Close() {
	for _, server := range p.servers {
		server.Close()
	}
}

func (p *Proxy) current() Conditions {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.conditions
}

// reserve returns when a limited link will have carried so many more bytes.
func (p *Proxy) reserve(bytes, bandwidth int, now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.freeAt) > catchUp {
		p.freeAt = now
	}
	p.freeAt = p.freeAt.Add(time.Duration(bytes) * time.Second / time.Duration(bandwidth))
	return p.freeAt
}

type heldBytes struct {
	bytes []byte
	due   time.Time
}

// session is one client connection and its twin to the broker.
type session struct {
	*Proxy
	client, broker net.Conn
	metadata       sync.Map // the version of each unanswered Metadata request, by correlation ID
}

func (p *Proxy) serve(ctx context.Context, client net.Conn, addr string) {
	time.Sleep(p.current().RoundTrip) // TCP's handshake
	broker, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	hangUp := func() { _, _ = client.Close(), broker.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	s := &session{Proxy: p, client: client, broker: broker}

	var running sync.WaitGroup
	defer running.Wait()
	answers := make(chan heldBytes, heldAnswers)
	running.Go(func() {
		defer hangUp()
		s.forwardRequests(ctx)
	})
	running.Go(func() {
		defer close(answers)
		s.holdAnswers(answers)
	})

	defer hangUp()
	var sleeper clock.Sleeper
	defer sleeper.Close()
	for answer := range answers {
		sleeper.Until(answer.due)
		if _, err := client.Write(answer.bytes); err != nil {
			hangUp()
		}
	}
}

func (s *session) forwardRequests(ctx context.Context) {
	var sleeper clock.Sleeper
	defer sleeper.Close()
	reader := bufio.NewReaderSize(s.client, chunkBytes)
	for ctx.Err() == nil {
		start, err := reader.Peek(wire.HeadBytes)
		if err != nil {
			return
		}
		head := wire.ParseHead(start)
		if head.Key == kmsg.Metadata {
			s.metadata.Store(head.Correlation, head.Version)
		}
		if head.Key == kmsg.Produce {
			sleeper.Until(time.Now().Add(s.current().Service))
		}
		if s.forward(reader, head.Size, &sleeper) != nil {
			return
		}
	}
}

func (s *session) forward(reader *bufio.Reader, size int, sleeper *clock.Sleeper) error {
	for size > 0 {
		if _, err := reader.Peek(1); err != nil {
			return err
		}
		count := min(size, reader.Buffered())
		if bandwidth := s.current().Bandwidth; bandwidth > 0 {
			count = min(count, narrowChunkBytes)
			sleeper.Until(s.reserve(count, bandwidth, time.Now()))
		}
		chunk, _ := reader.Peek(count) // all buffered
		if _, err := s.broker.Write(chunk); err != nil {
			return err
		}
		_, _ = reader.Discard(count)
		size -= count
	}
	return nil
}

func (s *session) holdAnswers(answers chan<- heldBytes) {
	reader := bufio.NewReader(s.broker)
	for {
		frame, err := wire.ReadFrame(reader, nil)
		if err != nil {
			return
		}
		conditions := s.current()
		due := time.Now().Add(conditions.RoundTrip - conditions.Jitter + rand.N(2*conditions.Jitter+1))
		correlation := binary.BigEndian.Uint32(frame[4:])
		if version, ok := s.metadata.LoadAndDelete(correlation); ok {
			if frame, err = s.redirect(frame, correlation, version.(int16)); err != nil {
				return
			}
		}
		answers <- heldBytes{frame, due}
	}
}

// redirect fails on an unknown broker, which a client would reach without delay.
func (p *Proxy) redirect(frame []byte, correlation uint32, version int16) ([]byte, error) {
	metadata := &kmsg.MetadataResponse{Version: version}
	if err := metadata.ReadFrom(frame[min(len(frame), wire.AnswerHeadBytes(metadata)):]); err != nil {
		return nil, err
	}
	for i := range metadata.Brokers {
		broker := &metadata.Brokers[i]
		addr := net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
		known := slices.Index(p.brokers, addr)
		if known < 0 {
			return nil, fmt.Errorf("no proxy for the broker at %s", addr)
		}
		own := p.servers[known].Addr()
		broker.Host, broker.Port = own.IP.String(), int32(own.Port)
	}
	return wire.Frame(nil, correlation, metadata), nil
}

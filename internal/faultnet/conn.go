package faultnet

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// brokerLinger is how long a broker may go on with the requests of a client
// that has hung up.
const brokerLinger = 5 * time.Second

// conn relays one client connection. Each direction has a reader and a writer
// with a delay line between them, so that a delay never stops the reading.
type conn struct {
	link     *Link
	number   int
	broker   string
	client   net.Conn
	upstream net.Conn
	silent   atomic.Bool

	ended       chan struct{}
	cut         func() // ends everything at once
	countClosed func()

	mu       sync.Mutex         // guards the fields below
	awaiting map[int32]*Request // by correlation ID
	depth    int                // Produce requests whose answers the client lacks
}

func newConn(link *Link, number int, broker string, client, upstream net.Conn) *conn {
	c := &conn{
		link: link, number: number, broker: broker, client: client, upstream: upstream,
		ended: make(chan struct{}), awaiting: map[int32]*Request{},
	}
	c.countClosed = sync.OnceFunc(func() { link.count(broker, func(s *Stats) { s.Open-- }) })
	c.cut = sync.OnceFunc(func() {
		close(c.ended)
		closeAll(client, upstream)
		c.countClosed()
	})
	return c
}

func (c *conn) run() {
	requests, answers := newDelayLine(c.ended), newDelayLine(c.ended)
	var pumps sync.WaitGroup
	pumps.Go(func() {
		c.read(stallableClient{c}, requests, c.inspectRequest)
		c.countClosed()
	})
	pumps.Go(func() {
		c.write(requests, c.upstream)
		c.passOnClientClose()
	})
	pumps.Go(func() { c.read(c.upstream, answers, c.inspectAnswer) })
	pumps.Go(func() {
		c.write(answers, c.client)
		if !c.silent.Load() {
			c.cut()
		}
	})
	pumps.Wait()
	c.cut()
}

// passOnClientClose half-closes, since a full close could reset the connection
// and lose requests that the broker has yet to read.
func (c *conn) passOnClientClose() {
	tcp, ok := c.upstream.(*net.TCPConn)
	if !ok || c.silent.Load() || tcp.CloseWrite() != nil {
		c.cut()
		return
	}
	_ = tcp.SetReadDeadline(time.Now().Add(brokerLinger))
}

func (c *conn) read(source io.Reader, line *delayLine, inspect func(*parcel)) {
	frames := newSplitter(source)
	for {
		wire, framed, err := frames.next()
		due := time.Now().Add(c.link.RoundTrip() / 2)
		if err != nil {
			line.push(parcel{due: due, last: true})
			return
		}
		if c.silent.Load() {
			continue
		}
		p := parcel{wire: wire, due: due}
		if framed {
			inspect(&p)
		}
		if p.verdict.replace {
			p.wire = p.verdict.replacement
		}
		line.push(p)
	}
}

func (c *conn) write(line *delayLine, sink io.Writer) {
	for {
		p, ok := line.pop()
		if !ok || p.last {
			return
		}
		if len(p.wire) > 0 && !c.silent.Load() {
			if p.settles {
				c.settleProduce()
			}
			// The reader of the same socket notices a failure and ends the
			// connection, after the frames that it still has to deliver.
			_, _ = sink.Write(p.wire)
		}
		if p.verdict.cut {
			c.cut()
			return
		}
	}
}

func (c *conn) inspectRequest(p *parcel) {
	request := parseRequest(p.wire)
	if request == nil {
		return
	}
	request.Broker, request.Conn = c.broker, c.number
	depth := c.expectAnswer(request)
	p.verdict = judge(c.link, &c.link.requestHooks, request)
	c.link.count(c.broker, func(s *Stats) {
		if request.Key == kmsg.Produce {
			s.Produces++
			s.DeepestPipeline = max(s.DeepestPipeline, depth)
		}
	})
}

func (c *conn) inspectAnswer(p *parcel) {
	request := c.requestAnsweredBy(p.wire)
	if request == nil {
		return
	}
	p.settles = request.Key == kmsg.Produce
	p.verdict = judge(c.link, &c.link.answerHooks, &Answer{Request: request, Wire: p.wire})
	c.link.count(c.broker, func(s *Stats) {
		if p.settles {
			s.ProduceAnswers++
		}
	})
}

// expectAnswer notes a request and returns the depth of the Produce pipeline.
func (c *conn) expectAnswer(request *Request) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if request.expectsAnswer() {
		c.awaiting[request.CorrelationID] = request
		if request.Key == kmsg.Produce {
			c.depth++
		}
	}
	return c.depth
}

func (c *conn) requestAnsweredBy(wire []byte) *Request {
	if len(wire) < sizePrefix+4 {
		return nil
	}
	correlationID := int32(binary.BigEndian.Uint32(wire[sizePrefix:]))
	c.mu.Lock()
	defer c.mu.Unlock()
	request := c.awaiting[correlationID]
	delete(c.awaiting, correlationID)
	return request
}

func (c *conn) settleProduce() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.depth--
}

// stallableClient reads from the client, except while its broker is stalled.
type stallableClient struct{ *conn }

func (s stallableClient) Read(into []byte) (int, error) {
	n, err := s.client.Read(into[:min(len(into), readSize)])
	// Waiting after the read also catches one that began before the stall.
	s.link.awaitReadable(s.broker, s.ended)
	return n, err
}

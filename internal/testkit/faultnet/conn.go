package faultnet

import (
	"bufio"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
	"github.com/saramapipe/saramapipe/internal/testkit/sleep"
)

// brokerLinger is how long a broker may go on with the requests of a client
// that has hung up.
const brokerLinger = 5 * time.Second

// conn relays one client connection. A direction that is delayed has a reader
// and a writer with a delay line between them, so that a delay never stops the
// reading.
type conn struct {
	link     *Link
	number   int
	broker   string
	client   net.Conn
	upstream net.Conn
	proxies  proxies // nil if the link is the client's dialer
	silent   atomic.Bool
	window   uplink    // this connection's alone
	served   time.Time // when its last Produce request was; only for the reader of answers

	ended       chan struct{}
	cut         func() // ends everything at once
	countClosed func()

	mu       sync.Mutex         // guards the fields below
	awaiting map[int32]*Request // by correlation ID
	depth    int                // Produce requests whose answers the client lacks
}

func newConn(link *Link, number int, broker string, client, upstream net.Conn, proxies proxies) *conn {
	c := &conn{
		link: link, number: number, broker: broker, client: client, upstream: upstream, proxies: proxies,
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
	var pumps sync.WaitGroup
	if c.link.streaming {
		pumps.Go(func() {
			var sleeper sleep.Sleeper
			defer sleeper.Close()
			c.readRequests(streamSize, c.link.hasHooks, func(p segment) { c.deliver(p, c.upstream, &sleeper) })
			c.passOnClientClose()
		})
	} else {
		requests := newDelayLine(c.ended)
		pumps.Go(func() { c.readRequests(readSize, always, requests.push) })
		pumps.Go(func() {
			c.write(requests, c.upstream)
			c.passOnClientClose()
		})
	}

	answers := newDelayLine(c.ended)
	pumps.Go(func() {
		due := func() time.Time { return c.link.answerDue(nil) }
		c.read(&splitter{source: bufio.NewReaderSize(c.upstream, readSize), copies: always}, due, c.inspectAnswer, answers.push)
	})
	pumps.Go(func() {
		c.write(answers, c.client)
		if !c.silent.Load() {
			c.cut()
		}
	})
	pumps.Wait()
	c.cut()
}

func always() bool { return true }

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

// readRequests waits for bandwidth and service time before it reads on, so that
// the client feels them in its socket as it would with a real link and broker.
func (c *conn) readRequests(bufferSize int, copies func() bool, forward func(segment)) {
	defer c.countClosed()
	var sleeper sleep.Sleeper
	defer sleeper.Close()
	frames := &splitter{source: bufio.NewReaderSize(clientReader{c, &sleeper}, bufferSize), copies: copies}
	c.read(frames, c.link.requestDue, func(p *segment) {
		request := c.inspectRequest(p)
		if service := c.link.Conditions().Service; service > 0 && request != nil && request.Key == kmsg.Produce {
			sleeper.Until(time.Now().Add(service), c.ended)
			p.due = p.due.Add(service)
		}
	}, forward)
}

func (c *conn) read(frames *splitter, due func() time.Time, inspect func(*segment), forward func(segment)) {
	for {
		next, err := frames.next()
		p := segment{piece: next, due: due()}
		if err != nil {
			forward(segment{due: p.due, last: true})
			return
		}
		if c.silent.Load() {
			continue
		}
		if p.frameLength > 0 {
			inspect(&p)
		}
		if p.verdict.replace {
			p.wire = p.verdict.replacement
		}
		forward(p)
	}
}

func (c *conn) write(line *delayLine, sink io.Writer) {
	var sleeper sleep.Sleeper
	defer sleeper.Close()
	for {
		if p, ok := line.pop(); !ok || !c.deliver(p, sink, &sleeper) {
			return
		}
	}
}

// deliver writes p once it is released and due, and reports whether more can follow.
func (c *conn) deliver(p segment, sink io.Writer, sleeper *sleep.Sleeper) bool {
	if p.verdict.release != nil {
		select {
		case <-p.verdict.release:
		case <-c.ended:
		}
	}
	if !sleeper.Until(p.due, c.ended) || p.last {
		return false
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
	}
	return !p.verdict.cut
}

// inspectRequest returns nil for a frame without a header, such as a bare token
// of an old SASL exchange.
func (c *conn) inspectRequest(p *segment) *Request {
	header, body, err := serverwire.ParseRequest(p.wire)
	if err != nil {
		return nil
	}
	request := &Request{Header: header, Broker: c.broker, Conn: c.number}
	if !p.borrowed {
		request.Wire, request.bodyAt = p.wire, len(p.wire)-len(body)
	}
	depth := c.expectAnswer(request, header.ExpectsResponse(body))
	if !p.borrowed {
		p.verdict = runHooks(c.link, &c.link.requestHooks, request)
	}
	c.link.count(c.broker, func(s *Stats) {
		if request.Key == kmsg.Produce {
			s.Produces++
			s.ProduceBytes += int64(p.frameLength)
			s.DeepestPipeline = max(s.DeepestPipeline, depth)
		}
	})
	return request
}

func (c *conn) inspectAnswer(p *segment) {
	request := c.requestAnsweredBy(p.wire)
	if request == nil {
		return
	}
	if p.settles = request.Key == kmsg.Produce; p.settles {
		p.due = c.link.answerDue(&c.served)
	}
	answer := &Answer{Request: request, Wire: p.wire}
	if (request.Key == kmsg.Metadata || request.Key == kmsg.FindCoordinator) && c.proxies != nil {
		if err := c.proxies.redirect(answer); err != nil {
			p.verdict = Cut()
			return
		}
		p.wire = answer.Wire
	}
	p.verdict = runHooks(c.link, &c.link.answerHooks, answer)
	c.link.count(c.broker, func(s *Stats) {
		if p.settles {
			s.ProduceAnswers++
		}
	})
}

// expectAnswer notes a request and returns the depth of the Produce pipeline.
func (c *conn) expectAnswer(request *Request, answered bool) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if answered {
		c.awaiting[request.CorrelationID] = request
		if request.Key == kmsg.Produce {
			c.depth++
		}
	}
	return c.depth
}

func (c *conn) requestAnsweredBy(wire []byte) *Request {
	correlationID, ok := serverwire.ResponseCorrelationID(wire)
	if !ok {
		return nil
	}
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

// clientReader reads from the client at the link's bandwidth, except while its
// broker is stalled.
type clientReader struct {
	*conn
	sleeper *sleep.Sleeper
}

func (r clientReader) Read(into []byte) (int, error) {
	size := streamSize
	if conditions := r.link.Conditions(); conditions.Bandwidth > 0 {
		size = quantum
	} else if conditions.Window > 0 {
		size = conditions.Window
	} else if !r.link.streaming {
		size = readSize
	}
	n, err := r.client.Read(into[:min(len(into), size)])
	if errors.Is(err, syscall.ECONNRESET) {
		r.link.count(r.broker, func(s *Stats) { s.Resets++ })
	}
	// Waiting after the read also catches one that began before the stall or the limit.
	r.link.awaitReadable(r.broker, r.ended)
	for unpaid := n; unpaid > 0; unpaid -= quantum {
		bandwidth := r.link.Conditions().Bandwidth
		if bandwidth <= 0 || !r.sleeper.Until(r.link.uplink.reserve(min(unpaid, quantum), bandwidth, time.Now()), r.ended) {
			break
		}
	}
	if conditions := r.link.Conditions(); conditions.Window > 0 && conditions.RoundTrip > 0 {
		perSecond := max(int(float64(conditions.Window)/conditions.RoundTrip.Seconds()), 1)
		r.sleeper.Until(r.window.reserve(n, perSecond, time.Now()), r.ended)
	}
	return n, err
}

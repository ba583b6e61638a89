package wiretap

import (
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/dial/socket"
	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

// conn shows a tap the frames of one connection. As with any Kafka client, one
// goroutine writes at a time, and one reads.
type conn struct {
	net.Conn
	tap           *Tap
	close         func()
	written, read frames

	mu       sync.Mutex
	produces map[int32]serverwire.Header // the unanswered ones, by correlation ID
}

func newConn(tap *Tap, sock *socket.Socket) *conn {
	return &conn{Conn: sock, tap: tap, produces: map[int32]serverwire.Header{}, close: sync.OnceFunc(func() {
		sock.Abort()
		tap.closed()
	})}
}

func (c *conn) Write(p []byte) (int, error) {
	c.written.add(p, c.onRequest) // first, or the response could overtake it
	return c.Conn.Write(p)
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.add(p[:n], c.onResponse)
	return n, err
}

func (c *conn) Close() error {
	c.close()
	return nil
}

func (c *conn) onRequest(frame []byte) {
	header, body, err := serverwire.ParseRequest(frame)
	if err != nil || header.Key != kmsg.Produce {
		return
	}
	request, err := header.DecodeRequest(body)
	if err != nil {
		return
	}
	c.tap.produced(request.(*kmsg.ProduceRequest), len(frame))
	if header.ExpectsResponse(body) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.produces[header.CorrelationID] = header
	}
}

func (c *conn) onResponse(frame []byte) {
	id, _ := serverwire.ResponseCorrelationID(frame)
	c.mu.Lock()
	header, isProduce := c.produces[id]
	delete(c.produces, id)
	c.mu.Unlock()
	if !isProduce {
		return
	}
	if response, err := header.DecodeResponse(frame); err == nil && response.(*kmsg.ProduceResponse).ThrottleMillis > 0 {
		c.tap.throttled()
	}
}

// frames finds the frames in one direction of a connection, however it is cut up.
type frames struct {
	partial []byte
	broken  bool // it is not Kafka's protocol, which the producer will report
}

// add calls whole with each frame that data completes.
func (f *frames) add(data []byte, whole func(frame []byte)) {
	if f.broken {
		return
	}
	if len(f.partial) > 0 {
		f.partial = append(f.partial, data...)
		data = f.partial
	}
	for len(data) >= serverwire.SizeBytes {
		length, err := serverwire.FrameLength(data, serverwire.MaxSize)
		if f.broken = err != nil; f.broken || len(data) < length {
			break
		}
		whole(data[:length])
		data = data[length:]
	}
	if len(data) != len(f.partial) {
		f.partial = append(f.partial[:0], data...)
	}
}

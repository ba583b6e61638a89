package handshake

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

// conn is the net.Conn that sarama is given.
type conn struct {
	net.Conn
	params  Params
	ctx     context.Context
	frames  chan []byte
	awaited atomic.Int32  // 1 from a wait for frames until Deliver has served it
	timeout *time.Timer   // restarted by each request
	early   kmsg.Response // to Params.Early

	// mu guards the fields below, since sarama may read on a goroutine of its own.
	// It is never held across I/O.
	mu                sync.Mutex
	err               error    // the first failure, which sarama does not always report
	unread            []byte   // what sarama has yet to read of the latest frame
	pending           exchange // the latest request; empty unless its response is to be noted
	last              map[kmsg.Key]exchange
	apiVersionsFrames map[int16][]byte
}

// exchange is a request, of which only the key and the version are kept, with the
// body of its response.
type exchange struct {
	request kmsg.Request
	sentAt  time.Time
	body    []byte
}

// Dial makes conn its own proxy dialer.
func (c *conn) Dial(_, _ string) (net.Conn, error) { return c, nil }

// Sarama may neither close the socket nor set its deadlines.

func (c *conn) Close() error                     { return nil }
func (c *conn) SetDeadline(time.Time) error      { return nil }
func (c *conn) SetReadDeadline(time.Time) error  { return nil }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

// Write relies on sarama writing each frame in one piece.
func (c *conn) Write(frame []byte) (int, error) {
	if err := c.fail(context.Cause(c.ctx)); err != nil {
		return 0, err
	}
	c.timeout.Reset(c.params.StepTimeout)
	if answered := c.noteRequest(frame); answered {
		return len(frame), nil
	}
	n, err := c.Conn.Write(frame)
	if err != nil {
		// If the reader has failed, we have closed the socket ourselves, and err says only that.
		err = cmp.Or(context.Cause(c.params.Alive), err)
	}
	c.countRequests(frame[:n])
	return n, c.fail(err)
}

// countRequests gives no key to ApiVersions, or to a login with bare tokens, as sarama gives none.
func (c *conn) countRequests(frames []byte) {
	conf := c.params.Config
	for c.params.Metrics != nil && len(frames) >= protocol.SizeBytes {
		size, key := min(protocol.SizeBytes+int(binary.BigEndian.Uint32(frames)), len(frames)), int16(-1)
		if size >= protocol.RequestCorrelationAt && (!conf.Net.SASL.Enable || usesSASLAuthenticate(conf)) {
			key = int16(binary.BigEndian.Uint16(frames[protocol.SizeBytes:]))
		}
		if key == kmsg.ApiVersions.Int16() {
			key = -1
		}
		c.params.Metrics.RequestWritten(key, size)
		frames = frames[size:]
	}
}

func (c *conn) Read(p []byte) (int, error) {
	if n, err := c.readUnread(p); n > 0 || err != nil {
		return n, err
	}
	if c.awaited.Add(1); c.params.OnRead != nil {
		c.params.OnRead()
	}
	select {
	case frame := <-c.frames:
		c.noteResponse(frame)
		return c.readUnread(p)
	case <-c.params.Alive.Done():
		return 0, c.fail(context.Cause(c.params.Alive))
	case <-c.ctx.Done():
		return 0, c.fail(context.Cause(c.ctx))
	}
}

// fail returns the first failure so far, counting err, which may be nil.
func (c *conn) fail(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = cmp.Or(c.err, err)
	return c.err
}

func (c *conn) readUnread(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// noteRequest reports whether it has answered the request with an earlier response.
func (c *conn) noteRequest(frame []byte) (answered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = exchange{request: c.notableRequest(frame), sentAt: time.Now()}
	request, ok := c.pending.request.(*kmsg.ApiVersionsRequest)
	if !ok || c.apiVersionsFrames[request.Version] == nil {
		return false
	}
	c.unread = slices.Clone(c.apiVersionsFrames[request.Version])
	copy(c.unread[protocol.SizeBytes:], frame[protocol.RequestCorrelationAt:][:protocol.CorrelationIDBytes])
	return true
}

// notableRequest returns an empty request with the key and version of the one in
// frame, if that is ApiVersions or SaslAuthenticate.
func (c *conn) notableRequest(frame []byte) kmsg.Request {
	if len(frame) < protocol.RequestCorrelationAt+protocol.CorrelationIDBytes {
		return nil
	}
	key := kmsg.Key(binary.BigEndian.Uint16(frame[protocol.SizeBytes:]))
	// A bare token could start with either key, but sarama allows bare tokens only
	// without ApiVersionsRequest.
	notable := key == kmsg.ApiVersions && c.params.Config.ApiVersionsRequest ||
		key == kmsg.SASLAuthenticate && usesSASLAuthenticate(c.params.Config)
	if !notable {
		return nil
	}
	request := key.Request()
	request.SetVersion(int16(binary.BigEndian.Uint16(frame[protocol.SizeBytes+2:])))
	return request
}

func (c *conn) noteResponse(frame []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unread = frame
	e := c.pending
	if c.params.Metrics != nil {
		c.params.Metrics.HandshakeRead(len(frame), time.Since(e.sentAt))
	}
	if e.request == nil || len(frame) < protocol.ResponseHeaderBytes || protocol.CorrelationID(frame) == earlyID {
		return
	}
	e.body = frame[protocol.ResponseHeaderBytes:]
	key := kmsg.Key(e.request.Key())
	c.last[key] = e
	if key == kmsg.ApiVersions {
		c.apiVersionsFrames[e.request.GetVersion()] = frame
	}
}

// session returns what was established, given the error that sarama ended with.
func (c *conn) session(err error) (Session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, answered := c.last[kmsg.SASLAuthenticate]; err == nil && !answered && usesSASLAuthenticate(c.params.Config) {
		err = errUnfinished
	}
	err = cmp.Or(c.err, err)
	if _, tokenSent := c.pending.request.(*kmsg.SASLAuthenticateRequest); tokenSent && errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", protocol.ErrLoginHangUp, err)
	}
	if err != nil {
		return Session{}, err
	}
	previous := c.params.Previous
	s := Session{Versions: previous.Versions, ImplicitTxn: previous.ImplicitTxn, Early: c.early, apiVersionsFrames: c.apiVersionsFrames}
	for _, e := range c.last {
		if err := s.update(e); err != nil {
			return Session{}, err
		}
	}
	return s, nil
}

// usesSASLAuthenticate reports whether tokens travel in SaslAuthenticate requests,
// and not bare. Those of OAUTHBEARER do whatever the config says.
func usesSASLAuthenticate(conf *sarama.Config) bool {
	sasl := &conf.Net.SASL
	return sasl.Enable && (sasl.Version != sarama.SASLHandshakeV0 || sasl.Mechanism == sarama.SASLTypeOAuth)
}

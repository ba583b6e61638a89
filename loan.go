package saramapipe

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxHandshakeFrame is far above any real answer in a handshake, and far below
// what the first bytes of another protocol read as.
const maxHandshakeFrame = 1 << 20

// loan is a connection in sarama's hands. Our reader stays in charge of the
// socket and passes it whole frames. The loan keeps the answers that sarama
// does not share, and no request, since those hold passwords.
type loan struct {
	net.Conn
	ctx      context.Context
	pipeline *pipeline
	frames   chan []byte
	patience *time.Timer // runs from each step of the handshake to the next

	mu      sync.Mutex // guards the fields below; sarama may read on a goroutine of its own
	err     error      // the first failure, which sarama does not always report
	unread  []byte
	asked   kmsg.Request // stands for the latest request, if its answer is of interest
	askedAt time.Time
	answers handshakeAnswers
}

type handshakeAnswers struct {
	last          map[kmsg.Key]exchange
	versionFrames map[int16][]byte
}

type exchange struct {
	request kmsg.Request
	askedAt time.Time
	body    []byte
}

func newLoan(ctx context.Context, p *pipeline, expire func()) *loan {
	l := &loan{
		Conn: p.socket, ctx: ctx, pipeline: p, frames: make(chan []byte),
		patience: time.AfterFunc(p.timeouts.answer, expire),
		answers:  handshakeAnswers{last: map[kmsg.Key]exchange{}, versionFrames: map[int16][]byte{}},
	}
	maps.Copy(l.answers.versionFrames, p.session.versionAnswers)
	return l
}

// open has sarama run its handshake, on a copy of the config that leads to the loan.
func (l *loan) open() (handshakeAnswers, error) {
	conf := *l.pipeline.settings.sarama
	conf.Net.TLS.Enable, conf.Net.TLS.Config = false, nil
	conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, l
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

	broker := sarama.NewBroker(l.pipeline.socket.address) // Kerberos takes the host from it.
	if err := broker.Open(&conf); err != nil {
		return handshakeAnswers{}, err
	}
	connected, err := broker.Connected()
	_ = broker.Close() // This ends only the loan.
	if !connected {
		err = cmp.Or(err, sarama.ErrNotConnected)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	_, answered := l.answers.last[kmsg.SASLAuthenticate]
	if err == nil && (scram.underWay || l.framesSASL() && !answered) {
		// PanicHandler has absorbed a panic in one of the user's callbacks.
		err = sarama.ErrSASLAuthenticationFailed
	}
	return l.answers, cmp.Or(l.err, err)
}

// watchedSCRAM tells an exchange that ran to its end from one that broke off.
type watchedSCRAM struct {
	sarama.SCRAMClient
	underWay bool
}

func (s *watchedSCRAM) Done() bool {
	s.underWay = !s.SCRAMClient.Done()
	return !s.underWay
}

// framesSASL reports whether tokens travel in Kafka requests, and not bare.
// Sarama frames those of OAUTHBEARER whatever the config says.
func (l *loan) framesSASL() bool {
	sasl := &l.pipeline.settings.sarama.Net.SASL
	return sasl.Enable && (sasl.Version != sarama.SASLHandshakeV0 || sasl.Mechanism == sarama.SASLTypeOAuth)
}

// Dial makes the loan its own proxy dialer.
func (l *loan) Dial(_, _ string) (net.Conn, error) { return l, nil }

// The socket and its deadlines stay ours.

func (l *loan) Close() error                     { return nil }
func (l *loan) SetDeadline(time.Time) error      { return nil }
func (l *loan) SetReadDeadline(time.Time) error  { return nil }
func (l *loan) SetWriteDeadline(time.Time) error { return nil }

// Write relies on sarama writing each frame in one piece.
func (l *loan) Write(frame []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err = cmp.Or(l.err, context.Cause(l.ctx)); l.err != nil {
		return 0, l.err
	}
	l.patience.Reset(l.pipeline.timeouts.answer)

	l.asked, l.askedAt = l.ofInterest(frame), time.Now()
	if _, ok := l.asked.(*kmsg.ApiVersionsRequest); ok {
		if known := l.answers.versionFrames[l.asked.GetVersion()]; known != nil {
			l.unread = slices.Clone(known)
			copy(l.unread[sizeBytes:], frame[requestCorrelationAt:][:correlationBytes])
			return len(frame), nil
		}
	}
	var n int
	n, l.err = l.Conn.Write(frame)
	return n, l.err
}

// ofInterest returns an empty request like the one in frame, if we want its answer.
func (l *loan) ofInterest(frame []byte) kmsg.Request {
	if len(frame) < requestCorrelationAt+correlationBytes {
		return nil
	}
	key := kmsg.Key(binary.BigEndian.Uint16(frame[sizeBytes:]))
	// Bare tokens could look like anything, but rule out ApiVersionsRequest.
	wanted := key == kmsg.ApiVersions && l.pipeline.settings.sarama.ApiVersionsRequest ||
		key == kmsg.SASLAuthenticate && l.framesSASL()
	if !wanted {
		return nil
	}
	request := key.Request()
	request.SetVersion(int16(binary.BigEndian.Uint16(frame[sizeBytes+2:])))
	return request
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unread) == 0 && l.err == nil {
		select {
		case l.unread = <-l.frames:
			l.keep(l.unread)
		case <-l.pipeline.ctx.Done():
			l.err = context.Cause(l.pipeline.ctx)
		case <-l.ctx.Done():
			l.err = context.Cause(l.ctx)
		}
	}
	if l.err != nil {
		return 0, l.err
	}
	n := copy(p, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}

func (l *loan) keep(frame []byte) {
	if l.asked == nil || len(frame) < sizeBytes+correlationBytes {
		return
	}
	key := kmsg.Key(l.asked.Key())
	l.answers.last[key] = exchange{l.asked, l.askedAt, frame[sizeBytes+correlationBytes:]}
	if key == kmsg.ApiVersions {
		l.answers.versionFrames[l.asked.GetVersion()] = frame
	}
}

// pass reads one frame, on the pipeline's reader, and gives it to sarama.
func (l *loan) pass(r io.Reader) error {
	size, err := readFrameSize(r, 0, maxHandshakeFrame)
	if err != nil {
		return err
	}
	frame, err := appendFrom(binary.BigEndian.AppendUint32(nil, uint32(size)), r, size)
	if err != nil {
		return err
	}
	select {
	case l.frames <- frame:
		return nil
	case <-l.ctx.Done():
		return decodingError("the broker sent a frame that the handshake did not ask for")
	}
}

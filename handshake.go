package saramapipe

import (
	"cmp"
	"context"
	"encoding/binary"
	"net"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxHandshakeFrame is far above any real answer in a handshake, and far below
// what the first bytes of another protocol read as.
const maxHandshakeFrame = 1 << 20

// handshake lends the socket to sarama, which opens it as it would one of its
// own, and then takes it back.
func (s *socket) handshake(ctx context.Context, set *settings) error {
	if !set.sarama.ApiVersionsRequest {
		return nil
	}
	lent := &loan{Conn: s.Conn}
	versions, err := interruptible(ctx, "the handshake", func() (apiVersions, error) {
		if err := lent.open(s.address, set); err != nil {
			return nil, err
		}
		return lent.apiVersions()
	}, nil)
	if err != nil {
		return err
	}
	s.versions = versions
	_ = s.SetDeadline(time.Time{}) // If deadlines do not work here, sarama has left none.
	return nil
}

// loan is a socket in sarama's hands. It hands over whole frames and no more,
// so that sarama's read buffer swallows nothing of ours, and it keeps the
// answers that sarama does not share. It keeps no request: they hold passwords.
type loan struct {
	net.Conn

	mu      sync.Mutex // guards the fields below; sarama may read on a goroutine of its own
	err     error      // the first failure, which sarama does not always report
	unread  []byte
	asked   kmsg.Request // stands for the latest request, if its answer is of interest
	answers map[kmsg.Key]exchange
}

type exchange struct {
	request kmsg.Request
	body    []byte
}

// open has sarama run its handshake, on a copy of the config that leads to the loan.
func (l *loan) open(address string, set *settings) error {
	conf := *set.sarama
	conf.Net.TLS.Enable, conf.Net.TLS.Config = false, nil
	conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, l
	conf.Net.ReadTimeout = set.RequestTimeout
	// Closing a sarama.Broker unregisters the metrics that it shares with others.
	conf.MetricRegistry = metrics.NewRegistry()
	defer conf.MetricRegistry.UnregisterAll()

	broker := sarama.NewBroker(address)
	if err := broker.Open(&conf); err != nil {
		return err
	}
	connected, err := broker.Connected()
	_ = broker.Close() // This ends only the loan.
	if !connected {
		err = cmp.Or(err, sarama.ErrNotConnected)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.err, err)
}

// Dial makes the loan its own proxy dialer.
func (l *loan) Dial(_, _ string) (net.Conn, error) { return l, nil }

func (l *loan) Close() error { return nil }

// Write relies on sarama writing each frame in one piece.
func (l *loan) Write(frame []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return 0, l.err
	}
	l.asked = nil
	if len(frame) >= sizeBytes+4 && kmsg.Key(binary.BigEndian.Uint16(frame[sizeBytes:])) == kmsg.ApiVersions {
		l.asked = kmsg.ApiVersions.Request()
		l.asked.SetVersion(int16(binary.BigEndian.Uint16(frame[sizeBytes+2:])))
	}
	var n int
	n, l.err = l.Conn.Write(frame)
	return n, l.err
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unread) == 0 && l.err == nil {
		l.err = l.readFrame()
	}
	if l.err != nil {
		return 0, l.err
	}
	n := copy(p, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}

func (l *loan) readFrame() error {
	size, err := readFrameSize(l.Conn, 0, maxHandshakeFrame)
	if err != nil {
		return err
	}
	frame, err := appendFrom(binary.BigEndian.AppendUint32(nil, uint32(size)), l.Conn, size)
	if err != nil {
		return err
	}
	l.unread = frame
	if l.asked != nil && size >= correlationBytes {
		if l.answers == nil {
			l.answers = map[kmsg.Key]exchange{}
		}
		l.answers[kmsg.Key(l.asked.Key())] = exchange{l.asked, frame[sizeBytes+correlationBytes:]}
	}
	return nil
}

// apiVersions returns the table from the last ApiVersions answer.
func (l *loan) apiVersions() (apiVersions, error) {
	last, ok := l.answers[kmsg.ApiVersions]
	if !ok {
		return nil, decodingError("the peer did not answer ApiVersions; it may not be Kafka")
	}
	response, err := decodeResponse(last.request, last.body)
	if err != nil {
		return nil, err
	}
	return versionsIn(response.(*kmsg.ApiVersionsResponse)), nil
}

package socket_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/dial/socket"
)

type dialerFunc func() (net.Conn, error)

func (d dialerFunc) Dial(_, _ string) (net.Conn, error) { return d() }

// viaPipe returns a config that dials a pipe after a delay, and the pipe's far end.
func viaPipe(delay time.Duration) (*sarama.Config, net.Conn) {
	near, far := net.Pipe()
	conf := sarama.NewConfig()
	conf.Net.Proxy.Enable = true
	conf.Net.Proxy.Dialer = dialerFunc(func() (net.Conn, error) { time.Sleep(delay); return near, nil })
	return conf, far
}

func requireClosed(t *testing.T, far net.Conn) {
	t.Helper()
	_, err := far.Read(make([]byte, 1))
	require.Equal(t, io.EOF, err)
}

func TestADialThatIsGivenUpClosesItsLateSocket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conf, far := viaPipe(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := socket.Dial(ctx, "broker.test:9092", conf, socket.Options{})
		require.Equal(t, context.DeadlineExceeded, err)
		requireClosed(t, far)
	})
}

func TestSendBufferBytesIsNeverIgnored(t *testing.T) {
	conf, far := viaPipe(0)
	_, err := socket.Dial(t.Context(), "broker.test:9092", conf, socket.Options{SendBufferBytes: 1 << 20})
	require.ErrorContains(t, err, "SendBufferBytes needs a *net.TCPConn")
	requireClosed(t, far)
}

func TestTLSNamesTheHostAndTimesOut(t *testing.T) {
	for want, user := range map[string]*tls.Config{"broker.test": nil, "other.test": {ServerName: "other.test"}} {
		synctest.Test(t, func(t *testing.T) {
			conf, far := viaPipe(0)
			conf.Net.TLS.Enable, conf.Net.TLS.Config = true, user
			named := make(chan string)
			go func() {
				_ = tls.Server(far, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
					named <- hello.ServerName // It stays silent until the test reads this.
					return nil, io.EOF
				}}).Handshake()
			}()
			start := time.Now()
			_, err := socket.Dial(t.Context(), "broker.test:9092", conf, socket.Options{TLSTimeout: time.Second})
			require.ErrorContains(t, err, "TLS handshake")
			require.Equal(t, time.Second, time.Since(start))
			require.Equal(t, want, <-named)
		})
	}
}

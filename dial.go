package saramapipe

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/IBM/sarama"
)

// socket is a connection to a broker.
type socket struct {
	net.Conn          // with TLS, if that is on
	raw      net.Conn // beneath TLS
	address  string
}

// abort closes the socket beneath TLS, whose own goodbye could block.
func (s *socket) abort() { _ = s.raw.Close() }

// dial connects as sarama would, and completes TLS.
func dial(ctx context.Context, address string, s *settings) (*socket, error) {
	raw, err := dialRaw(ctx, "tcp", address, s.sarama)
	if err != nil {
		return nil, err
	}
	sock := &socket{Conn: raw, raw: raw, address: address}
	if err = tune(raw, s.SendBufferBytes); err == nil && s.sarama.Net.TLS.Enable {
		secured := tls.Client(raw, tlsConfigFor(address, s.sarama.Net.TLS.Config))
		sock.Conn = secured
		ctx, cancel := context.WithTimeout(ctx, s.RequestTimeout)
		defer cancel()
		if err = secured.HandshakeContext(ctx); err != nil {
			err = &net.OpError{Op: "TLS handshake", Net: "tcp", Addr: raw.RemoteAddr(), Err: err}
		}
	}
	if err != nil {
		sock.abort()
		return nil, err
	}
	return sock, nil
}

func dialRaw(ctx context.Context, network, address string, conf *sarama.Config) (net.Conn, error) {
	if proxy := conf.Net.Proxy; proxy.Enable {
		return interruptible(ctx, "Net.Proxy.Dialer",
			func() (net.Conn, error) { return proxy.Dialer.Dial(network, address) },
			func(late net.Conn) { _ = late.Close() })
	}
	dialer := net.Dialer{Timeout: conf.Net.DialTimeout, KeepAlive: conf.Net.KeepAlive, LocalAddr: conf.Net.LocalAddr}
	return dialer.DialContext(ctx, network, address)
}

func tune(conn net.Conn, sendBufferBytes int) error {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		if sendBufferBytes > 0 {
			return configError("SendBufferBytes needs a *net.TCPConn, but Net.Proxy.Dialer returned a %T", conn)
		}
		return nil
	}
	if sendBufferBytes > 0 {
		if err := tcp.SetWriteBuffer(sendBufferBytes); err != nil {
			return err
		}
	}
	return tcp.SetNoDelay(true) // Go's default, but a proxy dialer may have changed it.
}

// tlsConfigFor verifies the broker's host name unless the user named another.
func tlsConfigFor(address string, user *tls.Config) *tls.Config {
	conf := &tls.Config{MinVersion: tls.VersionTLS12}
	if user != nil {
		conf = user.Clone()
	}
	if conf.ServerName == "" {
		conf.ServerName, _, _ = net.SplitHostPort(address) // It has just been dialled.
	}
	return conf
}

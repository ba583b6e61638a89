// Package socket dials a broker: the proxy, TCP options and TLS.
package socket

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

// Socket is a connection to a broker.
type Socket struct {
	net.Conn          // with TLS, if that is on
	raw      net.Conn // beneath TLS
	// Address is what was dialled.
	Address string
}

// IsWrapped reports whether a proxy dialer has put a type of its own around the TCP connection.
func (s *Socket) IsWrapped() bool {
	_, plain := s.raw.(*net.TCPConn)
	return !plain
}

// Abort closes the socket beneath TLS, whose own goodbye could block.
func (s *Socket) Abort() { _ = s.raw.Close() }

// Options are the settings of [Dial] that sarama.Config lacks.
type Options struct {
	// SendBufferBytes is left to the operating system if it is 0.
	SendBufferBytes int
	// TLSTimeout bounds the TLS handshake.
	TLSTimeout time.Duration
}

// Dial connects as sarama would under conf.Net, and completes TLS.
func Dial(ctx context.Context, address string, conf *sarama.Config, opts Options) (*Socket, error) {
	raw, err := DialRaw(ctx, "tcp", address, conf)
	if err != nil {
		return nil, err
	}
	sock := &Socket{Conn: raw, raw: raw, Address: address}
	if err = tune(raw, opts.SendBufferBytes); err == nil && conf.Net.TLS.Enable {
		secured := tls.Client(sock.Conn, tlsConfigFor(address, conf.Net.TLS.Config))
		sock.Conn = secured
		ctx, cancel := context.WithTimeout(ctx, opts.TLSTimeout)
		defer cancel()
		if err = secured.HandshakeContext(ctx); err != nil {
			err = &net.OpError{Op: "TLS handshake", Net: "tcp", Addr: raw.RemoteAddr(), Err: err}
		}
	}
	if err != nil {
		sock.Abort()
		return nil, err
	}
	return sock, nil
}

// DialRaw connects, through Net.Proxy if that is enabled, and does no more.
func DialRaw(ctx context.Context, network, address string, conf *sarama.Config) (net.Conn, error) {
	if proxy := conf.Net.Proxy; proxy.Enable {
		return syncx.Interruptible(ctx, "Net.Proxy.Dialer",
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
			return sarama.ConfigurationError(fmt.Sprintf(
				"saramapipe: SendBufferBytes needs a *net.TCPConn, but Net.Proxy.Dialer returned a %T", conn))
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

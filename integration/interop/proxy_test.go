package interop_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/proxy"
)

func TestSOCKSProxyCarriesEveryConnection(t *testing.T) {
	t.Parallel()
	for name, l := range map[string]listener{"plaintext": plaintext, "SASL over TLS": saslTLS} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, l)
			if l.sasl {
				f.logIn(withSCRAM256)
			}
			server := startSOCKS(t, f.addr)
			dialer, err := proxy.SOCKS5("tcp", server.Addr().String(), &proxy.Auth{User: user, Password: password}, proxy.Direct)
			require.NoError(t, err)
			f.Conf.Net.Proxy.Enable, f.Conf.Net.Proxy.Dialer = true, dialer
			// A proxy replaces the dialer. One that did see this would fail before it sent anything.
			f.Conf.Net.LocalAddr = &net.UnixAddr{}
			f.works()
			require.NoError(t, f.Producer.Shutdown(f.Ctx))
			assert.Positive(t, server.tunnels.Load())
		})
	}
}

// socksServer is as much of RFC 1928 and 1929 as leads one user to one broker.
type socksServer struct {
	net.Listener
	broker  netip.AddrPort
	tunnels atomic.Int64
}

func startSOCKS(t *testing.T, broker string) *socksServer {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := &socksServer{Listener: listener, broker: netip.MustParseAddrPort(broker)}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			client, err := s.Accept()
			if err != nil {
				return
			}
			stop := context.AfterFunc(t.Context(), func() { _ = client.Close() })
			serving.Go(func() {
				defer stop()
				s.serve(client)
			})
		}
	})
	t.Cleanup(func() {
		assert.NoError(t, s.Close())
		serving.Wait()
	})
	return s
}

func (s *socksServer) serve(client net.Conn) {
	defer func() { _ = client.Close() }()
	counted := func(text string) []byte { return append([]byte{byte(len(text))}, text...) }
	target := binary.BigEndian.AppendUint16(s.broker.Addr().AsSlice(), s.broker.Port())
	for _, step := range []struct{ want, reply []byte }{
		{[]byte{5, 2, 0, 2}, []byte{5, 2}},                                             // methods; we choose a password
		{slices.Concat([]byte{1}, counted(user), counted(password)), []byte{1, 0}},     // the login
		{append([]byte{5, 1, 0, 1}, target...), append([]byte{5, 0, 0, 1}, target...)}, // connect over IPv4
	} {
		got := make([]byte, len(step.want))
		if _, err := io.ReadFull(client, got); err != nil || !bytes.Equal(got, step.want) {
			return
		}
		if _, err := client.Write(step.reply); err != nil {
			return
		}
	}
	broker, err := net.Dial("tcp", s.broker.String())
	if err != nil {
		return
	}
	s.tunnels.Add(1)
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	var relaying sync.WaitGroup
	relaying.Go(func() { relay(broker, client) })
	relay(client, broker)
	relaying.Wait()
}

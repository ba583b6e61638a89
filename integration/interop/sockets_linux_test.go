package interop_test

import (
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// socketOptions is what the kernel says of one connection.
type socketOptions struct {
	local     netip.Addr
	keepAlive time.Duration // zero if off
	noDelay   bool
}

func TestSocketOptions(t *testing.T) {
	t.Parallel()
	local := netip.MustParseAddr("127.0.0.2")
	// In turn, since they share a listener.
	for name, test := range map[string]struct{ set, want time.Duration }{
		"keep-alive on":  {42 * time.Second, 42 * time.Second},
		"keep-alive off": {-1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, reserved)
			f.Conf.Net.LocalAddr, f.Conf.Net.KeepAlive = &net.TCPAddr{IP: local.AsSlice()}, test.set
			f.works()

			sockets := socketsTo(t, netip.MustParseAddrPort(f.addr))
			assert.Len(t, sockets, 2, "for lookups, and for the records")
			for _, socket := range sockets {
				assert.Equal(t, socketOptions{local: local, keepAlive: test.want, noDelay: true}, socket)
			}
		})
	}
}

// socketsTo describes this process's connections to a broker.
func socketsTo(t *testing.T, broker netip.AddrPort) []socketOptions {
	t.Helper()
	files, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	var sockets []socketOptions
	for _, file := range files {
		fd, err := strconv.Atoi(file.Name())
		require.NoError(t, err)
		option := func(level, name int) int {
			value, _ := syscall.GetsockoptInt(fd, level, name)
			return value
		}
		if addressOf(syscall.Getpeername, fd) != broker {
			continue
		}
		socket := socketOptions{
			local:   addressOf(syscall.Getsockname, fd).Addr(),
			noDelay: option(syscall.IPPROTO_TCP, syscall.TCP_NODELAY) != 0,
		}
		if option(syscall.SOL_SOCKET, syscall.SO_KEEPALIVE) != 0 {
			socket.keepAlive = time.Duration(option(syscall.IPPROTO_TCP, syscall.TCP_KEEPIDLE)) * time.Second
		}
		if addressOf(syscall.Getpeername, fd) == broker { // It may have closed meanwhile.
			sockets = append(sockets, socket)
		}
	}
	return sockets
}

// addressOf is zero for all but an IPv4 socket.
func addressOf(get func(int) (syscall.Sockaddr, error), fd int) netip.AddrPort {
	address, _ := get(fd)
	if ip, ok := address.(*syscall.SockaddrInet4); ok {
		return netip.AddrPortFrom(netip.AddrFrom4(ip.Addr), uint16(ip.Port))
	}
	return netip.AddrPort{}
}

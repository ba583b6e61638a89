package saramapipe_test

import (
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/mocks"
)

// wrappingDialer is a Net.Proxy.Dialer that wraps the mock broker's connections.
type wrappingDialer struct {
	broker *mocks.Broker
	wrap   func(net.Conn) net.Conn

	mu    sync.Mutex
	conns []net.Conn
}

func (f *fixture) wrapConns(wrap func(net.Conn) net.Conn) *wrappingDialer {
	d := &wrappingDialer{broker: f.broker, wrap: wrap}
	f.conf.Net.Proxy.Dialer = d
	return d
}

func (*wrappingDialer) String() string { return "a wrapping dialer" }

func (d *wrappingDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := d.broker.Dial(network, address)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conns = append(d.conns, conn)
	return d.wrap(conn), nil
}

func (d *wrappingDialer) dials() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.conns)
}

// lockingConn holds one lock over Read and Write. It is a channel, on which the virtual clock goes on.
type lockingConn struct {
	net.Conn
	lock syncx.CtxMutex
}

func locking(conn net.Conn) net.Conn { return lockingConn{conn, syncx.NewCtxMutex()} }

func (c lockingConn) Read(p []byte) (int, error)  { return c.locked(c.Conn.Read, p) }
func (c lockingConn) Write(p []byte) (int, error) { return c.locked(c.Conn.Write, p) }

func (c lockingConn) locked(transfer func([]byte) (int, error), p []byte) (int, error) {
	c.lock <- struct{}{}
	defer c.lock.Unlock()
	return transfer(p)
}

// deafConn ignores deadlines, as a tunnel through SSH does.
type deafConn struct{ net.Conn }

func (deafConn) SetReadDeadline(time.Time) error { return nil }

// brittleConn is closed by a read that times out, as a WebSocket is.
type brittleConn struct{ net.Conn }

func (c brittleConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = c.Close()
	}
	return n, err
}

var wrappers = map[string]func(net.Conn) net.Conn{
	"locking": locking,
	"deaf":    func(conn net.Conn) net.Conn { return deafConn{conn} },
	"brittle": func(conn net.Conn) net.Conn { return brittleConn{conn} },
}

const wrappedRoundTrip = 20 * time.Millisecond

func TestAnyConnectionThatServesSaramaServesUsAsFast(t *testing.T) {
	for name, wrap := range wrappers {
		t.Run(name, func(t *testing.T) {
			var took [2]time.Duration
			for i, ours := range []bool{false, true} {
				runtime.GC() // sarama pools channels, which must not pass from one bubble to the next.
				runtime.GC()
				inBubble(t, func(f *fixture) {
					dialer := f.wrapConns(wrap)
					f.pipe.Enable, f.conf.Producer.Retry.Max = ours, 0
					f.on(kmsg.Produce, always(mocks.Reply{Delay: wrappedRoundTrip}))
					p, err := f.pipe.NewSyncProducer(f.addrs(), f.conf)
					require.NoError(f, err)
					defer func() { require.NoError(f, p.Close()) }()
					for n := range 20 {
						time.Sleep(time.Duration(n%3) * 130 * time.Millisecond)
						began := time.Now()
						_, _, err := p.SendMessage(numbered(n))
						require.NoError(f, err)
						took[i] += time.Since(began)
					}
					f.requireLog(20)
					require.LessOrEqual(f, dialer.dials(), 2)
				})
			}
			require.LessOrEqual(t, took[1], took[0]+2*time.Millisecond, "which is what the test of deadlines takes")
		})
	}
}

func TestAStreamIsPipelinedOnAConnectionWithOneLock(t *testing.T) {
	for _, acks := range []sarama.RequiredAcks{sarama.WaitForAll, sarama.NoResponse} {
		inBubble(t, func(f *fixture) {
			f.wrapConns(locking)
			f.conf.Producer.RequiredAcks, f.conf.Producer.Retry.Max = acks, 0
			var arrivals []time.Time
			f.on(kmsg.Produce, func(int) mocks.Reply {
				arrivals = append(arrivals, time.Now())
				return mocks.Reply{Delay: wrappedRoundTrip}
			})
			f.pipe.Prefer = saramapipe.LowLatency
			p := f.producer()
			time.Sleep(time.Second)
			var results []<-chan error
			for n := range 500 {
				results = append(results, f.send(p, numbered(n)))
				time.Sleep(time.Millisecond)
			}
			for _, result := range results {
				require.NoError(f, <-result)
			}
			synctest.Wait()
			f.requireLog(500)
			for i := len(arrivals) / 2; i < len(arrivals); i++ {
				require.Less(f, arrivals[i].Sub(arrivals[i-1]), wrappedRoundTrip/2, "request %d has waited for a response", i)
			}
		})
	}
}

func TestAConnectionThatLocksAndIgnoresDeadlinesCostsOneTimeout(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.wrapConns(func(conn net.Conn) net.Conn { return locking(deafConn{conn}) })
		began, p := time.Now(), f.producer()
		for n := range 5 {
			time.Sleep(time.Second)
			require.NoError(f, <-f.send(p, numbered(n)))
		}
		f.requireLog(5)
		require.Less(f, time.Since(began), 2*f.conf.Net.ReadTimeout)
	})
}

// goka's test proxy has one lock for all connections, which a test takes to inject a fault.
func TestAnIdleConnectionLetsGoOfItsDialersLock(t *testing.T) {
	inBubble(t, func(f *fixture) {
		lock := syncx.NewCtxMutex()
		f.wrapConns(func(conn net.Conn) net.Conn { return lockingConn{conn, lock} })
		require.NoError(f, <-f.send(f.producer(), numbered(0)))
		time.Sleep(time.Minute)
		select {
		case lock <- struct{}{}:
			lock.Unlock()
		case <-time.After(time.Second):
			require.Fail(f, "the lock is still held")
		}
	})
}

func TestTheEndOfAnIdleWrappedConnectionCostsNoRetry(t *testing.T) {
	for _, name := range []string{"locking", "deaf"} {
		inBubble(t, func(f *fixture) {
			dialer := f.wrapConns(wrappers[name])
			f.conf.Producer.Retry.Max = 0
			p := f.producer()
			for n, idle := range []time.Duration{0, time.Minute, 0} {
				require.NoError(f, <-f.send(p, numbered(n)), name)
				time.Sleep(idle)
				synctest.Wait()
				require.NoError(f, dialer.conns[len(dialer.conns)-1].Close())
				synctest.Wait()
			}
			f.requireLog(3)
		})
	}
}

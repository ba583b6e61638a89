package interop_test

import (
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
)

func TestSASL(t *testing.T) {
	t.Parallel()
	for name, with := range logins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, saslOnly)
			f.logIn(with)
			f.works()
		})
	}
}

func TestSASLOverTLS(t *testing.T) {
	t.Parallel()
	for name, with := range logins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, saslTLS)
			f.logIn(with)
			f.BeIdempotent()
			f.works()
		})
	}
}

// Version 0 sends bare tokens, and Kerberos sends them without a handshake.
func TestSASLVersion0(t *testing.T) {
	t.Parallel()
	for name, with := range loginsNamed("PLAIN", "SCRAM-SHA-256", "OAUTHBEARER", "GSSAPI keytab") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.NeedsKafka(t)
			f := newFixture(t, saslOnly)
			f.logIn(with)
			if f.Conf.Net.SASL.Mechanism == sarama.SASLTypeGSSAPI && !apache.cluster.Before(4, 0) {
				t.Skip("Kafka 4 has dropped this; run with -kafka-version=3.9.2")
			}
			f.Conf.Net.SASL.Version, f.Conf.ApiVersionsRequest = sarama.SASLHandshakeV0, false
			f.works()
		})
	}
}

// These releases have the three versions of SaslAuthenticate.
func TestSASLAtOlderVersions(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]sarama.KafkaVersion{"2.1": sarama.V2_1_0_0, "2.2": sarama.V2_2_0_0, "2.5": sarama.V2_5_0_0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, saslOnly)
			f.logIn(withSCRAM256)
			f.Conf.Version, f.Conf.ApiVersionsRequest = version, false
			f.works()
		})
	}
}

func TestSASLOnTheUsersClient(t *testing.T) {
	t.Parallel()
	f := newFixture(t, saslTLS)
	f.logIn(withSCRAM512)
	client, err := sarama.NewClient([]string{f.addr}, f.Conf)
	require.NoError(t, err)
	defer func() { require.NoError(t, client.Close()) }()

	f.Producer, err = f.Pipe.NewProducerFromClient(client)
	require.NoError(t, err)
	require.NoError(t, f.send(100))
	require.NoError(t, f.Producer.Shutdown(f.Ctx))
	require.NoError(t, client.RefreshMetadata(f.Topic), "the client's own logins must be left alone")
}

func TestALoginCountsInTheMetricsAsSaramasDoes(t *testing.T) {
	t.Parallel()
	for name, with := range loginsNamed("PLAIN", "SCRAM-SHA-256") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Each is the count of SaslAuthenticate for one of SaslHandshake, overall and for the broker.
			var steps [2]map[bool]int64
			for i, ours := range []bool{false, true} {
				f := newFixture(t, saslOnly)
				f.logIn(with)
				f.Pipe.Enable, f.Allow.AllowForeign, steps[i] = ours, true, map[bool]int64{}
				p, err := f.Pipe.NewSyncProducer([]string{f.addr}, f.Conf)
				require.NoError(t, err)
				_, _, err = p.SendMessage(&sarama.ProducerMessage{Topic: f.Topic})
				require.NoError(t, err)
				count := func(name string) int64 {
					require.Implements(t, (*metrics.Meter)(nil), f.Conf.MetricRegistry.Get(name), "%s, pipelined: %t", name, ours)
					return f.Conf.MetricRegistry.Get(name).(metrics.Meter).Count()
				}
				for name := range f.Conf.MetricRegistry.GetAll() {
					if suffix, ok := strings.CutPrefix(name, "response-rate"); ok {
						steps[i][suffix == ""] = count("protocol-requests-rate-36"+suffix) / count("protocol-requests-rate-17"+suffix)
					}
				}
				require.Nil(t, f.Conf.MetricRegistry.Get("protocol-requests-rate-18"))
				require.NoError(t, p.Close())
			}
			require.Len(t, steps[0], 2)
			require.Equal(t, steps[0], steps[1])
		})
	}
}

// lockingDialer gives connections that hold one lock over Read and Write.
type lockingDialer struct{}

type lockingConn struct {
	net.Conn
	mu sync.Mutex
}

func (lockingDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return &lockingConn{Conn: conn}, err
}

func (c *lockingConn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Conn.Read(p)
}

func (c *lockingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Conn.Write(p)
}

func TestSASLOverTLSOnAConnectionWithOneLock(t *testing.T) {
	t.Parallel()
	f := newFixture(t, saslTLS)
	f.logIn(withSCRAM256)
	f.Conf.Net.Proxy.Enable, f.Conf.Net.Proxy.Dialer = true, lockingDialer{}
	f.works()
	time.Sleep(50 * time.Millisecond) // in which idle reads time out beneath TLS
	require.NoError(t, f.send(100))
	require.Zero(t, f.Producer.Stats().Connections[0].Reconnects)
}

package interop_test

import (
	"crypto/tls"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const (
	user = "alice"
	// userWithoutID may write, but is refused a producer ID.
	userWithoutID = "bob"

	// briefSession leaves room for the second that Kafka wants between two logins.
	briefSession = 1500 * time.Millisecond
)

// listener is a way into a broker. Apache Kafka has them all on its one node.
type listener struct {
	name                   string
	tls, clientCerts, sasl bool
	session                time.Duration // zero if a login lasts for ever
}

var (
	plaintext = listener{name: "OPEN"}
	// reserved has no connections but those of the one test that inspects sockets.
	reserved  = listener{name: "RESERVED"}
	serverTLS = listener{name: "TLS", tls: true}
	mutualTLS = listener{name: "MUTUAL", tls: true, clientCerts: true}
	saslOnly  = listener{name: "SASL", sasl: true}
	saslTLS   = listener{name: "SASLTLS", tls: true, sasl: true}
	saslBrief = listener{name: "BRIEF", sasl: true, session: briefSession}
	// saslBriefTLS hides its frames from the link.
	saslBriefTLS = listener{name: "BRIEFTLS", tls: true, sasl: true, session: briefSession}
	// saslBulkTLS has sessions that hold several uploads, even on a busy machine.
	saslBulkTLS = listener{name: "BULKTLS", tls: true, sasl: true, session: 4 * briefSession}

	listeners = []listener{plaintext, reserved, serverTLS, mutualTLS, saslOnly, saslTLS, saslBrief, saslBriefTLS, saslBulkTLS}
)

func (l listener) protocol() string {
	protocol := "PLAINTEXT"
	if l.tls {
		protocol = "SSL"
	}
	if l.sasl {
		return "SASL_" + protocol
	}
	return protocol
}

func (l listener) sessionMillis() string { return strconv.FormatInt(l.session.Milliseconds(), 10) }

// site is where a test produces, and how another client reads that back.
type site struct {
	listener    listener
	cluster     *kafkatest.Cluster
	addr        string
	readOptions []kgo.Opt
}

func siteOf(t *testing.T, l listener) site {
	t.Helper()
	if apache == nil {
		return embeddedSite(t, l)
	}
	return site{listener: l, cluster: apache.cluster, addr: apache.cluster.Nodes()[0].ListenerAddr(l.name)}
}

// embeddedSite starts a broker for one test, since kfake has one listener.
func embeddedSite(t *testing.T, l listener, options ...kfake.Opt) site {
	t.Helper()
	s := site{listener: l}
	if l.tls {
		server := &tls.Config{Certificates: []tls.Certificate{authority.broker}, ClientCAs: authority.pool}
		if l.clientCerts {
			server.ClientAuth = tls.RequireAndVerifyClientCert
		}
		options = append(options, kfake.TLS(server))
		s.readOptions = append(s.readOptions, kgo.DialTLSConfig(authority.clientConfig(authority.user)))
	}
	if l.sasl {
		options = append(options, kfake.EnableSASL(),
			kfake.BrokerConfigs(map[string]string{"connections.max.reauth.ms": l.sessionMillis()}))
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
			options = append(options, kfake.Superuser(mechanism, user, password))
		}
		s.readOptions = append(s.readOptions, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	}
	cluster, err := kafkatest.StartEmbedded(1, options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	s.cluster, s.addr = cluster, cluster.Addrs()[0]
	return s
}

package interop_test

import (
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTLS(t *testing.T) {
	t.Parallel()
	for name, adjust := range map[string]func(*tls.Config){
		"by address":  func(*tls.Config) {},
		"by name":     func(c *tls.Config) { c.ServerName = brokerName },
		"version 1.2": func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 },
		"unverified":  func(c *tls.Config) { c.RootCAs, c.InsecureSkipVerify = nil, true },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, serverTLS)
			adjust(f.Conf.Net.TLS.Config)
			serverName := f.Conf.Net.TLS.Config.ServerName
			f.works()
			assert.Equal(t, serverName, f.Conf.Net.TLS.Config.ServerName, "the user's config must not change")
		})
	}
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	f := newFixture(t, mutualTLS)
	f.Conf.Net.TLS.Config = authority.clientConfig(authority.user)
	f.works()
}

// With no metadata fetched up front, the connection that fails is not the client's but ours.
func TestUntrustedBrokerIsRefused(t *testing.T) {
	t.Parallel()
	type distrust struct {
		adjust func(*tls.Config)
		want   string
	}
	for name, d := range map[string]distrust{
		"unknown authority": {func(c *tls.Config) { c.RootCAs = x509.NewCertPool() }, "unknown authority"},
		"other name":        {func(c *tls.Config) { c.ServerName = "other.test" }, "not other.test"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, serverTLS)
			d.adjust(f.Conf.Net.TLS.Config)
			f.BeIdempotent()
			f.Conf.Metadata.Full, f.Conf.Producer.Transaction.Retry.Max = false, 1
			_, err := f.Pipe.NewProducer([]string{f.addr}, f.Conf)
			require.ErrorContains(t, err, d.want)
			require.ErrorAs(t, err, new(*tls.CertificateVerificationError))
		})
	}
}

func TestClientCertificateIsFetchedForEachConnection(t *testing.T) {
	t.Parallel()
	f := newFixture(t, mutualTLS)
	f.useLink()
	var current atomic.Pointer[tls.Certificate]
	current.Store(&authority.user)
	f.Conf.Net.TLS.Config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return current.Load(), nil
	}
	f.works()

	current.Store(new(tls.Certificate))
	f.loseConnections()
	require.Error(t, f.send(1), "the broker wants a certificate")
	current.Store(&authority.user)
	f.recovers()
}

package interop_test

import (
	"testing"

	"github.com/IBM/sarama"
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

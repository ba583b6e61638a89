package interop_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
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
			f.beIdempotent()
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
			needsApacheKafka(t)
			f := newFixture(t, saslOnly)
			f.logIn(with)
			if f.conf.Net.SASL.Mechanism == sarama.SASLTypeGSSAPI && !apache.cluster.Before(4, 0) {
				t.Skip("Kafka 4 has dropped this; run with -kafka-version=3.9.2")
			}
			f.conf.Net.SASL.Version, f.conf.ApiVersionsRequest = sarama.SASLHandshakeV0, false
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
			f.conf.Version, f.conf.ApiVersionsRequest = version, false
			f.works()
		})
	}
}

func TestSASLOnTheUsersClient(t *testing.T) {
	t.Parallel()
	f := newFixture(t, saslTLS)
	f.logIn(withSCRAM512)
	client, err := sarama.NewClient([]string{f.addr}, f.conf)
	require.NoError(t, err)
	defer func() { require.NoError(t, client.Close()) }()

	f.producer, err = f.pipe.NewProducerFromClient(client)
	require.NoError(t, err)
	require.NoError(t, f.send(100))
	require.NoError(t, f.producer.Shutdown(f.ctx))
	require.NoError(t, client.RefreshMetadata(f.topic), "the client's own logins must be left alone")
}

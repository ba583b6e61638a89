package main

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/security"
)

const samplePassword = "s3cret; é=#${x}"

func savedForms(tb testing.TB) map[string]string {
	tb.Helper()
	data, err := os.ReadFile("testdata/client.properties")
	require.NoError(tb, err)
	text := string(data)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(tb, err)
	return map[string]string{
		"plain":         text,
		"CRLF and BOM":  "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":        wide,
		"colons":        strings.NewReplacer("servers=", "servers : ", "9092", "9092  ", "config=", "config:").Replace(text),
		"letter case":   strings.NewReplacer("SASL_PLAINTEXT", "sasl_Plaintext", "SCRAM-SHA", "scram-sha", "=all", "=ALL").Replace(text),
		"single quotes": strings.ReplaceAll(text, `"`, "'"),
	}
}

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestPropertiesAsPeopleSaveThem(t *testing.T) {
	t.Setenv(security.PasswordVariable, "")
	for name, text := range savedForms(t) {
		c, err := newComparison([]string{"--topic=t", "--config", saved(t, text)}, io.Discard, io.Discard)
		require.NoError(t, err, name)
		assert.Equal(t, []string{"127.0.0.1:9092"}, c.brokers, name)
		cfg, err := c.saramaConfig()
		require.NoError(t, err, name)
		login := cfg.Net.SASL
		assert.Equal(t, []string{"SCRAM-SHA-512", "alice", samplePassword}, []string{string(login.Mechanism), login.User, login.Password}, name)
	}
}

func TestBadPropertiesNameTheCauseAndNoPassword(t *testing.T) {
	for line, want := range map[string]string{
		"bootstrap.servers=a:1\\\nsasl.password=s3cret": "must be host:port",
		"acks=1\\\nsasl.password=s3cret":                "acks must be one of",
		`acks="1"`:                                      "without quotes",
		`ssl.key.password=\us3cret`:                     "not a properties file",
		"sasl.kerberos.kinit.cmd=s3cret":                "sasl.kerberos.kinit.cmd: not honoured",
	} {
		_, err := newComparison([]string{"--topic=t", "--config", saved(t, savedForms(t)["plain"]+line)}, io.Discard, io.Discard)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func configured(t *testing.T, text string, args ...string) (*comparison, error) {
	t.Helper()
	return newComparison(append(args, "--topic=t", "--duration=1s", "--config", saved(t, text)), io.Discard, io.Discard)
}

func TestLibrdkafkasNamesAreRead(t *testing.T) {
	const text = "metadata.broker.list=127.0.0.1:1\ncompression.codec = snappy\nqueue.buffering.max.ms=0.5\ntopic.request.required.acks=1\n"
	c, err := configured(t, text)
	require.NoError(t, err)
	cfg, err := c.saramaConfig()
	require.NoError(t, err)
	assert.Equal(t, []string{"127.0.0.1:1"}, c.brokers)
	assert.Equal(t, sarama.CompressionSnappy, cfg.Producer.Compression)
	assert.Equal(t, 500*time.Microsecond, cfg.Producer.Flush.Frequency)
	assert.Equal(t, sarama.WaitForLocal, cfg.Producer.RequiredAcks)

	c, err = configured(t, text, "--compression=lz4")
	require.NoError(t, err)
	assert.Equal(t, "lz4", c.settings.Compression)

	_, err = configured(t, text+"compression.type=zstd")
	assert.ErrorContains(t, err, "compression.codec and compression.type are one setting")
}

func TestLibrdkafkasValuesAreRead(t *testing.T) {
	c, err := configured(t, "acks=all\nrequest.required.acks=-1\ncompression.codec=lz4\ntopic.compression.codec=inherit\nenable.idempotence=1", "--brokers=127.0.0.1:1")
	require.NoError(t, err)
	assert.Equal(t, []string{"all", "lz4"}, []string{c.settings.Acks, c.settings.Compression})
	assert.True(t, c.settings.Idempotent)
}

func TestTwoLoginsInOneFileMustAgree(t *testing.T) {
	t.Setenv(security.PasswordVariable, "")
	plain := savedForms(t)["plain"]
	_, err := configured(t, plain+"sasl.username=alice")
	require.NoError(t, err)
	for _, key := range []string{"sasl.username", "sasl.password"} {
		_, err = configured(t, plain+key+"=other")
		assert.ErrorContains(t, err, key+" and sasl.jaas.config")
	}
}

func TestSettingsWithoutEffectAreNamed(t *testing.T) {
	_, broker := startBroker(t)
	file := saved(t, "batch.size=1\nacks=all\nretries=3\nproducer.linger.ms=5\nconsumer.sasl.password=s3cret\ns3cret and more")
	code, stdout, stderr := compare(t.Context(), broker, "--prefer=Balanced", "--sticky=false", "--config", file)
	require.Zero(t, code, stderr)
	const want = "Not used from --config: batch.size, consumer.sasl.password, producer.linger.ms, retries, 1 more with no setting's name.\n"
	assert.Contains(t, stderr, want, "before the runs")
	assert.Contains(t, stdout, want)
	assert.NotContains(t, stdout+stderr, "s3cret")
}

func TestAPasswordIsReadAsItsClientReadsIt(t *testing.T) {
	t.Setenv(security.PasswordVariable, "")
	for line, want := range map[string]string{
		`sasl.password=se\cret\t\u\`:                              `se\cret\t\u\`,
		`sasl.jaas.config=M required password="\uD83D\uDE00";`:    "😀",
		`sasl.jaas.config=M required password="\\\\uD83D\u00e9";`: `\uD83Dé`,
	} {
		c, err := configured(t, line+"\r\nbootstrap.servers=127.0.0.1:1\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=a")
		require.NoError(t, err, line)
		cfg, err := c.saramaConfig()
		require.NoError(t, err)
		assert.Equal(t, want, cfg.Net.SASL.Password)
	}
}

func TestACertificateForAnotherNameIsNotBlamedOnTheAuthority(t *testing.T) {
	onlyCN := &x509.Certificate{Subject: pkix.Name{CommonName: "broker"}}
	err := new(comparison).explain(&tls.CertificateVerificationError{Err: onlyCN.VerifyHostname("broker")})
	assert.ErrorContains(t, err, "subject alternative name")
	assert.NotContains(t, err.Error(), "--tls-ca")
}

func TestAnAddressThatSaysSSLIsNotDialledInTheClear(t *testing.T) {
	t.Setenv(security.PasswordVariable, "s3cret")
	for _, brokers := range []string{"SASL_SSL://127.0.0.1:1", "127.0.0.1:1,ssl://127.0.0.1:2"} {
		_, err := configured(t, "bootstrap.servers="+brokers, "--sasl-mechanism=PLAIN", "--sasl-username=a")
		require.ErrorContains(t, err, "add --tls", brokers)
		_, err = configured(t, "", "--brokers", brokers, "--tls")
		require.NoError(t, err, brokers)
	}
	_, err := configured(t, "bootstrap.servers=PLAINTEXT://127.0.0.1:1")
	assert.NoError(t, err)
}

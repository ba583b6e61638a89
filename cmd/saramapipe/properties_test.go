package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
		`sasl.password=\us3cret`:                        "not a properties file",
		"sasl.kerberos.kinit.cmd=s3cret":                "sasl.kerberos.kinit.cmd: not honoured",
	} {
		_, err := newComparison([]string{"--topic=t", "--config", saved(t, savedForms(t)["plain"]+line)}, io.Discard, io.Discard)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

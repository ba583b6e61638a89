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
	t.Setenv(passwordVariable, "")
	for name, text := range savedForms(t) {
		c, err := newComparison([]string{"--topic=t", "--config", saved(t, text)}, io.Discard)
		require.NoError(t, err, name)
		assert.Equal(t, []string{"127.0.0.1:9092"}, c.brokers, name)
		assert.Equal(t, security{mechanism: "SCRAM-SHA-512", username: "alice", password: samplePassword}, c.security, name)
	}
}

func TestBadPropertiesNameTheCauseAndNoPassword(t *testing.T) {
	for line, want := range map[string]string{
		`sasl.jaas.config=M required password="s3cret`:                              "sasl.jaas.config must read",
		"sasl.mechanism=PLAIN\\\nsasl.password=s3cret":                              "sasl.mechanism must be one of",
		"sasl.mechanism=GSSAPI":                                                     "nothing else is supported",
		"bootstrap.servers=a:1\\\nsasl.password=s3cret":                             "must be host:port",
		`sasl.password=\us3cret`:                                                    "not a properties file",
		"security.protocol=SSL\nssl.truststore.location=testdata/client.properties": "not JKS",
	} {
		_, err := newComparison([]string{"--topic=t", "--config", saved(t, savedForms(t)["plain"]+line)}, io.Discard)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func FuzzProperties(f *testing.F) {
	for _, text := range savedForms(f) {
		f.Add(text)
	}
	f.Add(`a\`)
	f.Add(`"; password='\u12`)
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := parseProperties([]byte(text)); err == nil {
			_, _, _ = parseJAAS(parsed["sasl.jaas.config"])
		}
		text = strings.ToValidUTF8(text, "")
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		username, password, err := parseJAAS(`M required username="u" password="` + quoted + `";`)
		require.NoError(t, err)
		require.Equal(t, []string{"u", text}, []string{username, password})
	})
}

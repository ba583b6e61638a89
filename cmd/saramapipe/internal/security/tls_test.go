package security

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/properties"
)

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func fromText(t *testing.T, text string, f Flags) (Security, error) {
	t.Helper()
	p, err := properties.Read(saved(t, text))
	require.NoError(t, err)
	return New(p, f, io.Discard)
}

func fixture(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(tb, err)
	return string(data)
}

// inline returns a PEM file as a property, with its line ends replaced.
func inline(t *testing.T, key, name, lineEnd string) string {
	t.Helper()
	return key + "=" + strings.ReplaceAll(strings.TrimSpace(fixture(t, name)), "\n", lineEnd) + "\n"
}

// shake connects to a broker that demands a certificate, and returns what that broker saw.
func shake(t *testing.T, client *tls.Config, host string) (state tls.ConnectionState, err error) {
	t.Helper()
	broker, err := tls.LoadX509KeyPair("testdata/broker.pem", "testdata/broker-key.pem")
	require.NoError(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{broker}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	require.True(t, config.ClientCAs.AppendCertsFromPEM([]byte(fixture(t, "ca.pem"))))
	client.ServerName = host
	synctest.Test(t, func(*testing.T) {
		<-time.After(time.Until(broker.Leaf.NotBefore.Add(time.Hour))) // whatever the machine's clock says
		near, far := net.Pipe()
		_ = near.SetDeadline(time.Now().Add(time.Second)) // A refusal leaves both ends writing.
		server, done := tls.Server(far, config), make(chan error)
		go func() { defer func() { _ = far.Close() }(); done <- server.Handshake() }()
		if err = tls.Client(near, client).Handshake(); err == nil {
			_, _ = io.Copy(io.Discard, near)
		}
		_ = near.Close()
		if serverErr := <-done; err == nil {
			err = serverErr
		}
		state = server.ConnectionState()
	})
	return state, err
}

const (
	withTLS  = "security.protocol=SSL\n"
	trustPEM = "ssl.ca.location=testdata/ca.pem\n"
	keysPEM  = "ssl.certificate.location=testdata/client.pem\nssl.key.location=testdata/client-key.pem\n"
	keysJKS  = "ssl.keystore.location=testdata/client.jks\nssl.keystore.password=store-s3cret\nssl.key.password=key-s3cret\n"
)

func TestWhatVendorsHandOutConnects(t *testing.T) {
	folded := func(lineEnd string) string {
		return "ssl.truststore.type=PEM\nssl.keystore.type=PEM\n" + inline(t, "ssl.truststore.certificates", "ca.pem", lineEnd) +
			inline(t, "ssl.keystore.certificate.chain", "client.pem", lineEnd) + inline(t, "ssl.keystore.key", "client-key.pem", lineEnd)
	}
	store := func(kind, name, password string) string {
		return "ssl." + kind + ".location=testdata/" + name + "\nssl." + kind + ".password=" + password + "\n"
	}
	authority, _ := pem.Decode([]byte(fixture(t, "ca.pem")))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(fixture(t, "ca.pem"))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"PEM from PowerShell":        keysPEM + "ssl.ca.location=" + filepath.ToSlash(saved(t, wide)),
		"an authority in DER":        keysPEM + "ssl.ca.location=" + filepath.ToSlash(saved(t, string(authority.Bytes))),
		"a directory of authorities": keysPEM + "ssl.ca.location=" + filepath.Dir(saved(t, fixture(t, "ca.pem"))),
		"PEM files":                  trustPEM + keysPEM,
		"PEM on one line":            folded(" "),
		"PEM continued":              folded(" \\\n  "),
		"PEM continued, no spaces":   folded("\\\n"),
		"PEM with escapes":           folded(`\n`),
		"librdkafka's inline PEM": inline(t, "ssl.ca.pem", "ca.pem", `\n`) + inline(t, "ssl.certificate.pem", "client.pem", `\n`) +
			inline(t, "ssl.key.pem", "client-key.pem", `\n`),
		"an encrypted key": trustPEM + "ssl.key.password=key-s3cret\nssl.keystore.location=" +
			filepath.ToSlash(saved(t, fixture(t, "client-key-encrypted.pem")+fixture(t, "client.pem"))),
		"JKS":                             store("truststore", "trust.jks", "trust-s3cret") + keysJKS,
		"one JKS store for both":          store("truststore", "client.jks", "store-s3cret") + keysJKS,
		"PKCS12":                          store("truststore", "trust.p12", "trust-s3cret") + store("keystore", "client.p12", "store-s3cret") + "ssl.keystore.type=PKCS12",
		"one PKCS12 store for both":       store("truststore", "client.p12", "store-s3cret") + store("keystore", "client.p12", "store-s3cret"),
		"Java 8's PKCS12, said to be JKS": trustPEM + store("keystore", "client-java8.p12", "store-s3cret") + "ssl.keystore.type=JKS",
	} {
		t.Run(name, func(t *testing.T) {
			s, err := fromText(t, withTLS+text, Flags{})
			require.NoError(t, err)
			state, err := shake(t, s.tls, "127.0.0.1")
			require.NoError(t, err)
			assert.Equal(t, "client", state.PeerCertificates[0].Subject.CommonName)
		})
	}
}

func TestFlagsOverrideTheFilesStores(t *testing.T) {
	s, err := fromText(t, "ssl.truststore.location=missing\nssl.truststore.password=x\nssl.keystore.location=missing",
		Flags{CA: "testdata/ca.pem", Cert: "testdata/client.pem", Key: "testdata/client-key.pem"})
	require.NoError(t, err)
	_, err = shake(t, s.tls, "127.0.0.1")
	assert.NoError(t, err)
}

func TestTheHostCheckCanGoButNotThatOfTheChain(t *testing.T) {
	const key = "ssl.endpoint.identification.algorithm="
	for text, want := range map[string]string{
		trustPEM:                 "wanted to match other.example",
		trustPEM + key + "HTTPS": "wanted to match other.example",
		trustPEM + key:           "",
		trustPEM + key + "none":  "",
		"ssl.ca.location=testdata/client.pem\n" + key: "unknown authority",
	} {
		s, err := fromText(t, withTLS+keysPEM+text, Flags{})
		require.NoError(t, err)
		if _, err = shake(t, s.tls, "other.example"); want == "" {
			assert.NoError(t, err, text)
		} else {
			assert.ErrorContains(t, err, want, text)
		}
	}
}

func TestTLSVersionsAreHonoured(t *testing.T) {
	for text, want := range map[string][2]uint16{
		"":                     {tls.VersionTLS12, 0},
		"ssl.protocol=TLSv1.2": {tls.VersionTLS12, tls.VersionTLS12},
		"ssl.enabled.protocols=TLSv1.2, TLSv1.1,TLSv1": {tls.VersionTLS12, tls.VersionTLS12},
		"ssl.enabled.protocols=TLSv1.3":                {tls.VersionTLS13, 0},
	} {
		s, err := fromText(t, withTLS+text, Flags{})
		require.NoError(t, err)
		assert.Equal(t, want, [2]uint16{s.tls.MinVersion, s.tls.MaxVersion}, text)
	}
}

func FuzzStore(f *testing.F) {
	for _, name := range []string{"client.jks", "trust.jks", "trust.p12", "client.pem", "client-key-encrypted.pem"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, data string) {
		contents, err := openStore([]byte(data), passwords{key: &password{value: "key-s3cret"}})
		if err == nil {
			_, err = contents.identities()
		}
		if err != nil {
			require.NotContains(t, err.Error(), "s3cret")
		}
	})
}

package security

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	withSASL  = "security.protocol=SASL_SSL\n"
	withPlain = withSASL + "sasl.mechanism=PLAIN\nsasl.username=alice\nsasl.password=s3cret\n"
)

func TestRefusalsNameTheKeyAndNoSecret(t *testing.T) {
	t.Setenv(PasswordVariable, "")
	cut := filepath.ToSlash(saved(t, fixture(t, "client.jks")[:1000]))
	for text, want := range map[string]string{
		withPlain + "ssl.cipher.suites=s3cret\nsasl.kerberos.service.name=kafka": "sasl.kerberos.service.name, ssl.cipher.suites: not honoured",
		withPlain + "config.providers=file":                                      "config.providers: not honoured",
		"producer.security.protocol=SSL\nkafka.ssl.key.password=s3cret":          "kafka.ssl.key.password, producer.security.protocol: not honoured",
		withPlain + "security.providers=x":                                       "security.providers: not honoured",
		withPlain + `sasl.other\ s3cret=x`:                                       "sasl.other: not honoured",
		withPlain + "enable.ssl.certificate.verification=false":                  "enable.ssl.certificate.verification must be",
		withPlain + `sasl.jaas.config=M required tokenauth="true";`:              "tokenauth: not honoured in sasl.jaas.config",
		withPlain + `sasl.jaas.config=M required password="s3cret`:               "sasl.jaas.config must read",
		withPlain + "sasl.password=s3cret\xe9":                                   "sasl.password is not UTF-8",
		withPlain + "sasl.mechanism=GSSAPI":                                      "sasl.mechanism must be one of",
		withPlain + "sasl.mechanism=PLAIN\\\nsasl.password=s3cret":               "sasl.mechanism must be one of",
		withPlain + "sasl.mechanism=AWS_MSK_IAM":                                 "give --token-command",
		withSASL + "sasl.mechanism=PLAIN":                                        "needs a username and a password",
		trustPEM:                                                                 "ssl.ca.location: not honoured without TLS",
		withTLS + "sasl.password=s3cret":                                         "sasl.password: not honoured without a login",

		withSASL + `sasl.jaas.config=ScramLoginModule required username="a" password="s3cret";`:           "needs sasl.mechanism",
		withSASL + "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=https://id.example/t": "needs --token-command",

		withTLS + "ssl.truststore.location=testdata/trust-openssl.p12\nssl.truststore.password=trust-s3cret": "openssl pkcs12 -nokeys",
		withTLS + "ssl.truststore.location=testdata/trust.jks":                                               "ssl.truststore.password is missing",
		withTLS + "ssl.ca.location=" + t.TempDir():                                                           "holds no certificate",

		withTLS + "ssl.truststore.type=JCEKS":                                                  "ssl.truststore.type must be",
		withTLS + "ssl.enabled.protocols=TLSv1.1":                                              "ssl.enabled.protocols must have",
		withTLS + "ssl.truststore.location=a\\\nssl.truststore.password=s3cret":                "ssl.truststore.location: no such file",
		withTLS + "ssl.truststore.location=testdata/make.sh":                                   "not PEM, JKS or PKCS12",
		withTLS + "ssl.truststore.location=testdata/client-key.pem":                            "holds no certificate",
		withTLS + "ssl.truststore.location=testdata/trust.p12":                                 "ssl.truststore.password is missing or wrong",
		withTLS + "ssl.truststore.location=testdata/trust.jks\nssl.truststore.password=s3cret": "ssl.truststore.password is missing or wrong",
		withTLS + "ssl.truststore.certificates=-----BEGIN CERTIFICATE-----\nMIIB":              "has no END line",
		withTLS + keysJKS + "ssl.keystore.password=s3cret":                                     "ssl.keystore.password is missing or wrong",
		withTLS + keysJKS + "ssl.key.password=s3cret":                                          "ssl.key.password is missing or wrong",
		withTLS + keysJKS + "ssl.keystore.location=" + cut:                                     "damaged",
		withTLS + keysJKS + keysPEM:                                                            "ssl.keystore.location excludes ssl.certificate.location",
		withTLS + "ssl.key.location=testdata/client-key.pem":                                   "ssl.key.location needs the client's certificate",
		withTLS + "ssl.certificate.location=testdata/client.pem":                               "private key is missing",
		withTLS + keysPEM + "ssl.key.location=testdata/broker-key.pem":                         "no certificate matches",
		withTLS + keysPEM + "ssl.key.location=testdata/client-key-encrypted.pem":               "ssl.key.password is missing",

		withTLS + keysPEM + "ssl.key.location=testdata/client-key-encrypted.pem\nssl.key.password=s3cret": "decrypt the key with ssl.key.password",
	} {
		_, err := fromText(t, text, Flags{})
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
}

func TestLogins(t *testing.T) {
	t.Setenv(PasswordVariable, "")
	plain := login{mechanism: "PLAIN", username: "alice", password: "s3cret"}
	for _, text := range []string{
		withPlain + "schema.registry.ssl.x=1\nvalue.converter.schema.registry.ssl.x=1\nconsumer.sasl.x=1\nssl.keystore.location=\nssl.ca.location=probe",
		strings.Replace(withPlain, "mechanism", "mechanisms", 1),
		withSASL + `sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username='alice' password='s3cret';`,
	} {
		s, err := fromText(t, text, Flags{})
		require.NoError(t, err)
		assert.Equal(t, plain, s.login)
		assert.Equal(t, "SASL_SSL with PLAIN", s.String())
	}

	t.Setenv(PasswordVariable, "other")
	s, err := fromText(t, withPlain, Flags{Mechanism: "scram-sha-512", Username: "bob"})
	require.NoError(t, err)
	assert.Equal(t, login{mechanism: "SCRAM-SHA-512", username: "bob", password: "other"}, s.login)
}

func tokenOf(t *testing.T, s Security) *sarama.AccessToken {
	t.Helper()
	cfg := sarama.NewConfig()
	s.ApplyTo(cfg)
	require.NoError(t, cfg.Validate())
	require.EqualValues(t, sarama.SASLTypeOAuth, cfg.Net.SASL.Mechanism)
	token, err := cfg.Net.SASL.TokenProvider.Token()
	require.NoError(t, err)
	return token
}

func TestATokenFlagOverridesTheFilesLogin(t *testing.T) {
	s, err := fromText(t, withSASL+`sasl.mechanism=AWS_MSK_IAM
sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsProfileName="p";
sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler`, Flags{TokenCommand: "echo a.b-c="})
	require.NoError(t, err)
	assert.Equal(t, "a.b-c=", tokenOf(t, s).Token)

	s, err = fromText(t, withSASL+`sasl.oauthbearer.token.endpoint.url=https://id.example/token
sasl.oauthbearer.extensions=pool=p-1
sasl.jaas.config=M required clientId="i" clientSecret="s" extension_logicalCluster="c-1";`, Flags{TokenFile: saved(t, "\ufefftoken\r\n")})
	require.NoError(t, err)
	assert.Equal(t, &sarama.AccessToken{Token: "token", Extensions: map[string]string{"pool": "p-1", "logicalCluster": "c-1"}}, tokenOf(t, s))
}

func TestATokenIsKeptUntilItIsRenewed(t *testing.T) {
	path := saved(t, "first")
	s, err := fromText(t, withSASL+`sasl.mechanism=OAUTHBEARER
sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler
sasl.oauthbearer.token.endpoint.url=file://`+filepath.ToSlash(path), Flags{})
	require.NoError(t, err)
	assert.Equal(t, "first", tokenOf(t, s).Token)
	require.NoError(t, os.WriteFile(path, []byte("second"), 0o600))
	assert.Equal(t, "first", tokenOf(t, s).Token)
	require.NoError(t, s.RenewToken(t.Context()))
	assert.Equal(t, "second", tokenOf(t, s).Token)

	require.NoError(t, os.WriteFile(path, []byte("third"), 0o600))
	s.tokens.fetched = s.tokens.fetched.Add(-tokenReuse)
	assert.Equal(t, "third", tokenOf(t, s).Token)
}

func TestACommandThatGivesNoTokenIsNamedButNotQuoted(t *testing.T) {
	renew := func(ctx context.Context, command string) error {
		s, err := fromText(t, "", Flags{TokenCommand: command})
		require.NoError(t, err)
		return s.RenewToken(ctx)
	}
	for command, want := range map[string]string{
		"echo s3cret; exit 3":              "--token-command: exit status 3",
		`echo '{"access_token":"s3cret"}'`: "must give the token alone",
		"true":                             "must give the token alone",
		"yes s3cret":                       "printed more than 1 MiB",
	} {
		if err := renew(t.Context(), command); assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	assert.ErrorIs(t, renew(interrupted, "echo token"), context.Canceled)
}

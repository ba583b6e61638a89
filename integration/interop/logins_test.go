package interop_test

import (
	"encoding/base64"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
	"github.com/saramapipe/saramapipe/internal/testkit/scramclient"
)

// login sets up one SASL mechanism, as a user of sarama would.
type login func(*fixture, *vault)

// vault is where a login gets its credentials. SCRAM and OAUTHBEARER ask at
// each exchange; the others once.
type vault struct {
	wrong   atomic.Bool
	fetches atomic.Int64
}

func (v *vault) password() string {
	v.fetches.Add(1)
	if v.wrong.Load() {
		return wrongPassword
	}
	return password
}

// Token returns an unsigned JWT, which has expired if the vault is wrong.
func (v *vault) Token() (*sarama.AccessToken, error) {
	issued := time.Now()
	if v.password() != password {
		issued = issued.Add(-2 * time.Hour)
	}
	claims := fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, user, issued.Unix()-1, issued.Add(time.Hour).Unix())
	return &sarama.AccessToken{
		Token:      tokenHeader + "." + base64.RawURLEncoding.EncodeToString(claims) + ".",
		Extensions: map[string]string{"tenant": "tests"},
	}, nil
}

func (f *fixture) logIn(with login) *vault {
	f.T.Helper()
	v := new(vault)
	f.logInFrom(v, with)
	return v
}

func (f *fixture) logInFrom(v *vault, with login) {
	f.T.Helper()
	f.Conf.Net.SASL.Enable = true
	with(f, v)
}

var logins = map[string]login{
	"PLAIN":                   withPlain,
	"SCRAM-SHA-256":           withSCRAM256,
	"SCRAM-SHA-512":           withSCRAM512,
	"OAUTHBEARER":             withOAuth,
	"GSSAPI password":         withKerberos(sarama.KRB5_USER_AUTH),
	"GSSAPI keytab":           withKerberos(sarama.KRB5_KEYTAB_AUTH),
	"GSSAPI credential cache": withKerberos(sarama.KRB5_CCACHE_AUTH),
}

// loginsNamed picks some of the logins.
func loginsNamed(names ...string) map[string]login {
	picked := map[string]login{}
	for _, name := range names {
		picked[name] = logins[name]
	}
	return picked
}

// withPlain leaves the mechanism to sarama's default.
func withPlain(f *fixture, v *vault) {
	f.Conf.Net.SASL.User, f.Conf.Net.SASL.Password = user, v.password()
}

var (
	withSCRAM256 = withSCRAM(sarama.SASLTypeSCRAMSHA256)
	withSCRAM512 = withSCRAM(sarama.SASLTypeSCRAMSHA512)
)

func withSCRAM(mechanism sarama.SASLMechanism) login {
	return func(f *fixture, v *vault) {
		withPlain(f, v)
		f.Conf.Net.SASL.Mechanism = mechanism
		f.Conf.Net.SASL.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return scramFromVault{scramclient.New(mechanism), v} }
	}
}

// scramFromVault fetches the password anew for each exchange.
type scramFromVault struct {
	sarama.SCRAMClient
	vault *vault
}

func (c scramFromVault) Begin(name, _, authzID string) error {
	return c.SCRAMClient.Begin(name, c.vault.password(), authzID)
}

func withOAuth(f *fixture, v *vault) {
	harness.NeedsKafka(f.T)
	f.Conf.Net.SASL.Mechanism, f.Conf.Net.SASL.TokenProvider = sarama.SASLTypeOAuth, v
}

func withKerberos(authType int) login {
	return func(f *fixture, v *vault) {
		harness.NeedsKafka(f.T)
		if harness.MaySkip(apache.noKerberos) {
			f.T.Skip(apache.noKerberos)
		}
		require.NoError(f.T, apache.noKerberos)
		k := apache.kerberos
		f.Conf.Net.SASL.Mechanism = sarama.SASLTypeGSSAPI
		f.Conf.Net.SASL.GSSAPI = sarama.GSSAPIConfig{
			AuthType: authType, KerberosConfigPath: k.kdc.ConfigFile(), Realm: kafkatest.Realm, ServiceName: "kafka",
			Username: user, Password: v.password(), KeyTabPath: k.userKeytab, CCachePath: k.userCache,
		}
	}
}

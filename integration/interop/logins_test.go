package interop_test

import (
	"encoding/base64"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/xdg-go/scram"

	"github.com/saramapipe/saramapipe/internal/kafkatest"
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
	f.t.Helper()
	v := new(vault)
	f.logInFrom(v, with)
	return v
}

func (f *fixture) logInFrom(v *vault, with login) {
	f.t.Helper()
	f.conf.Net.SASL.Enable = true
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
	f.conf.Net.SASL.User, f.conf.Net.SASL.Password = user, v.password()
}

var (
	withSCRAM256 = withSCRAM(sarama.SASLTypeSCRAMSHA256, scram.SHA256)
	withSCRAM512 = withSCRAM(sarama.SASLTypeSCRAMSHA512, scram.SHA512)
)

func withSCRAM(mechanism sarama.SASLMechanism, hash scram.HashGeneratorFcn) login {
	return func(f *fixture, v *vault) {
		withPlain(f, v)
		f.conf.Net.SASL.Mechanism = mechanism
		f.conf.Net.SASL.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: hash, vault: v} }
	}
}

type scramClient struct {
	*scram.ClientConversation
	hash  scram.HashGeneratorFcn
	vault *vault
}

func (c *scramClient) Begin(name, _, authzID string) error {
	client, err := c.hash.NewClient(name, c.vault.password(), authzID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}

func withOAuth(f *fixture, v *vault) {
	needsApacheKafka(f.t)
	f.conf.Net.SASL.Mechanism, f.conf.Net.SASL.TokenProvider = sarama.SASLTypeOAuth, v
}

func withKerberos(authType int) login {
	return func(f *fixture, v *vault) {
		needsApacheKafka(f.t)
		require.NoError(f.t, apache.noKerberos)
		k := apache.kerberos
		f.conf.Net.SASL.Mechanism = sarama.SASLTypeGSSAPI
		f.conf.Net.SASL.GSSAPI = sarama.GSSAPIConfig{
			AuthType: authType, KerberosConfigPath: k.kdc.ConfigFile(), Realm: kafkatest.Realm, ServiceName: "kafka",
			Username: user, Password: v.password(), KeyTabPath: k.userKeytab, CCachePath: k.userCache,
		}
	}
}

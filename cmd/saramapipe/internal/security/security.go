// Package security turns the security keys of a client.properties file, and the flags
// that override them, into TLS and SASL settings. Each key is honoured, or refused by name.
package security

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/properties"
)

// The starts of the keys of Java's client and of librdkafka that bear on security.
var (
	tlsKeys   = []string{"ssl.", "enable.ssl."}
	loginKeys = []string{"sasl.", "enable.sasl.", "oauth."}
	otherKeys = []string{"security.", "config.providers"}
)

var (
	prefixed  = regexp.MustCompile(`\.(ssl|sasl|security)\.`)
	forOthers = regexp.MustCompile(`\b(consumer|admin|schema.?registry)\.`)
)

// Flags override the file.
type Flags struct {
	TLS                     bool
	CA, Cert, Key           string
	Mechanism, Username     string
	TokenCommand, TokenFile string
}

// NewFlags adds the flags to a set.
func NewFlags(set *flag.FlagSet) *Flags {
	f := new(Flags)
	set.BoolVar(&f.TLS, "tls", false, "connect with TLS")
	set.StringVar(&f.CA, "tls-ca", "", "file of the authorities to trust; implies --tls")
	set.StringVar(&f.Cert, "tls-cert", "", "file of the client's certificate; implies --tls")
	set.StringVar(&f.Key, "tls-key", "", "PEM file of the client's key")
	set.StringVar(&f.Mechanism, "sasl-mechanism", "", "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
	set.StringVar(&f.Username, "sasl-username", "", "the password comes from --config or $"+PasswordVariable)
	set.StringVar(&f.TokenCommand, "token-command", "", "a shell command that prints a token; implies OAUTHBEARER")
	set.StringVar(&f.TokenFile, "token-file", "", "a file that holds a token; implies OAUTHBEARER")
	return f
}

// Security is how to reach a cluster, for the producers and for the client that inspects it.
type Security struct {
	tls *tls.Config // nil without TLS
	login
}

// New takes every security key out of p. What a token's command writes to its standard
// error goes to stderr.
func New(p properties.Properties, f Flags, stderr io.Writer) (s Security, err error) {
	if err := checkText(p); err != nil {
		return s, err
	}
	protocol, err := p.TakeOneOf("security.protocol", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	if err != nil {
		return s, err
	}
	if strings.HasSuffix(protocol, "SSL") || f.TLS || f.CA+f.Cert+f.Key != "" {
		s.tls, err = newTLS(p, f)
	} else {
		err = refuse(p.Keys(tlsKeys...), "without TLS; set security.protocol to SSL or SASL_SSL, or remove it")
	}
	if err != nil {
		return s, err
	}
	switch {
	case strings.HasPrefix(protocol, "SASL") || f.Mechanism+f.TokenCommand+f.TokenFile != "":
		s.login, err = newLogin(p, f, stderr)
	case f.Username != "":
		err = errors.New("a login needs --sasl-mechanism, or security.protocol set to SASL_SSL or SASL_PLAINTEXT")
	default:
		err = refuse(p.Keys(loginKeys...), "without a login; set security.protocol to SASL_SSL or SASL_PLAINTEXT, or remove it")
	}
	return s, cmp.Or(err,
		refuse(securityKeys(p), "by this command; remove it to connect without it"),
		refuse(prefixedKeys(p), "behind a prefix; take the prefix off, or remove it"))
}

// prefixedKeys finds the security keys that Connect, Streams and frameworks pass on to a
// producer, such as producer.security.protocol. To ignore those could send records in the clear.
func prefixedKeys(p properties.Properties) []string {
	return slices.DeleteFunc(p.Keys(""), func(key string) bool { return !prefixed.MatchString(key) || forOthers.MatchString(key) })
}

func securityKeys(p properties.Properties) []string {
	return p.Keys(slices.Concat(tlsKeys, loginKeys, otherKeys)...)
}

// checkText keeps a password that was saved in another encoding from passing for a wrong one.
func checkText(p properties.Properties) error {
	for _, key := range securityKeys(p) {
		if strings.ContainsRune(p[key], utf8.RuneError) {
			return fmt.Errorf(`%s is not UTF-8: save the file as that`, key)
		}
	}
	return nil
}

func refuse(keys []string, why string) error {
	if len(keys) == 0 {
		return nil
	}
	for i, key := range keys {
		keys[i] = strings.Fields(key)[0] // An escaped space would make a value part of its key.
	}
	return fmt.Errorf("%s: not honoured %s", strings.Join(keys, ", "), why)
}

// String returns the protocol and the mechanism, such as "SASL_SSL with PLAIN".
func (s Security) String() string {
	protocol := "PLAINTEXT"
	if s.tls != nil {
		protocol = "SSL"
	}
	if s.mechanism == "" {
		return protocol
	}
	return "SASL_" + protocol + " with " + s.mechanism
}

// UsesTLS reports whether connections are encrypted.
func (s Security) UsesTLS() bool { return s.tls != nil }

// ApplyTo sets a config's TLS and SASL.
func (s Security) ApplyTo(cfg *sarama.Config) {
	cfg.Net.TLS.Enable, cfg.Net.TLS.Config = s.tls != nil, s.tls
	s.applyTo(cfg)
}

// ReaderOptions are the same for franz-go.
func (s Security) ReaderOptions() (options []kgo.Opt) {
	if s.tls != nil {
		options = append(options, kgo.DialTLSConfig(s.tls))
	}
	if s.mechanism != "" {
		options = append(options, kgo.SASL(s.forReader()))
	}
	return options
}

// RenewToken fetches the token for the next logins, if they use one.
func (s Security) RenewToken(ctx context.Context) error {
	if s.tokens == nil {
		return nil
	}
	_, err := s.tokens.noOlderThan(ctx, 0)
	return err
}

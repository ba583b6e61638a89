package security

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/properties"
	"github.com/saramapipe/saramapipe/internal/testkit/scramclient"
)

// PasswordVariable is the environment variable whose password overrides the file's.
const PasswordVariable = "SARAMAPIPE_PASSWORD"

// login is the zero value without SASL.
type login struct {
	mechanism          string
	username, password string
	tokens             *tokens // for OAUTHBEARER
}

func newLogin(p properties.Properties, f Flags, stderr io.Writer) (l login, err error) {
	var jaas properties.JAAS
	if text := p.Take("sasl.jaas.config"); text != "" {
		if jaas, err = properties.ParseJAAS(text); err != nil {
			return l, err
		}
	}
	if l.mechanism, err = takeMechanism(p, f, jaas.Module); err != nil {
		return l, err
	}
	if l.mechanism == sarama.SASLTypeOAuth {
		l.tokens, err = newTokens(p, f, jaas.Options, stderr)
	} else {
		err = l.takePassword(p, f, jaas.Options)
	}
	return l, cmp.Or(err, refuse(slices.Sorted(maps.Keys(jaas.Options)), "in sasl.jaas.config; remove it to connect without it"))
}

func takeMechanism(p properties.Properties, f Flags, module string) (string, error) {
	const key = "sasl.mechanism"
	name, hasToken := p.Take(key), f.TokenCommand+f.TokenFile != ""
	switch {
	case hasToken && f.Mechanism != "" && !strings.EqualFold(f.Mechanism, sarama.SASLTypeOAuth):
		return "", errors.New("a token needs --sasl-mechanism OAUTHBEARER, or none")
	case hasToken:
		return sarama.SASLTypeOAuth, nil
	case f.Mechanism != "":
		name = f.Mechanism
	case name == "" && strings.HasSuffix(module, "PlainLoginModule"):
		name = sarama.SASLTypePlaintext
	case name == "": // Kafka's default is GSSAPI, and a guess of PLAIN would send the password as it is.
		return "", errors.New("a login needs sasl.mechanism or --sasl-mechanism")
	}
	if strings.EqualFold(name, "AWS_MSK_IAM") {
		return "", errors.New("sasl.mechanism AWS_MSK_IAM is not supported, but MSK takes the same identity as a token: give --token-command")
	}
	return properties.Properties{key: name}.TakeOneOf(key,
		sarama.SASLTypePlaintext, sarama.SASLTypeSCRAMSHA256, sarama.SASLTypeSCRAMSHA512, sarama.SASLTypeOAuth)
}

func (l *login) takePassword(p properties.Properties, f Flags, options map[string]string) error {
	username, usernameErr := takeCredential(p, options, "username")
	password, passwordErr := takeCredential(p, options, "password")
	if err := cmp.Or(usernameErr, passwordErr); err != nil {
		return err
	}
	l.username, l.password = cmp.Or(f.Username, username), cmp.Or(os.Getenv(PasswordVariable), password)
	if l.username == "" || l.password == "" {
		return fmt.Errorf("SASL needs a username and a password: set sasl.jaas.config, or --sasl-username and $%s", PasswordVariable)
	}
	return nil
}

// takeCredential reads librdkafka's key and Java's option for one thing.
func takeCredential(p properties.Properties, options map[string]string, name string) (string, error) {
	ofKey, ofOption := p.Take("sasl."+name), takeOption(options, name)
	if ofKey != "" && ofOption != "" && ofKey != ofOption {
		return "", fmt.Errorf("sasl.%s and sasl.jaas.config give different values; keep one", name)
	}
	return cmp.Or(ofKey, ofOption), nil
}

func takeOption(options map[string]string, name string) (value string) {
	for option := range options {
		if strings.EqualFold(option, name) {
			value = options[option]
			delete(options, option)
		}
	}
	return value
}

// Mechanism returns the name of the SASL mechanism, if there is one.
func (l login) Mechanism() string { return l.mechanism }

// RefusedLogin says what a broker has refused with SASL_AUTHENTICATION_FAILED.
func (l login) RefusedLogin() string {
	if l.tokens != nil {
		return "the token from " + l.tokens.origin
	}
	return fmt.Sprintf("the %s login of %q: wrong username or password", l.mechanism, l.username)
}

func (l login) applyTo(cfg *sarama.Config) {
	settings := &cfg.Net.SASL
	settings.Enable, settings.Mechanism = l.mechanism != "", sarama.SASLMechanism(l.mechanism)
	settings.User, settings.Password = l.username, l.password
	settings.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return scramclient.New(settings.Mechanism) }
	if l.tokens != nil {
		settings.TokenProvider = l.tokens
	}
}

func (l login) forReader() sasl.Mechanism {
	salted := scram.Auth{User: l.username, Pass: l.password}
	switch l.mechanism {
	case sarama.SASLTypeSCRAMSHA256:
		return salted.AsSha256Mechanism()
	case sarama.SASLTypeSCRAMSHA512:
		return salted.AsSha512Mechanism()
	case sarama.SASLTypeOAuth:
		return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := l.tokens.noOlderThan(ctx, tokenReuse)
			return oauth.Auth{Token: token, Extensions: l.tokens.extensions}, err
		})
	default:
		return plain.Auth{User: l.username, Pass: l.password}.AsMechanism()
	}
}

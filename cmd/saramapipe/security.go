package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/saramapipe/saramapipe/internal/scramclient"
)

const passwordVariable = "SARAMAPIPE_PASSWORD"

// security is how to reach the cluster, for the producers and for the client
// that inspects it.
type security struct {
	tls                *tls.Config // nil without TLS
	mechanism          string      // empty without SASL
	username, password string
}

func newSecurity(p properties, wantTLS bool) (s security, err error) {
	protocol, err := p.oneOf("security.protocol", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	if err != nil {
		return s, err
	}
	if wantTLS || strings.HasSuffix(protocol, "SSL") {
		if s.tls, err = newTLS(p); err != nil {
			return s, err
		}
	}
	p["sasl.mechanism"] = cmp.Or(p["sasl.mechanism"], p["sasl.mechanisms"])
	if !strings.HasPrefix(protocol, "SASL") {
		if p["security.protocol"] == "" && p["sasl.mechanism"]+p["sasl.jaas.config"]+p["sasl.username"] != "" {
			return s, errors.New("a login needs --sasl-mechanism, or security.protocol set to SASL_SSL or SASL_PLAINTEXT")
		}
		return s, nil
	}
	if s.mechanism, err = p.oneOf("sasl.mechanism", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"); err != nil {
		return s, err
	}
	if line := p["sasl.jaas.config"]; line != "" {
		if s.username, s.password, err = parseJAAS(line); err != nil {
			return s, err
		}
	}
	s.username = cmp.Or(p["sasl.username"], s.username)
	s.password = cmp.Or(os.Getenv(passwordVariable), p["sasl.password"], s.password)
	if s.username == "" || s.password == "" {
		return s, fmt.Errorf("SASL needs a username and a password: set sasl.jaas.config, or --sasl-username and $%s", passwordVariable)
	}
	return s, nil
}

func newTLS(p properties) (*tls.Config, error) {
	const onlyPEM = "only unencrypted PEM is supported, not JKS or PKCS12"
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	authorities := []byte(p["ssl.truststore.certificates"])
	path := cmp.Or(p["ssl.ca.location"], p["ssl.truststore.location"])
	if path != "" {
		var err error
		if authorities, err = readSmallFile(path); err != nil {
			return nil, err
		}
	}
	if path != "" || len(authorities) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("no certificate in %s: %s", cmp.Or(path, "ssl.truststore.certificates"), onlyPEM)
		}
	}
	if path := cmp.Or(p["ssl.certificate.location"], p["ssl.keystore.location"]); path != "" {
		certificate, err := tls.LoadX509KeyPair(path, cmp.Or(p["ssl.key.location"], path))
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w (%s)", err, onlyPEM)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func (s security) applyTo(cfg *sarama.Config) {
	cfg.Net.TLS.Enable, cfg.Net.TLS.Config = s.tls != nil, s.tls
	login := &cfg.Net.SASL
	login.Enable, login.Mechanism = s.mechanism != "", sarama.SASLMechanism(s.mechanism)
	login.User, login.Password = s.username, s.password
	login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return scramclient.New(login.Mechanism) }
}

func (s security) readerOptions() []kgo.Opt {
	var options []kgo.Opt
	if s.tls != nil {
		options = append(options, kgo.DialTLSConfig(s.tls))
	}
	salted := scram.Auth{User: s.username, Pass: s.password}
	switch s.mechanism {
	case sarama.SASLTypePlaintext:
		options = append(options, kgo.SASL(plain.Auth{User: s.username, Pass: s.password}.AsMechanism()))
	case sarama.SASLTypeSCRAMSHA256:
		options = append(options, kgo.SASL(salted.AsSha256Mechanism()))
	case sarama.SASLTypeSCRAMSHA512:
		options = append(options, kgo.SASL(salted.AsSha512Mechanism()))
	}
	return options
}

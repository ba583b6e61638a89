package security

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/properties"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/textfile"
)

func newTLS(p properties.Properties, f Flags) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	// A store's content tells its type, as it does to Java.
	_, trustErr := p.TakeOneOf("ssl.truststore.type", "JKS", "PKCS12", "PEM")
	_, keyErr := p.TakeOneOf("ssl.keystore.type", "JKS", "PKCS12", "PEM")
	_, verifyErr := p.TakeOneOf("enable.ssl.certificate.verification", "true")
	return config, cmp.Or(trustErr, keyErr, verifyErr,
		takeAuthorities(p, f, config), takeIdentity(p, f, config), takeVersions(p, config), takeHostCheck(p, config))
}

// source is a file or an inline value that holds certificates or a key.
type source struct {
	name  string // of its key or flag
	value string
}

// takeSources takes the keys, and returns those that are set, unless a flag overrides them.
func takeSources(p properties.Properties, flag source, keys ...string) (sources []source) {
	for _, key := range keys {
		if value := p.Take(key); value != "" {
			sources = append(sources, source{key, value})
		}
	}
	if flag.value != "" {
		return []source{flag}
	}
	return sources
}

func (s source) open(passwords passwords) (contents store, err error) {
	data := []byte(s.value)
	if strings.HasPrefix(s.name, "--") || strings.HasSuffix(s.name, ".location") {
		data, err = textfile.Read(s.value, 4)
	}
	if err == nil {
		contents, err = openStore(data, passwords)
	}
	if err != nil {
		return store{}, fmt.Errorf("%s: %w", s.name, err)
	}
	return contents, nil
}

// openAuthorities also takes a directory, as librdkafka does. That may hold other files too.
func (s source) openAuthorities(password password) (all store, _ error) {
	files, err := os.ReadDir(s.value)
	if err != nil {
		return s.open(passwords{store: password})
	}
	for _, file := range files {
		path := filepath.Join(s.value, file.Name())
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			contents, _ := source{s.name, path}.open(passwords{store: password})
			all.certificates = append(all.certificates, contents.certificates...)
		}
	}
	return all, nil
}

func takeAuthorities(p properties.Properties, f Flags, config *tls.Config) error {
	password := takePassword(p, "ssl.truststore.password")
	if p["ssl.ca.location"] == "probe" { // librdkafka's word for the system's
		p.Take("ssl.ca.location")
	}
	for _, from := range takeSources(p, source{"--tls-ca", f.CA}, "ssl.truststore.location", "ssl.truststore.certificates", "ssl.ca.location", "ssl.ca.pem") {
		contents, err := from.openAuthorities(password)
		if err != nil {
			return err
		}
		if len(contents.certificates) == 0 {
			return fmt.Errorf("%s holds no certificate", from.name)
		}
		config.RootCAs = cmp.Or(config.RootCAs, x509.NewCertPool())
		for _, certificate := range contents.certificates {
			config.RootCAs.AddCert(certificate)
		}
	}
	return nil
}

func takeIdentity(p properties.Properties, f Flags, config *tls.Config) error {
	storePassword, keyPassword := takePassword(p, "ssl.keystore.password"), takePassword(p, "ssl.key.password")
	keyPassword.value = cmp.Or(keyPassword.value, storePassword.value)
	certificates := takeSources(p, source{"--tls-cert", f.Cert}, "ssl.keystore.location", "ssl.keystore.certificate.chain", "ssl.certificate.location", "ssl.certificate.pem")
	keys := takeSources(p, source{"--tls-key", f.Key}, "ssl.keystore.key", "ssl.key.location", "ssl.key.pem")
	for _, sources := range [][]source{certificates, keys} {
		if len(sources) > 1 {
			return fmt.Errorf("%s excludes %s", sources[0].name, sources[1].name)
		}
	}
	if len(certificates) == 0 {
		if len(keys) > 0 {
			return fmt.Errorf("%s needs the client's certificate too", keys[0].name)
		}
		return nil
	}
	both := passwords{store: storePassword, key: &keyPassword}
	contents, err := certificates[0].open(both)
	if err != nil {
		return err
	}
	if len(keys) > 0 {
		withKey, err := keys[0].open(both)
		if err != nil {
			return err
		}
		contents.keys = withKey.keys
	}
	if config.Certificates, err = contents.identities(); err != nil {
		return fmt.Errorf("%s: %w", certificates[0].name, err)
	}
	return nil
}

// takeVersions never goes below TLS 1.2.
func takeVersions(p properties.Properties, config *tls.Config) error {
	highest, err := p.TakeOneOf("ssl.protocol", "TLSv1.3", "TLSv1.2", "TLS")
	if err != nil {
		return err
	}
	enabled := strings.FieldsFunc(strings.ToUpper(cmp.Or(p.Take("ssl.enabled.protocols"), "TLSv1.2,TLSv1.3")), func(r rune) bool { return r == ',' || r == ' ' })
	older, newer := slices.Contains(enabled, "TLSV1.2"), slices.Contains(enabled, "TLSV1.3") && highest != "TLSv1.2"
	switch {
	case !older && !newer:
		return errors.New("ssl.enabled.protocols must have TLSv1.2 or TLSv1.3, within ssl.protocol")
	case !older:
		config.MinVersion = tls.VersionTLS13
	case !newer:
		config.MaxVersion = tls.VersionTLS12
	}
	return nil
}

// takeHostCheck turns off the check of the host name, but not that of the chain, if
// the key is there and empty, as in Java, or "none", as in librdkafka.
func takeHostCheck(p properties.Properties, config *tls.Config) error {
	const key = "ssl.endpoint.identification.algorithm"
	if value, set := p[key]; set && value == "" {
		p[key] = "none"
	}
	algorithm, err := p.TakeOneOf(key, "https", "none")
	if err != nil || algorithm == "https" {
		return err
	}
	config.InsecureSkipVerify = true // Go has no switch for the name alone.
	config.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		if _, err := state.PeerCertificates[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	return nil
}

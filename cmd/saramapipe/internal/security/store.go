package security

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/text/encoding/charmap"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/properties"
)

// store is the content of PEM text, of DER certificates, or of a JKS or PKCS12 file.
type store struct {
	certificates []*x509.Certificate
	keys         []crypto.PrivateKey
}

// password knows its key, so that an error can say which one to mend.
type password struct{ key, value string }

func takePassword(p properties.Properties, key string) password { return password{key, p.Take(key)} }

func (p password) wrong() error {
	return fmt.Errorf("%s is missing or wrong, or the file is damaged; write a backslash in a password twice", p.key)
}

type passwords struct {
	store password
	key   *password // nil if keys are not wanted
}

var jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}

const asn1Sequence = 0x30

func openStore(data []byte, passwords passwords) (store, error) {
	switch {
	case bytes.HasPrefix(data, jksMagic):
		return openJKS(data, passwords)
	case bytes.Contains(data, []byte("-----BEGIN")):
		return openPEM(data, passwords.key)
	case len(data) > 0 && data[0] == asn1Sequence:
		if certificates, err := x509.ParseCertificates(data); err == nil { // DER, as Windows exports them
			return store{certificates: certificates}, nil
		}
		return openPKCS12(data, passwords.store)
	}
	return store{}, errors.New("not PEM, JKS or PKCS12")
}

func openPKCS12(data []byte, password password) (store, error) {
	if trusted, err := pkcs12.DecodeTrustStore(data, password.value); err == nil {
		return store{certificates: trusted}, nil
	}
	key, first, others, err := pkcs12.DecodeChain(data, password.value)
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return store{}, password.wrong()
	case err != nil:
		return store{}, fmt.Errorf("not a PKCS12 store of certificates that keytool marked as trusted, or of one key under the store's password (%w); "+
			"give it as PEM, which `openssl pkcs12 -nokeys -in FILE` makes of a trust store, and the same without -nokeys of a key store", err)
	}
	return store{certificates: append([]*x509.Certificate{first}, others...), keys: []crypto.PrivateKey{key}}, nil
}

func openJKS(data []byte, passwords passwords) (s store, err error) {
	jks := keystore.New(keystore.WithOrderedAliases())
	if jks.Load(bytes.NewReader(data), passwords.store.latin1()) != nil {
		return s, passwords.store.wrong()
	}
	for _, alias := range jks.Aliases() {
		chain, _ := jks.GetPrivateKeyEntryCertificateChain(alias) // none unless it is a key
		if trusted, err := jks.GetTrustedCertificateEntry(alias); err == nil {
			chain = append(chain, trusted.Certificate)
		}
		for _, certificate := range chain {
			s.addCertificate(certificate.Content)
		}
		if passwords.key == nil || !jks.IsPrivateKeyEntry(alias) {
			continue
		}
		entry, err := jks.GetPrivateKeyEntry(alias, passwords.key.latin1())
		if err != nil {
			return s, passwords.key.wrong()
		}
		key, err := x509.ParsePKCS8PrivateKey(entry.PrivateKey)
		if err != nil {
			return s, err
		}
		s.keys = append(s.keys, key)
	}
	return s, nil
}

// latin1 has a byte for each of Java's chars, as the JKS library expects.
func (p password) latin1() []byte {
	encoded, _ := charmap.ISO8859_1.NewEncoder().Bytes([]byte(p.value)) // Any other fails as a wrong one.
	return encoded
}

// addCertificate skips what Go cannot parse, since a large truststore has some of that.
func (s *store) addCertificate(der []byte) {
	if certificate, err := x509.ParseCertificate(der); err == nil {
		s.certificates = append(s.certificates, certificate)
	}
}

// identities pairs each key with its certificate and that one's issuers.
func (s store) identities() (identities []tls.Certificate, err error) {
	if len(s.keys) == 0 {
		return nil, errors.New("the client's private key is missing")
	}
	for _, key := range s.keys {
		signer, signs := key.(crypto.Signer)
		at := slices.IndexFunc(s.certificates, func(c *x509.Certificate) bool {
			public, known := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
			return signs && known && public.Equal(signer.Public())
		})
		if at < 0 {
			return nil, errors.New("no certificate matches the private key")
		}
		identity := tls.Certificate{PrivateKey: key, Leaf: s.certificates[at]}
		for rest := slices.Clone(s.certificates); at >= 0; {
			certificate := rest[at]
			identity.Certificate = append(identity.Certificate, certificate.Raw)
			rest = slices.DeleteFunc(rest, certificate.Equal)
			at = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, certificate.RawIssuer) })
		}
		identities = append(identities, identity)
	}
	return identities, nil
}

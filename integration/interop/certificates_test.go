package interop_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"strings"
	"time"
)

// brokerName is in the broker's certificate beside its address. It is never looked up.
const brokerName = "broker.test"

// certificateAuthority has signed one certificate for the broker and one for the user.
type certificateAuthority struct {
	own, broker, user tls.Certificate
	pool              *x509.CertPool
}

func newCertificateAuthority() (*certificateAuthority, error) {
	own, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	a := &certificateAuthority{own: own, pool: x509.NewCertPool()}
	a.pool.AddCert(own.Leaf)
	a.broker, err = issue(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "broker"},
		DNSNames: []string{brokerName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}, &own)
	if err != nil {
		return nil, err
	}
	a.user, err = issue(&x509.Certificate{Subject: pkix.Name{CommonName: user}}, &own)
	return a, err
}

// issue makes a key and its certificate, which without a signer signs itself.
func issue(template *x509.Certificate, signer *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func (a *certificateAuthority) clientConfig(certificates ...tls.Certificate) *tls.Config {
	return &tls.Config{RootCAs: a.pool, Certificates: certificates}
}

// kafkaProperties returns the broker's key and its trust, in PEM on one line each.
func (a *certificateAuthority) kafkaProperties() (map[string]string, error) {
	encode := func(kind string, der []byte) string {
		return strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", " ")
	}
	key, err := x509.MarshalPKCS8PrivateKey(a.broker.PrivateKey)
	return map[string]string{
		"ssl.keystore.type":              "PEM",
		"ssl.keystore.key":               encode("PRIVATE KEY", key),
		"ssl.keystore.certificate.chain": encode("CERTIFICATE", a.broker.Leaf.Raw),
		"ssl.truststore.type":            "PEM",
		"ssl.truststore.certificates":    encode("CERTIFICATE", a.own.Leaf.Raw),
	}, err
}

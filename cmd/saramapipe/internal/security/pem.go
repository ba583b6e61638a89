package security

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"
)

// pemBlock takes any whitespace, as Java does. encoding/pem needs line ends, which a
// properties file folds away.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END `)

// openPEM skips keys if keyPassword is nil.
func openPEM(text []byte, keyPassword *password) (s store, err error) {
	blocks := pemBlock.FindAllSubmatch(text, -1)
	if len(blocks) != bytes.Count(text, []byte("-----BEGIN")) {
		return s, errors.New(`a PEM block has no END line; in a properties file, end each of its other lines with \`)
	}
	for _, block := range blocks {
		kind, body := string(block[1]), string(block[2])
		isKey := strings.HasSuffix(kind, "PRIVATE KEY") && keyPassword != nil
		if kind != "CERTIFICATE" && !isKey {
			continue
		}
		if strings.Contains(body, "Proc-Type:") {
			return s, errors.New("the key has OpenSSL's old encryption; convert it with `openssl pkcs8 -topk8`")
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(body), ""))
		if err != nil {
			return s, errors.New("a PEM block is not base64")
		}
		if !isKey {
			s.addCertificate(der)
			continue
		}
		key, err := parseKey(kind, der, *keyPassword)
		if err != nil {
			return s, err
		}
		s.keys = append(s.keys, key)
	}
	return s, nil
}

func parseKey(kind string, der []byte, password password) (key crypto.PrivateKey, err error) {
	switch kind {
	case "ENCRYPTED PRIVATE KEY":
		return decryptKey(der, password)
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(der)
	default:
		key, err = x509.ParsePKCS8PrivateKey(der)
	}
	if err != nil {
		return nil, errors.New("the private key is damaged, not of the form that its BEGIN line names, or not RSA, ECDSA or Ed25519")
	}
	return key, nil
}

func decryptKey(der []byte, password password) (key crypto.PrivateKey, err error) {
	defer func() {
		if recover() != nil { // The library panics on a ciphertext or an IV of the wrong length.
			err = password.wrong()
		}
	}()
	if password.value == "" {
		return nil, password.wrong()
	}
	if key, err = pkcs8.ParsePKCS8PrivateKey(der, []byte(password.value)); err != nil {
		return nil, fmt.Errorf("decrypt the key with %s, which needs the cipher of `openssl pkcs8 -topk8 -v2 aes256`: %w", password.key, err)
	}
	return key, nil
}

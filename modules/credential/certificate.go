package credential

import (
	"bytes"
	"cmp"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"software.sslmate.com/src/go-pkcs12"
)

// loadCertificate reads the certificate of an application from wherever id says that it is.
func (c *Cache) loadCertificate(id Identity) (_ []*x509.Certificate, _ *rsa.PrivateKey, err error) {
	path, data, thumbprint := id.CertificatePath, id.Certificate, ""
	if id.CertificateThumbprint != "" {
		thumbprint = cleanThumbprint(id.CertificateThumbprint)
		path, err = c.findCertificate(thumbprint)
		if err != nil {
			return nil, nil, err
		}
	}
	if path != "" {
		data, err = os.ReadFile(path)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot read its certificate: %w", err)
		}
	}
	chain, key, err := parseCertificate(data, id.CertificatePassword)
	if err != nil {
		return nil, nil, fmt.Errorf("%s %w", cmp.Or(path, "its certificate"), err)
	}
	if thumbprint != "" && !hasThumbprint(chain, thumbprint) {
		return nil, nil, fmt.Errorf("%s holds a certificate with another thumbprint than its name", path)
	}
	return chain, key, nil
}

// pemText undoes what a Windows editor does to a PEM file.
func pemText(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // What cannot be decoded is no PEM.
	return text
}

// parseCertificate reads PEM or PFX. Its errors complete a sentence that starts with the file's name.
func parseCertificate(data []byte, password string) ([]*x509.Certificate, *rsa.PrivateKey, error) {
	var (
		chain []*x509.Certificate
		key   any
		err   error
	)
	if text := pemText(data); bytes.Contains(text, []byte("-----BEGIN")) {
		chain, key, err = azidentity.ParseCertificates(text, nil)
		if err != nil {
			return nil, nil, fmt.Errorf("must hold a certificate and its unencrypted private key: %w", err)
		}
	} else {
		// The SDK's own reader refuses the AES and SHA-256 that current tools put in a PFX.
		var first *x509.Certificate
		key, first, chain, err = pkcs12.DecodeChain(data, password)
		if errors.Is(err, pkcs12.ErrIncorrectPassword) {
			return nil, nil, errors.New("is a PFX whose password is wrong or missing")
		} else if err != nil {
			return nil, nil, errors.New("is neither PEM nor a PFX with a certificate and its private key")
		}
		chain = append([]*x509.Certificate{first}, chain...)
	}
	rsaKey, ok := key.(*rsa.PrivateKey)
	if !ok {
		return nil, nil, errors.New("must have an RSA key, which is the only kind that Microsoft Entra takes")
	}
	leaf := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return rsaKey.PublicKey.Equal(c.PublicKey) })
	if leaf < 0 {
		return nil, nil, errors.New("has a private key that belongs to none of its certificates")
	}
	if expiry := chain[leaf].NotAfter; time.Now().After(expiry) {
		return nil, nil, fmt.Errorf("expired on %s; replace it", expiry.Format(time.DateOnly))
	}
	return chain, rsaKey, nil
}

package credential

import (
	"cmp"
	"crypto/sha1"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// cleanThumbprint drops the separators, and the invisible mark, that come with a copy from a certificate's dialog.
func cleanThumbprint(text string) string {
	return strings.Map(func(r rune) rune {
		if r == ':' || unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToUpper(r)
	}, text)
}

// findCertificate returns the file in which App Service, or .NET's personal store on Linux, keeps a certificate.
func (c *Cache) findCertificate(thumbprint string) (string, error) {
	if sum, err := hex.DecodeString(thumbprint); err != nil || len(sum) != sha1.Size {
		return "", errors.New("its certificate's thumbprint must be 40 hex digits")
	}
	paths := []string{
		filepath.Join(cmp.Or(c.cfg.Getenv("WEBSITE_PRIVATE_CERTS_PATH"), "/var/ssl/private"), thumbprint+".p12"),
	}
	if home := c.cfg.Getenv("HOME"); home != "" {
		paths = append(paths, filepath.Join(home, ".dotnet", "corefx", "cryptography", "x509stores",
			"my", thumbprint+".pfx"))
	}
	for _, path := range paths {
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			return path, nil
		}
	}
	return "", fmt.Errorf("its certificate is not at %s; on App Service, add the thumbprint to WEBSITE_LOAD_CERTIFICATES; "+
		"from the Windows store, export it with its key as a PEM or PFX file and set CertificatePath",
		strings.Join(paths, " or "))
}

func hasThumbprint(chain []*x509.Certificate, thumbprint string) bool {
	return slices.ContainsFunc(chain, func(c *x509.Certificate) bool {
		return fmt.Sprintf("%X", sha1.Sum(c.Raw)) == thumbprint
	})
}

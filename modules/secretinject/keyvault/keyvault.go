// Package keyvault reads secrets from Azure Key Vault for package secretinject.
package keyvault

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/security/keyvault/azsecrets"

	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/work/endpoint"
)

// Reader reads the latest versions of one vault's secrets. It is safe for concurrent use.
type Reader struct {
	url    string
	client *azsecrets.Client
}

// URL returns the address of the vault called name in Azure's public cloud.
func URL(name string) (string, error) { return urlIn(endpoint.PublicCloud(), name) }

func urlIn(cloud endpoint.Cloud, name string) (string, error) {
	if !isName(name) {
		return "", errors.New("must be a vault's name, which has only letters, digits and hyphens")
	}
	return "https://" + name + "." + cloud.Vault + "/", nil
}

func isName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-'
	})
}

// New returns a Reader of the vault at vaultURL. It makes no call.
func New(vaultURL string, credential azcore.TokenCredential, options azcore.ClientOptions) (*Reader, error) {
	parsed, err := url.Parse(vaultURL)
	if err != nil || parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" {
		return nil, errors.New("a vault's URL must look like https://NAME.vault.azure.net/")
	}
	// A vault may ask only for tokens of its own domain. A stand-in on this machine has none.
	isLocal := endpoint.IsLoopback(parsed.Hostname())
	client, err := azsecrets.NewClient(vaultURL, credential, &azsecrets.ClientOptions{
		ClientOptions: options, DisableChallengeResourceVerification: isLocal,
	})
	if err != nil {
		return nil, err
	}
	return &Reader{url: vaultURL, client: client}, nil
}

func (r *Reader) String() string { return r.url }

// ReadSecret implements [secretinject.Reader].
func (r *Reader) ReadSecret(ctx context.Context, name string) (secretinject.Secret, error) {
	if !isName(name) {
		return secretinject.Secret{}, fmt.Errorf("%w: a name in Key Vault has only letters, digits and hyphens",
			secretinject.ErrNotFound)
	}
	response, err := r.client.GetSecret(ctx, name, "", nil)
	if err != nil {
		return secretinject.Secret{}, r.explain(err)
	}
	if response.Value == nil {
		return secretinject.Secret{}, fmt.Errorf("%s answered without a value", r.url)
	}
	secret := secretinject.Secret{Value: *response.Value}
	if response.Attributes != nil && response.Attributes.Expires != nil {
		secret.Expires = *response.Attributes.Expires
	}
	return secret, nil
}

// explain replaces the SDK's error, which spans many lines and copies the response's body.
func (r *Reader) explain(err error) error {
	refusal, ok := errors.AsType[*azcore.ResponseError](err)
	switch {
	case !ok:
		return fmt.Errorf("%s: %w", r.url, err)
	case refusal.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%w in %s", secretinject.ErrNotFound, r.url)
	case refusal.StatusCode == http.StatusForbidden && strings.Contains(refusal.Error(), "SecretDisabled"):
		return fmt.Errorf("%w in %s: it is disabled", secretinject.ErrNotFound, r.url)
	case refusal.StatusCode == http.StatusForbidden, refusal.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%s answered %d %s; let the job's identity read secrets, and check the vault's firewall",
			r.url, refusal.StatusCode, refusal.ErrorCode)
	}
	return fmt.Errorf("%s answered %d %s", r.url, refusal.StatusCode, refusal.ErrorCode)
}

// Package msistorage makes Azure Storage blob and table clients from the strings that settings files
// hold, and signs them in with a key, a shared access signature or a managed identity.
package msistorage

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
)

// Config says how [Clients] sign in. The zero value uses what each connection string holds.
type Config struct {
	// UseManagedIdentity takes only the endpoint from a connection string, and signs in with Credential.
	UseManagedIdentity bool
	// Credential is also used for a bare account name, which has no other way in.
	Credential azcore.TokenCredential
	// Options go to each client: transport, retries, tracing. The zero value is the SDK's defaults.
	Options azcore.ClientOptions
	// Getenv supplies AZURE_AUTHORITY_HOST, whose cloud completes an account's name. Nil means os.Getenv.
	Getenv func(name string) string
}

// Clients makes storage clients. Making one sends nothing, and they share connections and tokens,
// so a job makes its own at each Init. It is safe for concurrent use.
type Clients struct {
	config func(needsIdentity bool) (Config, error)
	getenv func(name string) string
}

// New checks cfg and returns Clients that follow it.
func New(cfg Config) (*Clients, error) {
	if cfg.UseManagedIdentity && cfg.Credential == nil {
		return nil, errors.New("msistorage: UseManagedIdentity is set and Credential is nil; pass the identity's credential")
	}
	return &Clients{config: func(bool) (Config, error) { return cfg, nil }, getenv: cfg.Getenv}, nil
}

// IsRefusal reports whether err is Azure Storage turning down a key, a signature or an identity.
func IsRefusal(err error) bool {
	response, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return false
	}
	return response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden ||
		response.ErrorCode == "InvalidAuthenticationInfo" // This one comes with the status 400.
}

// Blobs is an SDK client for one account's blobs.
type Blobs struct {
	*azblob.Client
	access access
}

// Blobs returns a client for account: a connection string, an endpoint's URL or an account's name.
func (c *Clients) Blobs(account string, options ...Option) (*Blobs, error) {
	a, err := c.access(account, "blob", options)
	if err != nil {
		return nil, fmt.Errorf("msistorage: %w", err)
	}
	blobs, sdk := &Blobs{access: a}, &azblob.ClientOptions{ClientOptions: a.options}
	switch {
	case a.credential != nil:
		blobs.Client, err = azblob.NewClient(a.endpoint.String(), a.credential, sdk)
	case a.key != "":
		var key *azblob.SharedKeyCredential
		key, err = azblob.NewSharedKeyCredential(a.name, a.key)
		if err == nil {
			blobs.Client, err = azblob.NewClientWithSharedKeyCredential(a.endpoint.String(), key, sdk)
		}
	default:
		blobs.Client, err = azblob.NewClientWithNoCredential(a.signedEndpoint(), sdk)
	}
	if err != nil {
		return nil, fmt.Errorf("msistorage: %w", err)
	}
	return blobs, nil
}

// Tables returns a client for the tables of account, which is given as for [Clients.Blobs].
func (c *Clients) Tables(account string, options ...Option) (*aztables.ServiceClient, error) {
	a, err := c.access(account, "table", options)
	if err != nil {
		return nil, fmt.Errorf("msistorage: %w", err)
	}
	sdk := &aztables.ClientOptions{ClientOptions: a.options}
	switch {
	case a.credential != nil:
		return aztables.NewServiceClient(a.endpoint.String(), a.credential, sdk)
	case a.key != "":
		key, err := aztables.NewSharedKeyCredential(a.name, a.key)
		if err != nil {
			return nil, fmt.Errorf("msistorage: %w", err)
		}
		return aztables.NewServiceClientWithSharedKey(a.endpoint.String(), key, sdk)
	}
	return aztables.NewServiceClientWithNoCredential(a.signedEndpoint(), sdk)
}

// access is an endpoint and the way into it: the credential, else the key, else the signature if any.
type access struct {
	account
	credential azcore.TokenCredential
	options    azcore.ClientOptions
}

func (c *Clients) access(text, service string, options []Option) (a access, err error) {
	a.account, err = parseAccount(text, service, c.getenv)
	if err != nil {
		return a, err
	}
	cfg, err := c.config(a.nameOnly)
	if err != nil {
		return a, err
	}
	// The emulator speaks plain HTTP, where no token may be sent, and its key is public.
	if a.nameOnly || cfg.UseManagedIdentity && !a.emulator {
		a.credential = cfg.Credential
		switch {
		case a.credential == nil:
			return a, errors.New("an account's name alone needs an identity; give a credential, " +
				"or a connection string with a key")
		case a.endpoint.Scheme != "https":
			return a, fmt.Errorf("a managed identity needs https, and the endpoint is %v", a.endpoint)
		}
	} else if err := a.checkKey(); err != nil {
		return a, err
	}
	a.options = cfg.Options
	only, optedIn := slices.Contains(options, SecondaryOnly), slices.Contains(options, SecondaryReads)
	if only && !optedIn {
		return a, errors.New("SecondaryOnly needs SecondaryReads too, which says that the account has a readable secondary")
	}
	if optedIn {
		a.options.PerRetryPolicies = append(slices.Clone(a.options.PerRetryPolicies), secondaryPolicy{
			redirect{a.endpoint, a.secondaryEndpoint()}, only,
		})
	}
	return a, nil
}

func (a access) signedEndpoint() string { return withQuery(*a.endpoint, a.signature) }

func withQuery(u url.URL, query string) string {
	u.RawQuery = query
	return u.String()
}

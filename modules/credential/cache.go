// Package credential gives out one Azure credential for each identity, with its tokens cached, and
// the HTTP client that all of a program's Azure clients share.
//
// The identity is always the one asked for. A developer's own login is used only when
// Local_Development is set, and never as a fallback.
package credential

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/telemetry/outbound"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/endpoint"
)

// These are the root settings that this module reads.
const (
	KeyLocalDevelopment        = "Local_Development"
	KeyManagedIdentityClientID = "ManagedIdentityClientId"
)

// Config tunes a [Cache]. The zero value is ready to use.
type Config struct {
	// LocalDevelopment puts the developer's own login in the place of every managed identity.
	LocalDevelopment bool
	// Settings are read at each call for Local_Development and ManagedIdentityClientId. Nil means none.
	Settings *settings.Source
	// RootCAs verify servers. Nil means the system's.
	RootCAs *x509.CertPool
	// Getenv supplies the AZURE_ variables, and those that say where certificates are. Nil means os.Getenv.
	// The Azure SDK finds a managed identity's endpoint in the process's own environment.
	Getenv func(name string) string
	// Dependencies receives a span and metrics for each call of HTTPClient. The zero value traces nothing.
	Dependencies telemetry.Dependencies
	// Telemetry's Logger hears of failed renewals, and its Secrets learn certificates' passwords.
	Telemetry work.Telemetry
}

// Cache holds a program's credentials. It is safe for concurrent use.
type Cache struct {
	cfg    Config
	plain  *http.Client // For logins. Service Fabric's needs a bare *http.Transport to pin.
	traced *http.Client

	mu          sync.Mutex
	credentials map[identityKey]*tokenCache
}

// New returns an empty Cache. It makes no call.
func New(cfg Config) *Cache {
	if cfg.Getenv == nil {
		cfg.Getenv = os.Getenv
	}
	c := &Cache{cfg: cfg, credentials: map[identityKey]*tokenCache{}}
	transport := newTransport(c.TLSConfig())
	c.plain = &http.Client{Transport: transport}
	c.traced = &http.Client{Transport: outbound.Transport(transport, cfg.Dependencies)}
	return c
}

// Get returns the credential of id: the same one each time. It reads a certificate, but makes no call.
//
// The credential keeps a token for each scope. It renews one in the background when under 30 minutes
// are left, and makes callers wait when under 5 are. A certificate's file is read again for each renewal.
func (c *Cache) Get(id Identity) (azcore.TokenCredential, error) {
	if id.isManaged() {
		local, err := c.LocalDevelopment()
		if err != nil {
			return nil, err
		}
		if local {
			id = Developer()
		} else {
			id = c.fromEnvironment(id)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	key := id.key()
	if c.credentials[key] == nil {
		c.cfg.Telemetry.Secrets.Add(id.CertificatePassword)
		c.cfg.Telemetry.Secrets.Add(id.ClientSecret)
		id.Certificate = slices.Clone(id.Certificate)
		if _, err := c.login(id); err != nil {
			return nil, fmt.Errorf("%v: %w", id, err)
		}
		c.credentials[key] = newTokenCache(id.String(),
			func() (azcore.TokenCredential, error) { return c.login(id) }, c.cfg.Telemetry)
	}
	return c.credentials[key], nil
}

// Default returns the credential of the managed identity that ManagedIdentityClientId names, or else
// of Managed("").
func (c *Cache) Default() (azcore.TokenCredential, error) {
	clientID, _ := c.cfg.Settings.File().Lookup(KeyManagedIdentityClientID)
	return c.Get(Managed(clientID))
}

// LocalDevelopment reports whether the developer's login now stands in for managed identities.
func (c *Cache) LocalDevelopment() (local bool, err error) {
	err = c.cfg.Settings.File().Bind(context.Background(), KeyLocalDevelopment, &local, nil)
	return local || c.cfg.LocalDevelopment, err
}

// Cloud returns the cloud where these credentials sign in, which completes the short names of its services.
func (c *Cache) Cloud() (endpoint.Cloud, error) { return endpoint.CloudOf(c.cfg.Getenv) }

// DefaultOr returns the credential of the managed identity with clientID, or [Cache.Default] if that is empty.
func (c *Cache) DefaultOr(clientID string) (azcore.TokenCredential, error) {
	if clientID == "" {
		return c.Default()
	}
	return c.Get(Managed(clientID))
}

// HasClientSecret reports whether AZURE_CLIENT_SECRET stands in for Managed(clientID).
func (c *Cache) HasClientSecret(clientID string) bool {
	return c.fromEnvironment(Managed(clientID)).ClientSecret != ""
}

// ClientOptions returns the options with which an Azure client uses [Cache.HTTPClient].
func (c *Cache) ClientOptions() azcore.ClientOptions {
	return azcore.ClientOptions{Transport: c.traced}
}

// HTTPClient returns the shared client: TLS 1.2 or later, the configured roots, and dependency tracking.
// It waits 100 s for an answer to begin, but not for its end, so give each request a context with a deadline.
func (c *Cache) HTTPClient() *http.Client { return c.traced }

// TLSConfig returns a new configuration like the shared client's, for connections that are not HTTP.
func (c *Cache) TLSConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: c.cfg.RootCAs}
}

// Close drops idle connections.
func (c *Cache) Close() { c.plain.CloseIdleConnections() }

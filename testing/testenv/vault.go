package testenv

import (
	"net/http"
	"strings"
	"sync"
	"testing"
)

const vaultAudience = "https://vault.azure.net"

// Vault stands in for Key Vault's secrets. It takes only the tokens of its [Identity].
type Vault struct {
	URL string

	identity *Identity
	secrets  sync.Map
}

// StartVault runs a Vault until the test ends.
func StartVault(t testing.TB, certificate *Certificate, identity *Identity, secrets map[string]string) *Vault {
	vault := &Vault{identity: identity}
	for name, value := range secrets {
		vault.Set(name, value)
	}
	vault.URL = certificate.Serve(t, http.HandlerFunc(vault.serve)).URL
	return vault
}

// Set adds or rotates a secret.
func (v *Vault) Set(name, value string) { v.secrets.Store(strings.ToLower(name), value) }

func (v *Vault) serve(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code string) {
		writeJSON(w, status, map[string]any{"error": map[string]string{"code": code, "message": code}})
	}
	if !v.identity.Issued(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), vaultAudience) {
		w.Header().Set("WWW-Authenticate",
			`Bearer authorization="https://`+r.Host+"/"+Tenant+`", resource="`+vaultAudience+`"`)
		refuse(http.StatusUnauthorized, "Unauthorized")
		return
	}
	name := strings.Trim(strings.TrimPrefix(r.URL.Path, "/secrets/"), "/")
	value, ok := v.secrets.Load(strings.ToLower(name))
	if !ok {
		refuse(http.StatusNotFound, "SecretNotFound")
		return
	}
	writeJSON(w, http.StatusOK, map[string]any{
		"value": value, "id": "https://" + r.Host + "/secrets/" + name + "/1",
		"attributes": map[string]bool{"enabled": true},
	})
}

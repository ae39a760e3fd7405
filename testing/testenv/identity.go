package testenv

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Tenant is the tenant of an [Identity]'s tokens.
const Tenant = "11111111-1111-1111-1111-111111111111"

// Grant is a token and what it was asked for.
type Grant struct {
	Audience, ClientID string
	Token              string
}

// Identity stands in for a managed identity's endpoint, as App Service has it. With its variables set,
// the Azure SDK asks no other address for a token.
type Identity struct {
	url, header string

	mu     sync.Mutex
	grants []Grant
}

// StartIdentity runs an Identity until the test ends.
func StartIdentity(t testing.TB) *Identity {
	identity := &Identity{header: rand.Text()}
	server := httptest.NewServer(http.HandlerFunc(identity.serve))
	t.Cleanup(server.Close)
	identity.url = server.URL
	return identity
}

// Environ returns the variables that send a process to i, as NAME=value.
func (i *Identity) Environ() []string {
	return []string{"IDENTITY_ENDPOINT=" + i.url, "IDENTITY_HEADER=" + i.header}
}

// Setenv sends this process to i until the test ends. The SDK caches a managed identity's tokens for the
// whole process, so use a client id of the test's own.
func (i *Identity) Setenv(t testing.TB) {
	for _, variable := range i.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// Grants returns the tokens given out so far.
func (i *Identity) Grants() []Grant {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.grants)
}

// Issued reports whether token is one of i's, for audience.
func (i *Identity) Issued(token, audience string) bool {
	return slices.ContainsFunc(i.Grants(), func(g Grant) bool { return g.Token == token && g.Audience == audience })
}

func (i *Identity) serve(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Identity-Header") != i.header {
		http.Error(w, "the identity header is wrong", http.StatusUnauthorized)
		return
	}
	grant := i.grant(r.FormValue("resource"), r.FormValue("client_id"))
	writeJSON(w, http.StatusOK, map[string]string{
		"access_token": grant.Token, "resource": grant.Audience, "token_type": "Bearer",
		"expires_on": strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10),
	})
}

// grant makes an unsigned JWT, with the claims that Azurite checks.
func (i *Identity) grant(audience, clientID string) Grant {
	now := time.Now().Unix()
	claims, _ := json.Marshal(map[string]any{
		"aud": audience, "iss": "https://sts.windows.net/" + Tenant + "/", "tid": Tenant, "oid": Tenant,
		"iat": now - 60, "nbf": now - 60, "exp": now + 3600,
	})
	encode := base64.RawURLEncoding.EncodeToString
	grant := Grant{
		audience, clientID, encode([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + encode(claims) + "." + rand.Text(),
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.grants = append(i.grants, grant)
	return grant
}

// StartAuthority runs a stand-in for Microsoft Entra's login, which gives i's tokens to any application
// that sends a secret or an assertion. It returns the value for AZURE_AUTHORITY_HOST.
func (i *Identity) StartAuthority(t testing.TB, certificate *Certificate) string {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{tenant}/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		base := "https://" + r.Host + "/" + r.PathValue("tenant")
		writeJSON(w, http.StatusOK, map[string]string{
			"issuer": base + "/v2.0", "authorization_endpoint": base + "/oauth2/v2.0/authorize",
			"token_endpoint": base + "/oauth2/v2.0/token",
		})
	})
	mux.HandleFunc("POST /"+Tenant+"/oauth2/v2.0/token", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("client_secret")+r.FormValue("client_assertion") == "" {
			writeJSON(w, http.StatusUnauthorized, map[string]string{"error": "invalid_client"})
			return
		}
		audience, _, _ := strings.Cut(r.FormValue("scope"), "/.default")
		writeJSON(w, http.StatusOK, map[string]any{
			"access_token": i.grant(audience, r.FormValue("client_id")).Token, "expires_in": 3600, "token_type": "Bearer",
		})
	})
	return certificate.Serve(t, mux).URL
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client has left.
}

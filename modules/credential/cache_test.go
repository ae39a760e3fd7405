package credential_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/settings"
)

// startAzure starts a managed identity's endpoint and an authority on loopback, and returns the Config
// that uses them. Their tokens say who asked. The client id "refused" gets none.
func startAzure(t *testing.T, env map[string]string) credential.Config {
	t.Helper()
	identity := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("client_id") == "refused" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, `{"access_token": "managed:%s", "expires_on": "%d"}`, r.FormValue("client_id"),
			time.Now().Add(time.Hour).Unix())
	}))
	t.Cleanup(identity.Close)
	t.Setenv("IDENTITY_ENDPOINT", identity.URL)
	t.Setenv("IDENTITY_HEADER", "header")

	authority := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tenant := strings.Split(r.URL.Path, "/")[1]
		if r.Method == http.MethodGet {
			fmt.Fprintf(w,
				`{"token_endpoint": "%[1]s/token", "authorization_endpoint": "%[1]s/authorize", "issuer": "%[1]s/v2.0"}`,
				"https://"+r.Host+"/"+tenant)
			return
		}
		proof, _, isSigned := strings.Cut(r.FormValue("client_assertion"), ".")
		if header, _ := base64.RawURLEncoding.DecodeString(proof); isSigned {
			proof = fmt.Sprint("x5c=", strings.Contains(string(header), `"x5c"`))
		}
		proof += r.FormValue("client_secret")
		fmt.Fprintf(w, `{"access_token": "%s/%s:%s", "expires_in": 3600}`, tenant, r.FormValue("client_id"), proof)
	}))
	t.Cleanup(authority.Close)
	roots, err := credential.LoadRootCAs(write(t, "ca.pem", pemOf("CERTIFICATE", authority.Certificate().Raw)))
	require.NoError(t, err)
	return credential.Config{RootCAs: roots, Getenv: func(name string) string {
		if name == "AZURE_AUTHORITY_HOST" {
			return authority.URL
		}
		return env[name]
	}}
}

func write(t *testing.T, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o700))
	return path
}

func pemOf(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

var newKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

func newCertificate(t *testing.T, lasts time.Duration) (cert *x509.Certificate, key *rsa.PrivateKey, asPEM []byte) {
	t.Helper()
	key, err := newKey()
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(lasts)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	cert, err = x509.ParseCertificate(der)
	require.NoError(t, err)
	return cert, key, append(pemOf("CERTIFICATE", der), pemOf("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))...)
}

func token(t *testing.T, cache *credential.Cache, id credential.Identity, scope string) (string, error) {
	t.Helper()
	login, err := cache.Get(id)
	if err != nil {
		return "", err
	}
	got, err := login.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: []string{"api://" + scope + "/.default"}})
	return got.Token, err
}

func TestEachIdentityHasItsOwnCredential(t *testing.T) {
	cache := credential.New(startAzure(t, nil))
	cert, key, asPEM := newCertificate(t, time.Hour)
	modern, err := pkcs12.Modern.Encode(key, cert, nil, "pass")
	require.NoError(t, err)
	legacy, err := pkcs12.LegacyDES.Encode(key, cert, nil, "")
	require.NoError(t, err)
	fromNotepad := []byte("\uFEFF" + strings.ReplaceAll(string(asPEM), "\n", "\r\n"))

	for want, id := range map[string]credential.Identity{
		"managed:":        {},
		"managed:one":     credential.Managed("one"),
		"t1/c1:x5c=false": {TenantID: "t1", ClientID: "c1", Certificate: legacy},
		"t2/c1:x5c=false": {TenantID: "t2", ClientID: "c1", Certificate: legacy},
		"t1/c2:x5c=false": {
			TenantID: "t1", ClientID: "c2", CertificatePath: write(t, "c.pfx", modern), CertificatePassword: "pass",
		},
		"t1/c1:x5c=true": {TenantID: "t1", ClientID: "c1", CertificatePath: write(t, "c.pem", fromNotepad), SendX5c: true},
	} {
		got, err := token(t, cache, id, "a")
		require.NoError(t, err)
		assert.Equal(t, want, got)
		first, _ := cache.Get(id)
		second, _ := cache.Get(id)
		assert.Same(t, first, second)
	}

	_, _, expired := newCertificate(t, -time.Hour)
	for want, certificate := range map[string][]byte{
		"password is wrong or missing": modern, "neither PEM nor a PFX": []byte("x"), "expired on": expired,
		"its unencrypted private key":                        pemOf("CERTIFICATE", cert.Raw),
		"needs a tenant id, a client id and one certificate": nil,
	} {
		_, err := cache.Get(credential.Identity{TenantID: "t", ClientID: "c", Certificate: certificate})
		require.ErrorContains(t, err, want)
	}
}

func TestACertificateFileIsReadAgainForEachLogin(t *testing.T) {
	cache := credential.New(startAzure(t, nil))
	_, _, good := newCertificate(t, time.Hour)
	_, _, expired := newCertificate(t, -time.Hour)
	id := credential.Identity{TenantID: "t", ClientID: "c", CertificatePath: write(t, "c.pem", good)}
	_, err := token(t, cache, id, "a")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(id.CertificatePath, expired, 0o600))
	_, err = token(t, cache, id, "b")
	require.ErrorContains(t, err, "c.pem expired on")
}

func TestWorkloadIdentity(t *testing.T) {
	cache := credential.New(startAzure(t, map[string]string{
		"AZURE_FEDERATED_TOKEN_FILE": write(t, "token", []byte("federated")), "AZURE_TENANT_ID": "t",
		"AZURE_CLIENT_ID": "pod",
	}))
	for clientID, want := range map[string]string{"": "t/pod:federated", "own": "t/own:federated"} {
		got, err := token(t, cache, credential.Managed(clientID), "a")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestOnlyLocalDevelopmentUsesTheDevelopersLogin(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the stand-in for az is a shell script")
	}
	cfg := startAzure(t, nil)
	t.Setenv("PATH", filepath.Dir(write(t, "az", []byte("#!/bin/sh\necho '{\"accessToken\": \"developer\", "+
		"\"expires_on\": 4102444800}'\n"))))
	path := write(t, "job.json", []byte(`{"ManagedIdentityClientId": "refused"}`))
	var err error
	cfg.Settings, err = settings.Open(path, settings.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	cache := credential.New(cfg)

	login, err := cache.Default()
	require.NoError(t, err)
	_, err = login.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: []string{"api://a/.default"}})
	require.ErrorContains(t, err, `get a token for the managed identity "refused"`)

	require.NoError(t, os.WriteFile(path, []byte(`{"Local_Development": "true"}`), 0o600))
	require.NoError(t, cfg.Settings.Reload())
	got, err := token(t, cache, credential.Managed("refused"), "a")
	require.NoError(t, err)
	assert.Equal(t, "developer", got)
}

func TestTheSharedClientRefusesOldTLS(t *testing.T) {
	for version, wantOK := range map[uint16]bool{tls.VersionTLS11: false, tls.VersionTLS12: true} {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.TLS = &tls.Config{MinVersion: version, MaxVersion: version}
		server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
		server.StartTLS()
		defer server.Close()
		roots := x509.NewCertPool()
		roots.AddCert(server.Certificate())

		response, err := credential.New(credential.Config{RootCAs: roots}).HTTPClient().Get(server.URL)
		if wantOK {
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
		} else {
			require.ErrorContains(t, err, "protocol version")
		}
	}
}

func TestTheEnvironmentNamesTheDefaultIdentity(t *testing.T) {
	environment := map[string]string{"AZURE_CLIENT_ID": "from-variable"}
	cfg := startAzure(t, environment)
	expect := func(id credential.Identity, want string) {
		t.Helper()
		got, err := token(t, credential.New(cfg), id, "environment")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	expect(credential.Managed(""), "managed:from-variable")

	environment["AZURE_TENANT_ID"], environment["AZURE_CLIENT_SECRET"] = "tenant", "hunter2"
	expect(credential.Managed(""), "tenant/from-variable:hunter2")
	expect(credential.Managed("named"), "managed:named")
	expect(credential.Identity{TenantID: "other", ClientID: "app", ClientSecret: "own"}, "other/app:own")

	delete(environment, "AZURE_TENANT_ID")
	_, err := credential.New(cfg).Default()
	require.ErrorContains(t, err, "needs a tenant id")
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestAThumbprintFindsItsCertificate(t *testing.T) {
	cert, key, _ := newCertificate(t, time.Hour)
	pfx, err := pkcs12.LegacyDES.Encode(key, cert, nil, "")
	require.NoError(t, err)
	sum := sha1.Sum(cert.Raw)
	for _, pattern := range []string{"%X.p12", ".dotnet/corefx/cryptography/x509stores/my/%X.pfx"} {
		dir := t.TempDir()
		cache := credential.New(startAzure(t, map[string]string{"HOME": dir, "WEBSITE_PRIVATE_CERTS_PATH": dir}))
		id := credential.Identity{TenantID: "tenant", ClientID: "app", CertificateThumbprint: fmt.Sprintf("\u200e% x", sum)}
		_, err := cache.Get(id)
		require.ErrorContains(t, err, "WEBSITE_LOAD_CERTIFICATES")

		path := filepath.Join(dir, fmt.Sprintf(pattern, sum))
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, pfx, 0o600))
		got, err := token(t, cache, id, "thumbprint")
		require.NoError(t, err)
		assert.Equal(t, "tenant/app:x5c=false", got)

		var other [sha1.Size]byte
		require.NoError(t, os.Rename(path, filepath.Join(dir, fmt.Sprintf(pattern, other))))
		id.CertificateThumbprint = fmt.Sprintf("%x", other)
		_, err = cache.Get(id)
		require.ErrorContains(t, err, "another thumbprint")
	}
}

package keyvault_test

import (
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/secretinject/keyvault"
	"github.com/jobmill/jobmill/modules/settings"
)

// azure is a vault and a managed identity's endpoint, on loopback. A token is its client id, and a
// secret's value says who read it.
type azure struct {
	vault *httptest.Server
	calls atomic.Int32
}

func startAzure(t *testing.T) *azure {
	t.Helper()
	a := &azure{}
	identity := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.calls.Add(1)
		assert.Equal(t, "https://vault.azure.net", r.FormValue("resource"))
		fmt.Fprintf(w, `{"access_token": "id=%s", "expires_on": "%d"}`, r.FormValue("client_id"),
			time.Now().Add(time.Hour).Unix())
	}))
	t.Cleanup(identity.Close)
	t.Setenv("IDENTITY_ENDPOINT", identity.URL)
	t.Setenv("IDENTITY_HEADER", "header")

	a.vault = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.calls.Add(1)
		token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch name := strings.Trim(strings.TrimPrefix(r.URL.Path, "/secrets"), "/"); {
		case !ok:
			w.Header().Set("WWW-Authenticate",
				`Bearer authorization="https://login.invalid/tenant", resource="https://vault.azure.net"`)
			w.WriteHeader(http.StatusUnauthorized)
		case name == "absent":
			http.Error(w, `{"error": {"code": "SecretNotFound"}}`, http.StatusNotFound)
		case name == "disabled":
			http.Error(w, `{"error": {"code": "Forbidden", "innererror": {"code": "SecretDisabled"}}}`,
				http.StatusForbidden)
		case name == "denied":
			http.Error(w, `{"error": {"code": "Forbidden"}}`, http.StatusForbidden)
		default:
			fmt.Fprintf(w, `{"value": "%s for %s", "attributes": {"exp": 4102444800}}`, name, token)
		}
	}))
	t.Cleanup(a.vault.Close)
	return a
}

// wire builds a container from a command line and a settings file, in which VAULT is the vault's URL.
func (a *azure) wire(t *testing.T, line, file string) (injectors secretinject.Injectors, vaults secretinject.Vaults) {
	t.Helper()
	ca, path := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "job.json")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{
		Type: "CERTIFICATE", Bytes: a.vault.Certificate().Raw,
	}), 0o600))
	require.NoError(t, os.WriteFile(path, []byte("{"+strings.ReplaceAll(file, "VAULT", a.vault.URL)+"}"), 0o600))
	args, err := argparse.Parse(append(strings.Fields(strings.ReplaceAll(line, "VAULT", a.vault.URL)),
		"-Configuration", path, "-CACertificatePath", ca))
	require.NoError(t, err)

	c := dig.New()
	require.NoError(t, c.Provide(func() (*argparse.Args, argparse.Getenv, *slog.Logger) {
		return args, func(name string) string { return map[string]string{"SECRET_KEY": "local"}[name] }, slog.New(
			slog.DiscardHandler)
	}))
	for _, provide := range []func(*dig.Container) error{
		settings.Provide, secretinject.Provide, keyvault.Provide, credential.Provide,
	} {
		require.NoError(t, provide(c))
	}
	require.NoError(t, c.Invoke(func(i secretinject.Injectors, v secretinject.Vaults) { injectors, vaults = i, v }))
	return injectors, vaults
}

func TestArgumentsAndSettingsEachUseTheirOwnVault(t *testing.T) {
	injectors, vaults := startAzure(t).wire(t, "-VaultUrl VAULT -UseManagedIdentity -ClientId one",
		`"KeyVault_VaultUrl": "VAULT", "KeyVault_UseManagedIdentity": "True", "ManagedIdentityClientId": "two"`)
	for want, injector := range map[string]*secretinject.Injector{
		"key for id=one": injectors.Arguments, "key for id=two": injectors.Settings,
	} {
		got, err := injector.Resolve(t.Context(), "$$key$$")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}

	reader, err := vaults.Settings()
	require.NoError(t, err)
	secret, err := reader.ReadSecret(t.Context(), "key")
	require.NoError(t, err)
	assert.Equal(t, int64(4102444800), secret.Expires.Unix())
	for _, name := range []string{"absent", "disabled", "../keys/k"} {
		_, err = reader.ReadSecret(t.Context(), name)
		require.ErrorIs(t, err, secretinject.ErrNotFound, name)
	}
	_, err = reader.ReadSecret(t.Context(), "denied")
	require.ErrorContains(t, err, "answered 403 Forbidden; let the job's identity read secrets")
	require.NotErrorIs(t, err, secretinject.ErrNotFound)
}

func TestAVaultThatCannotBeUsedMattersOnlyToPlaceholders(t *testing.T) {
	a := startAzure(t)
	const vault = `"KeyVault_VaultUrl": "VAULT", `
	const application = `"KeyVault_TenantId": "t", "KeyVault_ClientId": "c", `
	for file, want := range map[string]string{
		`"KeyVault_VaultName": ""`:            "no vault is named; set KeyVault_VaultName",
		`"KeyVault_VaultName": "#{Template}"`: "KeyVault_VaultName must be a vault's name",

		`"KeyVault_VaultUrl": "http://127.0.0.1:1", "KeyVault_UseManagedIdentity": true`: "must look like https://",

		vault + `"KeyVault_UseManagedIdentity": "yes"`:                   "the vault has no login",
		vault + application + `"KeyVault_CertificateThumbprint": "AB12"`: "must be 40 hex digits",
		vault + `"KeyVault_CertificatePath": "c.pem", "KeyVault_ClientId": "c"`: "needs both KeyVault_TenantId " +
			"and KeyVault_ClientId",
		vault + `"KeyVault_UseManagedIdentity": true, "KeyVault_TenantId": "t"`:     "keep one way to log in",
		vault + `"KeyVault_UseManagedIdentity": true, "KeyVault_SendX5c": "please"`: "KeyVault_SendX5c (line 1) must be true or false",
	} {
		injectors, _ := a.wire(t, "", file)
		_, err := injectors.Settings.Resolve(t.Context(), "plain")
		require.NoError(t, err)
		_, err = injectors.Settings.Resolve(t.Context(), "$$key$$")
		require.ErrorContains(t, err, `secret "key": `)
		require.ErrorContains(t, err, want)
	}
	injectors, _ := a.wire(t, "", vault+`"KeyVault_UseManagedIdentity": true`)
	_, err := injectors.Arguments.Resolve(t.Context(), "$$key$$")
	require.ErrorContains(t, err, "no vault is named; set -VaultName")
	assert.Zero(t, a.calls.Load())
}

func TestALocalReaderReplacesTheVault(t *testing.T) {
	a := startAzure(t)
	const vault = `"KeyVault_VaultUrl": "VAULT", "KeyVault_UseManagedIdentity": true`
	for line, file := range map[string]string{
		"-SecretsFromEnvironment": vault, "": vault + `, "Secrets_FromEnvironment": true`,
	} {
		injectors, _ := a.wire(t, line, file)
		got, err := injectors.Settings.Resolve(t.Context(), "$$key$$")
		require.NoError(t, err)
		assert.Equal(t, "local", got)
	}
	assert.Zero(t, a.calls.Load())
}

func TestURL(t *testing.T) {
	url, err := keyvault.URL("jobs-1")
	require.NoError(t, err)
	assert.Equal(t, "https://jobs-1.vault.azure.net/", url)
}

func TestAVaultIsInTheCloudOfTheLogin(t *testing.T) {
	environment := map[string]string{"AZURE_AUTHORITY_HOST": "https://login.chinacloudapi.cn/"}
	credentials := credential.New(credential.Config{Getenv: func(name string) string { return environment[name] }})
	args := keyvault.Arguments{VaultName: "jobs", TenantID: "t", ClientID: "c", ClientSecret: "s"}
	reader, err := keyvault.NewVaults(args, nil, credentials).Arguments() // It makes no call.
	require.NoError(t, err)
	assert.Equal(t, "https://jobs.vault.azure.cn/", reader.String())
}

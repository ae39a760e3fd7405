//go:build integration

package integration

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/secretinject/keyvault"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/testing/testenv"
)

func TestAClientSecretSignsInToTheVaultAndApplicationInsights(t *testing.T) {
	certificate, identity := env.Certificate(t), testenv.StartIdentity(t)
	identity.Setenv(t)
	vault := testenv.StartVault(t, certificate, identity, map[string]string{"word": "hello"})
	var accepted atomic.Int32
	ingestion := certificate.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if r.URL.Path != "/v2.1/track" || !identity.Issued(token, "https://monitor.azure.com/") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		accepted.Add(1)
	}))
	variables := map[string]string{
		"AZURE_AUTHORITY_HOST": identity.StartAuthority(t, certificate), "AZURE_TENANT_ID": testenv.Tenant,
		"AZURE_CLIENT_ID": "app", "AZURE_CLIENT_SECRET": "hunter2",
		"KeyVault_VaultUrl": vault.URL, "Greeting": "$$word$$",
		"APPLICATIONINSIGHTS_CONNECTION_STRING":     "InstrumentationKey=k;IngestionEndpoint=" + ingestion.URL,
		"APPLICATIONINSIGHTS_AUTHENTICATION_STRING": "Authorization=AAD",
	}
	var greeting string
	newJob := func(all *settings.Settings) loop.JobFunc {
		return func(ctx context.Context) (err error) {
			greeting, err = all.Get(ctx, "Greeting")
			return err
		}
	}
	var logs strings.Builder
	code := host.New(newJob, credential.Provide, keyvault.Provide).Run(t.Context(),
		[]string{"-Once", "-CACertificatePath", certificate.File},
		func(name string) string { return variables[name] }, &logs, &logs)

	require.Zero(t, code, logs.String())
	assert.Equal(t, "hello", greeting)
	assert.Positive(t, accepted.Load())
	assert.NotContains(t, logs.String(), "level=WARN")
	for _, grant := range identity.Grants() {
		assert.Equal(t, "app", grant.ClientID)
	}
}

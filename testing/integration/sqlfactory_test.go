//go:build integration

package integration

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/secretinject/keyvault"
	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
	"github.com/jobmill/jobmill/testing/testenv"
)

type jobFunc func(context.Context) error

func (f jobFunc) Run(ctx context.Context) error { return f(ctx) }

type galleryDB = *sqlfactory.DB[sqlfactory.Gallery]

// runSQLJob runs pass under a host in this process.
func runSQLJob(
	ctx context.Context, t *testing.T, variables map[string]string, pass func(context.Context, galleryDB) error, args ...string,
) (string, int) {
	program := host.New(func(db galleryDB) jobFunc {
		return func(ctx context.Context) error { return pass(ctx, db) }
	}, keyvault.Provide, credential.Provide, sqlfactory.Provide)
	var log strings.Builder
	code := program.Run(ctx, append(args, "-CACertificatePath", env.Certificate(t).File),
		func(name string) string { return variables[name] }, io.Discard, &log)
	return log.String(), code
}

func requireInitFails(t *testing.T, connectionString string, want ...string) {
	log, code := runSQLJob(t.Context(), t, map[string]string{"GalleryDb__ConnectionString": connectionString},
		func(context.Context, galleryDB) error {
			t.Error("the job ran")
			return nil
		}, "-Once")
	assert.Equal(t, host.ExitFailure, code)
	assert.NotContains(t, log, "retried")
	for _, text := range append(want, "Job Failed to Initialize", "GalleryDb") {
		require.Contains(t, log, text)
	}
}

// listen returns a loopback port that accepts and never answers, and its address as a Server value.
func listen(t *testing.T) (net.Listener, string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener, strings.Replace(listener.Addr().String(), ":", ",", 1)
}

func TestProbeFailsOnAWrongPassword(t *testing.T) {
	requireInitFails(t, env.SQLServer(t).ConnectionString+";Database=master;Password=not-the-one", "master", "(18456)")
}

func TestProbeFailsOnAClosedPort(t *testing.T) {
	listener, server := listen(t)
	listener.Close()
	requireInitFails(t, "Database=Sales;Server="+server, "Sales", server, "refused")
}

func TestProbeFailsOnASilentServer(t *testing.T) {
	_, server := listen(t)
	requireInitFails(t, "Database=Sales;Connect Timeout=1;Server="+server, "Sales", server, "no login within 1s")
}

func TestConnectTimeoutBoundsOnlyTheLogin(t *testing.T) {
	server := env.SQLServer(t)
	db := server.NewDatabase(t, counters)
	release := lockRow(t, db)
	defer release()
	log, code := runSQLJob(t.Context(), t, map[string]string{
		"GalleryDb__ConnectionString": db.ConnectionString + ";Connect Timeout=3;Current Language=us_english",
	},
		func(ctx context.Context, db galleryDB) error {
			time.AfterFunc(4*time.Second, release)
			_, err := db.Exec(ctx, bump, 2)
			return err
		}, "-Once")
	require.Zero(t, code, log)
	assert.NotContains(t, log, "retried")
}

func TestRotatedPasswordNeedsNoRestart(t *testing.T) {
	server, login := env.SQLServer(t), testenv.UniqueName("login")
	passwords := []string{`First-1;"a'$$b$$`, `Second-2;Encrypt=False`}
	quoted := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	server.Admin(t, "CREATE LOGIN "+login+" WITH PASSWORD = "+quoted(passwords[0]))
	server.DropLater(t, "LOGIN "+login)
	identity := testenv.StartIdentity(t)
	identity.Setenv(t)
	vault := testenv.StartVault(t, env.Certificate(t), identity, map[string]string{"password": passwords[0]})

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var pools []*sqlfactory.Pool
	log, _ := runSQLJob(ctx, t, map[string]string{
		"GalleryDb__ConnectionString": server.ConnectionString +
			";Database=master;Pooling=False;Password=$$password$$;User ID=" + login,
		"KeyVault_VaultUrl": vault.URL, "KeyVault_UseManagedIdentity": "true", "KeyVault_ClientId": login,
	}, func(ctx context.Context, db galleryDB) error {
		user, err := sqlretry.Scalar[string](ctx, db, "SELECT SYSTEM_USER")
		assert.Equal(t, login, user, err)
		pools = append(pools, db.Pool)
		if len(pools) > 1 {
			stop()
			return nil
		}
		vault.Set("password", passwords[1])
		server.Admin(t, "ALTER LOGIN "+login+" WITH PASSWORD = "+quoted(passwords[1]))
		return nil
	}, "-Sleep", "1")
	require.Len(t, pools, 2, log)
	assert.Same(t, pools[0], pools[1])
	assert.NotContains(t, log, "Job Failed")
	assert.Equal(t, 1, strings.Count(log, "connected to SQL Server"))
}

// No engine here takes tokens, so the scripted server checks what the real driver and SDK send.
func TestTokenLogins(t *testing.T) {
	certificate, identity := env.Certificate(t), testenv.StartIdentity(t)
	identity.Setenv(t)
	authority := identity.StartAuthority(t, certificate)
	t.Setenv("AZURE_AUTHORITY_HOST", authority)
	pfx, err := pkcs12.Modern.Encode(certificate.TLS.PrivateKey, certificate.TLS.Leaf, nil, "")
	require.NoError(t, err)
	secrets := t.TempDir()
	require.NoError(t, os.WriteFile(secrets+"/pfx", []byte(base64.StdEncoding.EncodeToString(pfx)), 0o600))

	for name, keys := range map[string]string{
		"managed":     "Authentication=Active Directory Managed Identity;User ID=%s",
		"principal":   "Authentication=Active Directory Service Principal;Password=its-secret;User ID=%s",
		"certificate": "AadTenant=" + testenv.Tenant + ";AadCertificate=$$pfx$$;AadClientId=%s",
	} {
		t.Run(name, func(t *testing.T) {
			client, before := testenv.UniqueName("client"), len(identity.Grants())
			server := env.ScriptedSQL(t, sqltest.Script{
				Authority: authority + "/" + testenv.Tenant, Request: func(sqltest.Request) sqltest.Reply {
					return sqltest.Value("dbo/" + client)
				},
			})
			log, code := runSQLJob(t.Context(), t, map[string]string{
				"GalleryDb__ConnectionString": "Pooling=False;Server=" + server.Address() + ";ServerCertificate=" +
					certificate.File + ";" + fmt.Sprintf(keys, client),
				"AZURE_AUTHORITY_HOST": authority,
			}, func(ctx context.Context, db galleryDB) error { return db.SQL().PingContext(ctx) },
				"-Once", "-SecretsDirectory", secrets)
			require.Zero(t, code, log)

			grants := identity.Grants()[before:]
			require.Len(t, grants, 1, "both logins share one token")
			assert.Equal(t, testenv.Grant{
				Audience: "https://database.windows.net", ClientID: client, Token: grants[0].Token,
			}, grants[0])
			want := sqltest.Login{Token: grants[0].Token, Application: "jobmill", Encrypted: true}
			assert.Equal(t, []sqltest.Login{want, want}, server.Logins())
		})
	}
}

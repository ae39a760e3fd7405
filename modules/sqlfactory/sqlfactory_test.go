package sqlfactory_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
	"github.com/jobmill/jobmill/modules/work"
)

func serve(t *testing.T, script sqltest.Script) *sqltest.Server {
	if script.Request == nil {
		script.Request = func(r sqltest.Request) sqltest.Reply { return sqltest.Value("dbo/" + r.Login.User) }
	}
	server, err := sqltest.Start(script)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

func open(t *testing.T, text string, cfg sqlfactory.Config) *sqlfactory.Pool {
	cfg.Name = "TestDb"
	if cfg.ConnectionString == nil {
		cfg.ConnectionString = sqlfactory.Fixed(text)
	}
	cfg.Telemetry = cfg.Telemetry.Or(work.Telemetry{Logger: slog.New(slog.DiscardHandler)})
	pool, err := sqlfactory.Open(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { pool.Close() })
	return pool
}

// selfSigned borrows the standard library's test certificate.
func selfSigned() []tls.Certificate {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return server.TLS.Certificates
}

func TestProbeRunsUntilItHasPassed(t *testing.T) {
	var accept atomic.Bool
	server := serve(t, sqltest.Script{Login: func(sqltest.Login) sqltest.Reply {
		if accept.Load() {
			return sqltest.Reply{}
		}
		return sqltest.Fail(40613)
	}})
	var log bytes.Buffer
	pool := open(t, server.ConnectionString(), sqlfactory.Config{
		Telemetry: work.Telemetry{Logger: slog.New(slog.NewTextHandler(&log, nil))},
	})
	require.ErrorContains(t, pool.Probe(t.Context()),
		fmt.Sprintf(`TestDb (database "test" on server %q)`, server.Address()))
	assert.Len(t, server.Logins(), 1, "the probe makes one try")

	accept.Store(true)
	require.NoError(t, pool.Probe(t.Context()))
	require.NoError(t, pool.Probe(t.Context()))
	assert.Equal(t, []string{"SELECT CONCAT(CURRENT_USER, '/', SYSTEM_USER)"}, server.Texts())
	assert.Contains(t, log.String(), "db=TestDb server="+server.Address()+" database=test user=dbo/tester")
}

func TestSilentServerEndsWithTheContext(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			cancel()
			<-t.Context().Done()
		}
	}()
	pool := open(t, "Connect Timeout=0;Server="+strings.Replace(listener.Addr().String(), ":", ",", 1), sqlfactory.Config{})
	require.ErrorIs(t, pool.Probe(ctx), context.Canceled)
}

func TestEncryptsAndVerifiesByDefault(t *testing.T) {
	certificates := selfSigned()
	server := serve(t, sqltest.Script{Certificates: certificates})
	text := "User ID=u;Server=" + server.Address()
	require.ErrorContains(t, open(t, text, sqlfactory.Config{}).Probe(t.Context()), "add TrustServerCertificate=True")
	assert.Empty(t, server.Logins())

	file := filepath.Join(t.TempDir(), "server.pem")
	require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{
		Type: "CERTIFICATE", Bytes: certificates[0].Certificate[0],
	}), 0o600))
	for i, trust := range []string{";TrustServerCertificate=True", ";ServerCertificate=" + file} {
		require.NoError(t, open(t, text+trust, sqlfactory.Config{}).Probe(t.Context()))
		assert.True(t, server.Logins()[i].Encrypted)
	}

	plain := serve(t, sqltest.Script{})
	require.ErrorContains(t, open(t, "Server="+plain.Address(), sqlfactory.Config{}).Probe(t.Context()),
		"add Encrypt=False")
	assert.Empty(t, plain.Logins())
}

func TestPoolSizes(t *testing.T) {
	server := serve(t, sqltest.Script{})
	pool := open(t, server.ConnectionString()+";Max Pool Size=5;Min Pool Size=3", sqlfactory.Config{})
	require.NoError(t, pool.Probe(t.Context()))
	assert.Equal(t, 3, pool.SQL().Stats().Idle)
	assert.Equal(t, 5, pool.SQL().Stats().MaxOpenConnections)

	pool = open(t, server.ConnectionString()+";Pooling=false", sqlfactory.Config{})
	require.NoError(t, pool.Probe(t.Context()))
	assert.Zero(t, pool.SQL().Stats().OpenConnections)
}

func TestCallersThatRaceTheFirstLoginAllProceed(t *testing.T) {
	pool := open(t, serve(t, sqltest.Script{}).ConnectionString(), sqlfactory.Config{})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	var holding, done sync.WaitGroup
	holding.Add(20)
	for range 20 {
		done.Go(func() {
			conn, err := pool.SQL().Conn(ctx)
			holding.Done()
			if assert.NoError(t, err) {
				holding.Wait()
				conn.Close()
			}
		})
	}
	done.Wait()
}

func TestChangedStringTakesEffect(t *testing.T) {
	server := serve(t, sqltest.Script{})
	text := server.ConnectionString()
	pool := open(t, "", sqlfactory.Config{ConnectionString: func() string { return text }})
	for _, user := range []string{"ann", "ann", "bob"} {
		text = server.ConnectionString() + ";UID=" + user
		got, err := sqlretry.Scalar[string](t.Context(), pool, "SELECT 1")
		require.NoError(t, err)
		assert.Equal(t, "dbo/"+user, got)
	}
	assert.Len(t, server.Logins(), 2)
}

func TestRefusedLoginFetchesTheSecretAgain(t *testing.T) {
	server := serve(t, sqltest.Script{Login: func(login sqltest.Login) sqltest.Reply {
		if login.Password != "new;'" {
			return sqltest.Fail(18456)
		}
		return sqltest.Reply{}
	}})
	cached, stored := "old", "old"
	pool := open(t, server.ConnectionString()+";Password=$$p$$", sqlfactory.Config{
		Resolve: func(context.Context, string) (string, error) { return cached, nil },
		Refresh: func(context.Context, string) (string, error) { cached = stored; return cached, nil },
	})
	require.Error(t, pool.Probe(t.Context()))
	assert.Len(t, server.Logins(), 1, "the same password is not tried twice")
	stored = "new;'"
	require.NoError(t, pool.Probe(t.Context()))
}

// echo is a credential whose token says what was asked for.
type echo sqlfactory.Identity

func (e echo) GetToken(_ context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: fmt.Sprint(e, options.Scopes)}, nil
}

func TestTokenLogins(t *testing.T) {
	for keys, want := range map[string]echo{
		"Authentication=Active Directory Default":                  {Method: sqlfactory.DefaultIdentity},
		"Authentication='active directory managed identity';UID=c": {Method: sqlfactory.ManagedIdentity, ClientID: "c"},
		"Authentication=ActiveDirectoryServicePrincipal;UID=c;PWD=s": {
			sqlfactory.ClientSecret, "its-tenant", "c", "s", false,
		},
		"AadTenant=t;AadClientId=c;AadCertificate=cGZ4==": {
			sqlfactory.ClientCertificate, "t", "c", "cGZ4==", true,
		},
	} {
		server := serve(t, sqltest.Script{Certificates: selfSigned(), Authority: "https://login.test/its-tenant"})
		text := "TrustServerCertificate=True;Server=" + server.Address() + ";" + keys
		require.NoError(t, open(t, text, sqlfactory.Config{
			Credential: func(identity sqlfactory.Identity) (azcore.TokenCredential, error) { return echo(identity), nil },
		}).Probe(t.Context()), keys)
		token := fmt.Sprint(want, []string{"https://database.windows.net/.default"})
		assert.Equal(t, []sqltest.Login{{Token: token, Application: "jobmill", Encrypted: true}}, server.Logins())
		require.ErrorContains(t, open(t, text, sqlfactory.Config{}).Probe(t.Context()), "credential.Provide")
	}
}

func TestObservedCommands(t *testing.T) {
	server := serve(t, sqltest.Script{Request: func(sqltest.Request) sqltest.Reply {
		return sqltest.Reply{Errors: []sqltest.Error{{Number: 102, Message: "near Password=hunter2"}}}
	}})
	for observe, want := range map[bool]int{false: 0, true: 1} {
		spans := tracetest.NewSpanRecorder()
		traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		pool := open(t, server.ConnectionString(), sqlfactory.Config{
			Observe: observe, Telemetry: work.Telemetry{Traces: traces},
		})
		_, err := sqlretry.Scalar[int](t.Context(), pool, "SELECT @p1", 1)
		require.Error(t, err)
		require.Len(t, spans.Ended(), want)
		for _, span := range spans.Ended() {
			assert.Equal(t, "query TestDb", span.Name())
			assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "mssql: near Password=***"}, span.Status())
		}
	}
}

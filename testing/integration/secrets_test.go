//go:build integration

package integration

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
	"github.com/jobmill/jobmill/modules/telemetry/prometheus"
	"github.com/jobmill/jobmill/modules/work"
)

// planted is in every secret of the test. It is valid base64, so it can be a storage key.
const planted = "PlantedSecret000"

// collector takes Application Insights' and OTLP's requests, and keeps their bytes.
type collector struct {
	mu     sync.Mutex
	byPath map[string]string
}

func (c *collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		body, _ = gzip.NewReader(body)
	}
	data, _ := io.ReadAll(body)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byPath[r.URL.Path] += string(data)
}

func TestPlantedSecretIsInNoOutput(t *testing.T) {
	const awkward = `a;"b' ` + planted + ` &=%`
	c := newCloud(t, map[string]string{
		"Plain": planted, "Awkward": awkward, "IncidentApi-Token": planted, "Whole": "Server=x;Password=a;" + awkward,
	})
	c.setPublishing("Enabled")

	// Each of these servers does its worst: it repeats what it was sent.
	echoLogin := env.ScriptedSQL(t, sqltest.Script{Login: func(l sqltest.Login) sqltest.Reply {
		return sqltest.Reply{Errors: []sqltest.Error{{Number: 18456, Message: "refused " + l.Password + l.Token}}}
	}})
	retried := false
	echoQuery := env.ScriptedSQL(t, sqltest.Script{Request: func(r sqltest.Request) sqltest.Reply {
		if !strings.Contains(r.Text, "Packages") {
			return sqltest.Value(r.Login.Password)
		}
		number := map[bool]int32{false: 1205, true: 245}[retried]
		retried = true
		return sqltest.Reply{Errors: []sqltest.Error{{Number: number, Message: "cannot convert " + r.Login.Password}}}
	}})
	echoHTTP := env.Certificate(t).Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/api") {
			fmt.Fprintf(w, `{"value":[{"created":%q}]}`, r.Header.Get("Authorization"))
			return
		}
		http.Error(w, fmt.Sprint(r.URL, r.Header), http.StatusBadRequest)
	})).URL
	listener, closed := listen(t)
	listener.Close()
	_, silent := listen(t)
	badFile := filepath.Join(t.TempDir(), "bad.json")
	require.NoError(t, os.WriteFile(badFile, []byte(`{"Key": `+planted+`}`), 0o600))

	archive, _, _ := c.archiveSettings(env.ScriptedSQL(t, sqltest.Script{Request: onePackage}).ConnectionString())
	status, _ := c.statusSettings(echoHTTP + "/api")
	const sql, byKey = "GalleryDb__ConnectionString=", "Storage_UseManagedIdentity=false"
	const destination = "Initialization__PrimaryDestination="
	for name, tc := range map[string]struct {
		want      string
		variables []string
		args      []string
	}{
		"refused login": {
			want: "refused ***", variables: []string{sql + echoLogin.ConnectionString() + ";Password=$$Awkward$$"},
		},
		"refused token": {
			want: "refused ***", variables: []string{
				sql + echoLogin.ConnectionString() + ";User ID=;Password=;Authentication=Active Directory Managed " +
					"Identity;ServerCertificate=" + env.Certificate(t).File,
			},
		},
		"echoed storage token": {want: "Bearer ***", variables: []string{destination + echoHTTP}},
		"literal password": {
			want: "refused ***", variables: []string{sql + echoLogin.ConnectionString() + ";Pwd=" + planted},
		},
		"failed query": {
			want: "cannot convert ***", variables: []string{sql + echoQuery.ConnectionString() + ";Password=$$Awkward$$"},
		},
		"closed port": {want: "refused", variables: []string{sql + "Password=$$Awkward$$;Server=" + closed}},
		"silent server": {
			want: "no login within", variables: []string{sql + "Timeout=1;Password=$$Awkward$$;Server=" + silent},
		},
		"unquoted password": {
			want: "quotes", variables: []string{sql + "Server=" + closed + ";Password=a;" + planted + "=b"},
		},
		"bad string in a vault": {want: "in $$Whole$$", variables: []string{sql + "$$Whole$$"}},
		"bad certificate": {want: "neither PEM nor", variables: []string{
			sql + "AadTenant=t;AadClientId=c;AadCertificate=$$Plain$$;Server=" + closed,
		}},
		"missing secret": {
			want: "no such secret", variables: []string{sql + "Password=$$Plain$$;User ID=$$Absent$$;Server=" + closed},
		},
		"failing vault": {
			want: "answered 400", variables: []string{"KeyVault_VaultUrl=" + echoHTTP, "Initialization__Source=$$Plain$$"},
		},
		"secret of a wrong type": {want: "whole number", variables: []string{"Initialization__BatchSize=$$Plain$$"}},
		"wrong storage key": {
			want: "Auth", variables: []string{byKey, destination + c.azurite.ConnectionString(first, "$$Plain$$")},
		},
		"malformed storage key": {
			want: "part 5", variables: []string{byKey, destination + c.azurite.ConnectionString(first, "$$Awkward$$")},
		},
		"echoed signature":     {want: "sig=***", variables: []string{byKey, destination + echoHTTP + "?sig=" + planted}},
		"bad settings file":    {want: "bad.json: line 1", args: []string{"-Configuration", badFile}},
		"bad argument":         {want: "-Sleep", args: []string{"-Sleep", planted}},
		"status: echoed token": {want: "Bearer ***"},
		"status: bad flags":    {want: "read the flags", variables: []string{"FeatureFlags__Path=" + badFile}},
	} {
		t.Run(name, func(t *testing.T) {
			exported := &collector{byPath: map[string]string{}}
			server := httptest.NewServer(exported)
			defer server.Close()
			job, variables := "archivepackages", archive
			if strings.HasPrefix(name, "status") {
				job, variables = "statusaggregator", status
			}
			output, code := c.run(job, slices.Concat(variables, tc.variables, []string{
				"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL,
				"APPLICATIONINSIGHTS_CONNECTION_STRING=InstrumentationKey=k;IngestionEndpoint=" + server.URL,
			}), append(tc.args, "-EnableDependencyTracking", "-LogLevel", "debug")...)
			server.Close()

			assert.Equal(t, 1, code)
			assert.Contains(t, output, tc.want, "the failure is the one that was meant")
			if name != "bad argument" { // That one comes before telemetry starts.
				assert.Contains(t, exported.byPath["/v2/track"], "Job Failed")
				assert.Contains(t, exported.byPath["/v1/logs"], "Job Failed")
			}
			everything := strings.ToLower(output + fmt.Sprint(exported.byPath))
			assert.NotContains(t, everything, strings.ToLower(planted))
			for _, grant := range c.identity.Grants() {
				assert.NotContains(t, everything, strings.ToLower(grant.Token))
			}
		})
	}
}

type leakyConfig struct{ Secret string }

// This covers the failures of a job's own code, and the outputs that the two jobs do not have.
func TestPlantedSecretIsInNoPanicOrStoredError(t *testing.T) {
	const leak = queue.Kind[bool]("leak")
	dir := t.TempDir()
	settingsFile, database := filepath.Join(dir, "settings.json"), filepath.Join(dir, "jobs.db")
	require.NoError(t, os.WriteFile(settingsFile,
		[]byte(`{"Initialization": {"Secret": "$$s$$"}, "Secrets_FromEnvironment": true}`), 0o600))
	listener, _ := listen(t)
	health := listener.Addr().String()
	listener.Close()

	var stored, pages string
	pass := func(ctx context.Context, secret string, telemetry work.Telemetry) {
		store, err := sqlitestore.Open(ctx, database)
		require.NoError(t, err)
		defer store.Close()
		q, err := queue.New(store, queue.Config{MaxAttempts: 1, Telemetry: telemetry})
		require.NoError(t, err)
		worker, err := queue.NewWorker(q, queue.WorkerConfig{})
		require.NoError(t, err)
		var handled sync.WaitGroup
		handled.Add(2)
		leak.Handle(worker, func(_ context.Context, panics bool) error {
			defer handled.Done()
			if panics {
				panic("panicked on " + secret)
			}
			return work.Permanent(errors.New("failed on " + secret))
		})
		receipts, err := leak.EnqueueMany(ctx, q, []bool{false, true})
		require.NoError(t, err)
		working, stop := context.WithCancel(ctx)
		go func() { handled.Wait(); stop() }()
		require.NoError(t, worker.Run(working))
		for _, receipt := range receipts {
			job, err := q.Job(ctx, receipt.ID)
			require.NoError(t, err)
			stored += fmt.Sprint(job.Errors)
		}
		for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
			response, err := http.Get("http://" + health + path)
			require.NoError(t, err)
			page, err := io.ReadAll(response.Body)
			require.NoError(t, errors.Join(err, response.Body.Close()))
			pages += string(page)
		}
	}
	program := host.New(func(section *settings.Section[leakyConfig], telemetry work.Telemetry) jobFunc {
		return func(ctx context.Context) error {
			cfg, err := section.Get(ctx)
			require.NoError(t, err)
			telemetry.Log().Info("logged "+cfg.Secret, "config", cfg)
			pass(ctx, cfg.Secret, telemetry)
			panic("the pass panicked on " + cfg.Secret)
		}
	}, prometheus.Provide)
	var log strings.Builder
	code := program.Run(t.Context(), []string{"-Once", "-Configuration", settingsFile, "-HealthAddress", health},
		func(name string) string { return map[string]string{"SECRET_S": planted}[name] }, io.Discard, &log)

	assert.Equal(t, host.ExitFailure, code)
	assert.Contains(t, log.String(), "the pass panicked on ***")
	assert.Contains(t, stored, "failed on ***")
	assert.Contains(t, stored, "panicked on ***")
	assert.Contains(t, pages, "jobmill_handler_duration")
	file, err := os.ReadFile(database)
	require.NoError(t, err)
	assert.NotContains(t, log.String()+stored+pages+string(file), planted)
}

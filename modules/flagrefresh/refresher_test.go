package flagrefresh_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/flagrefresh"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

func status(word string) string { return `{"Features": {"F": "` + word + `"}}` }

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestRefreshing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var text atomic.Value
		var fetches atomic.Int32
		text.Store("")
		metrics := sdkmetric.NewManualReader()
		r, err := flagrefresh.New(func(context.Context, string) ([]byte, string, error) {
			fetches.Add(1)
			if current := text.Load().(string); current != "" {
				return []byte(current), current, nil
			}
			return nil, "", errors.New("outage")
		}, flagrefresh.Config{Telemetry: work.Telemetry{
			Logger: slog.New(slog.DiscardHandler), Metrics: sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics)),
		}})
		require.NoError(t, err)
		staleness := func() float64 {
			var collected metricdata.ResourceMetrics
			require.NoError(t, metrics.Collect(t.Context(), &collected))
			gauge := collected.ScopeMetrics[0].Metrics[0]
			require.Equal(t, "FeatureFlagStalenessSeconds", gauge.Name)
			return gauge.Data.(metricdata.Gauge[float64]).DataPoints[0].Value
		}

		require.ErrorContains(t, r.Start(t.Context()), "outage")
		assert.InEpsilon(t, 9.2e11, staleness(), 0.01)
		text.Store(status("Enabled"))
		require.NoError(t, errors.Join(r.Start(t.Context()), r.Start(t.Context())))
		assert.EqualValues(t, 2, fetches.Load())

		for i, bad := range []string{"", "{"} {
			text.Store(bad)
			pass(time.Minute)
			assert.True(t, r.Enabled("F", false))
			assert.InDelta(t, 60*(i+1), staleness(), 0)
		}
		text.Store(status("Enabeld"))
		pass(time.Minute)
		assert.True(t, r.Enabled("F", false), "a misspelt flag keeps its value")
		text.Store(status("Disabled"))
		pass(2 * time.Minute)
		assert.False(t, r.Enabled("F", true))
		assert.Zero(t, staleness(), "an unchanged text is a good fetch")

		r.Stop()
		r.Stop()
		before := fetches.Load()
		pass(time.Hour)
		assert.Equal(t, before, fetches.Load())
	})
}

func wire(t *testing.T, env map[string]string) (r *flagrefresh.Refresher) {
	source, err := settings.Open("", settings.Config{Getenv: func(name string) string {
		return env[strings.TrimPrefix(name, "FeatureFlags__")]
	}})
	require.NoError(t, err)
	c := dig.New()
	require.NoError(t, errors.Join(
		c.Provide(func() *settings.Settings { return settings.New(source, nil) }), msistorage.Provide(c),
		flagrefresh.Provide(c),
		c.Invoke(func(wired *flagrefresh.Refresher) { r = wired }),
	))
	return r
}

func TestNoSourceIsNoFailure(t *testing.T) {
	r := wire(t, nil)
	require.NoError(t, r.Load(t.Context()))
	assert.True(t, r.Enabled("F", true))
	assert.True(t, r.InFlight("G", nil, true))
	require.ErrorContains(t, wire(t, map[string]string{"RefreshInterval": "-1s"}).Load(t.Context()), "above 0")
}

func TestFileAtEitherInterval(t *testing.T) {
	for _, key := range []string{"RefreshInterval", "RefreshInternal"} {
		synctest.Test(t, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "flags.json")
			require.NoError(t, os.WriteFile(path, []byte(status("Enabled")), 0o600))
			r := wire(t, map[string]string{"Path": path, key: "00:00:05"})
			require.NoError(t, r.Start(t.Context()))
			defer r.Stop()
			require.NoError(t, os.WriteFile(path, []byte(status("Disabled")), 0o600))
			pass(4 * time.Second)
			assert.True(t, r.Enabled("F", false))
			pass(time.Second)
			assert.False(t, r.Enabled("F", true))
		})
	}
}

func TestBlobIsFetchedConditionally(t *testing.T) {
	var downloads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/content/flags.json", r.URL.Path)
		if r.Header.Get("If-None-Match") == `"1"` {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		downloads.Add(1)
		w.Header().Set("ETag", `"1"`)
		_, _ = w.Write([]byte(status("Enabled")))
	}))
	defer server.Close()
	r := wire(t, map[string]string{"ConnectionString": "BlobEndpoint=" + server.URL})
	for range 3 {
		require.NoError(t, r.Refresh(t.Context()))
		assert.True(t, r.Enabled("F", false))
	}
	assert.EqualValues(t, 1, downloads.Load())
}

func TestASourceThatGoesWrongFailsOnlyThatRefresh(t *testing.T) {
	for says, fn := range map[string]func() error{
		"panic: boom":         func() error { panic("boom") },
		"runtime.Goexit":      func() error { runtime.Goexit(); return nil },
		"a nil *fs.PathError": func() error { return (*os.PathError)(nil) },
	} {
		r, err := flagrefresh.New(func(context.Context, string) ([]byte, string, error) { return nil, "", fn() },
			flagrefresh.Config{})
		require.NoError(t, err)
		require.ErrorContains(t, r.Refresh(t.Context()), says)
	}
}

func TestARotatedSignatureIsFetchedPastTheCache(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("sig") != "new" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = w.Write([]byte(status("Enabled")))
	}))
	defer server.Close()
	environment := map[string]string{"FeatureFlags__ConnectionString": server.URL + "?sig=$$signature$$"}
	source, err := settings.Open("", settings.Config{Getenv: func(name string) string { return environment[name] }})
	require.NoError(t, err)
	signature := "old"
	vault := secretinject.Environment(func(string) string { return signature })
	secrets, err := secretinject.New(secretinject.Use(vault), secretinject.Config{})
	require.NoError(t, err)
	_, err = secrets.Resolve(t.Context(), "$$signature$$")
	require.NoError(t, err)
	signature = "new"

	c := dig.New()
	require.NoError(t, errors.Join(
		c.Provide(func() *settings.Settings { return settings.New(source, secrets.Resolve) }),
		msistorage.Provide(c), flagrefresh.Provide(c),
	))
	require.NoError(t, c.Invoke(func(r *flagrefresh.Refresher) {
		require.NoError(t, r.Refresh(t.Context()))
		assert.True(t, r.Enabled("F", false))
	}))
}

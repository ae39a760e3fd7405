package telemetry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobmill/jobmill/modules/telemetry"
)

// collector keeps what it is sent as lines of text, after calling before.
type collector struct {
	before func() error
	mu     sync.Mutex
	lines  []string
}

func (c *collector) exporter() []telemetry.Exporter {
	return []telemetry.Exporter{{Name: "test", Logs: c, Spans: c}}
}

func (c *collector) add(line string) error {
	if c.before != nil {
		return c.before()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lines = append(c.lines, line)
	return nil
}

func (c *collector) Export(_ context.Context, records []sdklog.Record) (err error) {
	for _, record := range records {
		line := record.Body().String()
		for attr := range record.WalkAttributes {
			line += fmt.Sprintf(" %s=%s", attr.Key, attr.Value.String())
		}
		err = c.add(line)
	}
	return err
}

func (c *collector) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	text, err := json.Marshal(tracetest.SpanStubsFromReadOnlySpans(spans))
	return errors.Join(err, c.add(string(text)))
}

func (*collector) ForceFlush(context.Context) error { return nil }
func (*collector) Shutdown(context.Context) error   { return nil }

func newPipeline(t *testing.T, cfg telemetry.Config) *telemetry.Pipeline {
	t.Helper()
	if cfg.Console == nil {
		cfg.Console = io.Discard
	}
	p, err := telemetry.New(cfg)
	require.NoError(t, err)
	return p
}

func TestDimensionsAndLevels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var console strings.Builder
		c := &collector{}
		p := newPipeline(t, telemetry.Config{
			JobName: "job", Dimensions: telemetry.Dimensions{"Region": "east", "JobName": "mine"},
			Console: &console, LogLevel: slog.LevelWarn, Exporters: c.exporter(),
		})
		log := telemetry.Source(p.Logger(), "cursor")
		log.Debug("nowhere")
		log.Info("exported")
		log.Warn("everywhere")
		require.NoError(t, p.Shutdown(t.Context()))

		assert.Regexp(t, `^time=\S+ level=WARN msg=everywhere JobName=mine Region=east SourceContext=cursor\n$`,
			console.String())
		require.Len(t, c.lines, 3)
		assert.Regexp(t,
			`^exported InstanceName=job JobName=mine Region=east MachineName=\S+ ProcessId=\d+ SourceContext=cursor$`,
			c.lines[0])
	})
}

func TestWithoutExportersThereAreNoProviders(t *testing.T) {
	p := newPipeline(t, telemetry.Config{TrackDependencies: true, Exporters: []telemetry.Exporter{{}}})
	assert.True(t, p.Work().Traces == nil && p.Work().Metrics == nil)
	assert.Zero(t, p.Dependencies())
	require.NoError(t, p.Shutdown(t.Context()))
}

func TestExportsAreMasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &collector{}
		p := newPipeline(t, telemetry.Config{Exporters: c.exporter()})
		p.Work().Secrets.Add("hunter2")
		attrs := []attribute.KeyValue{
			attribute.String("url", "https://a/b?sig=hunter3"), attribute.StringSlice("list", []string{"hunter2"}),
			attribute.String("db.password", "hunter4"),
		}
		_, span := p.Work().Traces.Tracer("").Start(t.Context(), "span hunter2", trace.WithAttributes(attrs...),
			trace.WithLinks(trace.Link{Attributes: attrs}))
		span.RecordError(errors.New("AccountKey=hunter5"))
		span.SetStatus(codes.Error, "hunter2")
		span.End()
		p.Logger().Error("log hunter2", "error", errors.New("Password=hunter6"))
		require.NoError(t, p.Shutdown(t.Context()))

		all := strings.Join(c.lines, "\n")
		assert.NotContains(t, all, "hunter")
		for _, kept := range []string{"span ***", "log ***", "https://a/b?sig=***", "AccountKey=***"} {
			assert.Contains(t, all, kept)
		}
	})
}

func TestHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &collector{}
		p := newPipeline(t, telemetry.Config{Exporters: c.exporter()})
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
		defer cancel()
		time.AfterFunc(time.Minute, func() { p.Status().SetExitCode(1) })
		require.NoError(t, p.RunHeartbeat(ctx))
		p.Status().SetExitCode(0)
		require.NoError(t, p.Shutdown(t.Context()))

		require.Len(t, c.lines, 3)
		for i, code := range []string{"0", "1", "0"} {
			assert.Regexp(t, "^Heartbeat .* JobLoopExitCode="+code+"$", c.lines[i])
		}
	})
}

func TestASilentCollectorHoldsUpNeitherTheJobNorItsExit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &collector{before: func() error {
			<-t.Context().Done()
			return nil
		}}
		p := newPipeline(t, telemetry.Config{Exporters: c.exporter()})
		started := time.Now()
		for range 5000 {
			p.Logger().Info("busy")
			_, span := p.Work().Traces.Tracer("").Start(t.Context(), "busy")
			span.End()
		}
		assert.Zero(t, time.Since(started))
		require.Error(t, p.Shutdown(t.Context()))
		assert.Equal(t, 5*time.Second, time.Since(started))
	})
}

func TestAFailingCollectorIsReportedOnceAndMasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var console strings.Builder
		c := &collector{before: func() error { return errors.New("post https://a/?sig=hunter2") }}
		p := newPipeline(t, telemetry.Config{Console: &console, LogLevel: slog.LevelWarn, Exporters: c.exporter()})
		for range 10 {
			p.Logger().Info("busy")
			time.Sleep(10 * time.Second)
		}
		require.NoError(t, p.Shutdown(t.Context()))
		assert.Equal(t, 1, strings.Count(console.String(), "telemetry was dropped"))
		assert.NotContains(t, console.String(), "hunter2")
	})
}

func TestHealthEndpoints(t *testing.T) {
	p := newPipeline(t, telemetry.Config{})
	statuses := func() (codes []int) {
		for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
			response := httptest.NewRecorder()
			p.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
			codes = append(codes, response.Code)
		}
		return codes
	}
	assert.Equal(t, []int{200, 503, 404}, statuses())
	p.Status().SetInitialized(true)
	p.Status().SetExitCode(1)
	assert.Equal(t, []int{200, 200, 404}, statuses())
	p.Status().SetStopping()
	assert.Equal(t, []int{200, 503, 404}, statuses())
}

func TestAnExporterThatGoesWrongOnlyLosesItsTelemetry(t *testing.T) {
	for says, fn := range map[string]func() error{
		"panic: boom":         func() error { panic("boom") },
		"runtime.Goexit":      func() error { runtime.Goexit(); return nil },
		"a nil *fs.PathError": func() error { return (*os.PathError)(nil) },
	} {
		var console strings.Builder
		p := newPipeline(t, telemetry.Config{Console: &console, Exporters: (&collector{before: fn}).exporter()})
		_, span := p.Work().Traces.Tracer("").Start(t.Context(), "span")
		span.End()
		require.NoError(t, p.Shutdown(t.Context()))
		assert.Contains(t, console.String(), says)
	}
}

func TestAGaugeThatPanicsLeavesTheOthers(t *testing.T) {
	var console strings.Builder
	reader := sdkmetric.NewManualReader()
	p := newPipeline(t, telemetry.Config{Console: &console, Exporters: []telemetry.Exporter{{Reader: reader}}})
	meter := p.Work().Metrics.Meter("job")
	broken, err := meter.Int64ObservableGauge("broken",
		metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error { panic("boom") }))
	require.NoError(t, err)
	_, err = meter.RegisterCallback(func(context.Context, metric.Observer) error { panic("boom") }, broken)
	require.NoError(t, err)
	_, err = meter.Float64ObservableCounter("sound", metric.WithUnit("s"),
		metric.WithFloat64Callback(func(_ context.Context, o metric.Float64Observer) error { o.Observe(1); return nil }))
	require.NoError(t, err)

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	var names []string
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			names = append(names, m.Name+"/"+m.Unit)
		}
	}
	assert.ElementsMatch(t, []string{"JobLoopExitCode/", "sound/s"}, names)
	assert.Contains(t, console.String(), "panic: boom")
}

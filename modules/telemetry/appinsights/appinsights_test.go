package appinsights_test

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/telemetry/appinsights"
	"github.com/jobmill/jobmill/modules/work"
)

// ingestion keeps the items that it accepts. It throttles the first that says "busy", and refuses "bad".
type ingestion struct {
	mu        sync.Mutex
	items     []string
	throttled bool
}

func (s *ingestion) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, err := gzip.NewReader(r.Body)
	if err != nil || r.URL.Path != "/v2/track" || r.Header.Get("Content-Type") != "application/x-json-stream" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	var problems []string
	for i, lines := 0, bufio.NewScanner(body); lines.Scan(); i++ {
		switch item := lines.Text(); {
		case strings.Contains(item, `"busy"`) && !s.throttled:
			s.throttled, problems = true, append(problems, fmt.Sprintf(`{"index": %d, "statusCode": 429}`, i))
		case strings.Contains(item, `"bad"`):
			problems = append(problems, fmt.Sprintf(`{"index": %d, "statusCode": 400, "message": "no good"}`, i))
		default:
			s.items = append(s.items, item)
		}
	}
	if problems != nil {
		w.WriteHeader(http.StatusPartialContent)
	}
	fmt.Fprintf(w, `{"errors": [%s]}`, strings.Join(problems, ","))
}

// expectOne checks that exactly one item has all the parts.
func (s *ingestion) expectOne(t *testing.T, parts ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	matching := slices.DeleteFunc(slices.Clone(s.items), func(item string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(item, part) })
	})
	assert.Len(t, matching, 1, "%q in\n%s", parts, strings.Join(s.items, "\n"))
}

func start(t *testing.T) (*ingestion, string) {
	t.Helper()
	service := &ingestion{}
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	return service, server.URL
}

func TestEverySignalInItsShape(t *testing.T) {
	service, url := start(t)
	exporter, err := appinsights.New(appinsights.Connection{InstrumentationKey: "k1", IngestionEndpoint: url})
	require.NoError(t, err)
	var console strings.Builder
	p, err := telemetry.New(telemetry.Config{
		JobName: "demo", InstanceName: "east", Console: &console, FlushTimeout: time.Minute,
		Exporters: []telemetry.Exporter{exporter},
	})
	require.NoError(t, err)

	var operation string
	runner, err := work.NewRunner(func(ctx context.Context, _ int) error {
		began := time.Now()
		_, call := p.Work().Traces.Tracer("").Start(ctx, "GET", trace.WithSpanKind(trace.SpanKindClient),
			trace.WithTimestamp(began),
			trace.WithAttributes(attribute.String("http.request.method", "GET"),
				attribute.Int("http.response.status_code", 404)))
		call.End(trace.WithTimestamp(began.Add(25*time.Hour + 1500*time.Millisecond)))
		operation = `"ai.operation.id":"` + call.SpanContext().TraceID().String()
		return errors.New("broken")
	}, work.Config{Trigger: "loop", Name: "demo", Telemetry: p.Work()})
	require.NoError(t, err)
	runner.Do(t.Context(), 0)
	p.Logger().Info("busy")
	p.Logger().Warn("bad")
	p.Status().SetExitCode(1)
	p.Work().Health.Fail()
	require.NoError(t, p.Shutdown(t.Context()))

	for _, parts := range [][]string{
		{`"baseType":"RequestData"`, operation, `"ai.operation.name":"loop demo"`, `"success":false`, `"error":"broken"`},
		{
			`"baseType":"RemoteDependencyData"`, operation, `"type":"HTTP"`, `"resultCode":"404"`,
			`"duration":"1.01:00:01.5000000"`, `"ai.operation.parentId"`,
		},
		{
			`"baseType":"MessageData"`, operation, `"message":"handler failed"`, `"severityLevel":3`,
			`"ProcessId"`, `"MachineName"`,
		},
		{
			`"baseType":"ExceptionData"`, operation, `"message":"broken","typeName":"handler failed"`,
			`"problemId":"handler failed at demo"`,
		},
		{`"message":"busy"`, `"severityLevel":1`},
		{
			`"baseType":"MetricData"`, `"name":"HeartbeatState","kind":1,"value":2,"count":1`, `"seq":"0"`,
			`"JobLoopExitCode":"1"`,
		},
		{`"name":"jobmill.handler.duration","kind":1`, `"count":1`, `"jobmill.outcome":"failed"`},
	} {
		service.expectOne(t,
			append(parts, `"iKey":"k1"`, `"JobName":"demo"`, `"InstanceName":"east"`, `"ai.cloud.role":"demo"`)...)
	}
	assert.Contains(t, console.String(), "206 Partial Content: no good")
}

func TestTheKeyMayBeASecret(t *testing.T) {
	service, url := start(t)
	c := dig.New()
	require.NoError(t, c.Provide(func() (*argparse.Args, argparse.Getenv, telemetry.Process, error) {
		args, err := argparse.Parse(strings.Fields("-InstrumentationKey $$key$$ -TelemetryFlushSeconds 60"))
		env := map[string]string{appinsights.EnvConnectionString: "InstrumentationKey=replaced;IngestionEndpoint=" + url}
		return args, func(name string) string { return env[name] }, telemetry.Process{Stderr: io.Discard}, err
	}))
	require.NoError(t, c.Provide(func(log *slog.Logger) argparse.Resolver {
		log.Info("before the key is known")
		return func(_ context.Context, text string) (string, error) {
			return strings.ReplaceAll(text, "$$key$$", "k2"), nil
		}
	}))
	require.NoError(t, errors.Join(telemetry.Provide(c), appinsights.Provide(c)))
	type checks struct {
		dig.In
		All []func(context.Context) error `group:"checks"`
	}
	require.NoError(t, c.Invoke(func(p *telemetry.Pipeline, checks checks) error {
		return errors.Join(checks.All[0](t.Context()), p.Shutdown(t.Context()))
	}))
	service.expectOne(t, `"iKey":"k2"`, "before the key is known")
}

func TestConnectionStrings(t *testing.T) {
	for text, want := range map[string]string{
		"instrumentationkey = k ;": "",
		"InstrumentationKey=k;IngestionEndpoint=https://in.example/;Other=x":    "https://in.example/",
		"InstrumentationKey=k;EndpointSuffix=insights.example":                  "https://dc.insights.example",
		"InstrumentationKey=k;EndpointSuffix=insights.example;Location=westus2": "https://westus2.dc.insights.example",
	} {
		got, err := appinsights.ParseConnectionString(text)
		require.NoError(t, err)
		assert.Equal(t, appinsights.Connection{InstrumentationKey: "k", IngestionEndpoint: want}, got)
	}
	_, err := appinsights.ParseConnectionString("just-a-key")
	require.ErrorContains(t, err, "must look like")
	_, err = appinsights.New(appinsights.Connection{InstrumentationKey: "k", IngestionEndpoint: "http://in.example"})
	require.ErrorContains(t, err, "must be an https:// URL")
}

func pipelineTo(t *testing.T, url string) *telemetry.Pipeline {
	t.Helper()
	exporter, err := appinsights.New(appinsights.Connection{InstrumentationKey: "k", IngestionEndpoint: url})
	require.NoError(t, err)
	p, err := telemetry.New(telemetry.Config{Console: io.Discard, Exporters: []telemetry.Exporter{exporter}})
	require.NoError(t, err)
	return p
}

func TestABatchOutlastsAFailedDial(t *testing.T) {
	service := &ingestion{}
	server := httptest.NewUnstartedServer(service)
	defer server.Close()
	address := server.Listener.Addr().String()
	require.NoError(t, server.Listener.Close())
	exporter, err := appinsights.New(appinsights.Connection{
		InstrumentationKey: "k", IngestionEndpoint: "http://" + address,
	})
	require.NoError(t, err)

	var comeUp sync.Once
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{ConnectDone: func(string, string, error) {
		comeUp.Do(func() {
			if listener, err := net.Listen("tcp", address); assert.NoError(t, err) {
				server.Listener = listener
				server.Start()
			}
		})
	}})
	require.NoError(t, exporter.Spans.ExportSpans(ctx, tracetest.SpanStubs{{Name: "kept"}}.Snapshots()))
	service.expectOne(t, `"name":"kept"`)
}

func TestAnExitWaitsForASlowServiceButNotForAClosedPort(t *testing.T) {
	service := &ingestion{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if work.Sleep(r.Context(), 1200*time.Millisecond) == nil {
			service.ServeHTTP(w, r)
		}
	}))
	p := pipelineTo(t, server.URL)
	p.Logger().Error("the last words")
	require.NoError(t, p.Shutdown(t.Context()))
	service.expectOne(t, "the last words")

	server.Close()
	assert.ErrorContains(t, pipelineTo(t, server.URL).Shutdown(t.Context()), "no collector can be reached")
}

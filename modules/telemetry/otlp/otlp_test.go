package otlp_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/telemetry/otlp"
)

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

// emit sends one of each signal.
func emit(t *testing.T, env environment) {
	t.Helper()
	exporter, err := otlp.New(t.Context(), env.get)
	require.NoError(t, err)
	p, err := telemetry.New(telemetry.Config{
		JobName: "demo-job", Console: io.Discard, FlushTimeout: time.Minute, Exporters: []telemetry.Exporter{exporter},
	})
	require.NoError(t, err)
	_, span := p.Work().Traces.Tracer("").Start(context.Background(), "a-span")
	span.End()
	p.Logger().Info("a-log")
	require.NoError(t, p.Shutdown(t.Context()))
}

// received keeps the bytes sent to each path. Protobuf leaves their strings readable.
type received struct {
	mu     sync.Mutex
	bodies map[string]string
}

func (r *received) add(path string, body []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bodies[path] += string(body)
}

func (r *received) expect(t *testing.T, want map[string]string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	assert.Len(t, r.bodies, len(want))
	for path, text := range want {
		assert.Contains(t, r.bodies[path], text)
		assert.Contains(t, r.bodies[path], "demo-job")
	}
}

func TestHTTP(t *testing.T) {
	got := &received{bodies: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got.add(r.URL.Path, body)
	}))
	defer server.Close()
	emit(t, environment{
		"OTEL_EXPORTER_OTLP_ENDPOINT": server.URL + "/base/", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": server.URL + "/own",
	})
	got.expect(t, map[string]string{"/base/v1/traces": "a-span", "/base/v1/metrics": "JobLoopExitCode", "/own": "a-log"})
}

func TestGRPC(t *testing.T) {
	got := &received{bodies: map[string]string{}}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var request emptypb.Empty
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		method, _ := grpc.MethodFromServerStream(stream)
		got.add(method, request.ProtoReflect().GetUnknown())
		return stream.SendMsg(&emptypb.Empty{})
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	emit(t, environment{
		"OTEL_EXPORTER_OTLP_ENDPOINT": fmt.Sprint("http://", listener.Addr()), "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
		"OTEL_METRICS_EXPORTER": "none",
	})
	got.expect(t, map[string]string{
		"/opentelemetry.proto.collector.trace.v1.TraceService/Export": "a-span",
		"/opentelemetry.proto.collector.logs.v1.LogsService/Export":   "a-log",
	})
}

func TestAClosedPortIsNotWaitedFor(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	server.Close()
	exporter, err := otlp.New(t.Context(), environment{
		"OTEL_EXPORTER_OTLP_ENDPOINT": server.URL, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
	}.get)
	require.NoError(t, err)
	p, err := telemetry.New(telemetry.Config{
		Console: io.Discard, FlushTimeout: time.Minute, Exporters: []telemetry.Exporter{exporter},
	})
	require.NoError(t, err)
	require.EqualError(t, p.Shutdown(t.Context()), "no collector can be reached")
}

func TestOffUnlessAskedFor(t *testing.T) {
	for _, env := range []environment{
		{}, {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_SDK_DISABLED": "TRUE"},
	} {
		exporter, err := otlp.New(t.Context(), env.get)
		require.NoError(t, err)
		assert.Equal(t, []any{nil, nil, nil}, []any{exporter.Logs, exporter.Spans, exporter.Metrics})
	}
	for want, env := range map[string]environment{
		"must be URLs": {"OTEL_EXPORTER_OTLP_ENDPOINT": "127.0.0.1:1"},
		"must be grpc or http/protobuf": {
			"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
		},
	} {
		_, err := otlp.New(t.Context(), env.get)
		require.ErrorContains(t, err, want)
	}
}

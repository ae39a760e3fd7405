package prometheus_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/telemetry/prometheus"
	"github.com/jobmill/jobmill/modules/work"
)

func TestScrape(t *testing.T) {
	exporter, err := prometheus.New()
	require.NoError(t, err)
	p, err := telemetry.New(telemetry.Config{
		JobName: "demo", Console: io.Discard, Exporters: []telemetry.Exporter{exporter},
	})
	require.NoError(t, err)
	runner, err := work.NewRunner(func(context.Context, int) error { return nil }, work.Config{
		Trigger: "loop", Name: "demo", Telemetry: p.Work(),
	})
	require.NoError(t, err)
	runner.Do(t.Context(), 0)
	p.Status().SetExitCode(1)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- p.Serve(ctx, listener) }()
	response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	stop()
	require.NoError(t, <-served)

	assert.Contains(t, string(body), `JobLoopExitCode{InstanceName="demo",JobName="demo"} 1`)
	assert.Regexp(t, `jobmill_handler_duration_seconds_count\{.*jobmill_outcome="succeeded".*\} 1`, string(body))
	assert.Contains(t, string(body), "go_goroutines")
}

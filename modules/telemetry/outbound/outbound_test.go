package outbound_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/telemetry/outbound"
)

func TestTheQueryReachesTheServerAndNoSpan(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "hunter2", r.FormValue("key"))
		assert.NotEmpty(t, r.Header.Get("Traceparent"))
	}))
	defer server.Close()
	spans, reader := tracetest.NewInMemoryExporter(), sdkmetric.NewManualReader()
	client := &http.Client{Transport: outbound.Transport(server.Client().Transport, telemetry.Dependencies{
		Traces:  sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans)),
		Metrics: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
	})}
	response, err := client.Get(server.URL + "/blob?key=hunter2")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())

	var metrics metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &metrics))
	all, err := json.Marshal([]any{spans.GetSpans(), metrics})
	require.NoError(t, err)
	assert.Contains(t, string(all), server.URL+"/blob")
	assert.Contains(t, string(all), "http.client.request.duration")
	assert.NotContains(t, string(all), "hunter2")

	assert.Same(t, http.DefaultTransport, outbound.Transport(http.DefaultTransport, telemetry.Dependencies{}))
}

package telemetry

import (
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// Dependencies is where outbound SQL and HTTP calls are reported. Both fields are nil unless
// dependency tracking is on and there is an exporter.
type Dependencies struct {
	Traces  trace.TracerProvider
	Metrics metric.MeterProvider
}

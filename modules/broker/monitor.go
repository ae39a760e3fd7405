package broker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/jobmill/jobmill/modules/work"
)

// Monitor reports on one consumer. It is safe for concurrent use.
type Monitor struct {
	log        *slog.Logger
	labels     metric.MeasurementOption
	duplicates metric.Int64Counter
}

// NewMonitor returns the Monitor of the consumer with that trigger and name.
func NewMonitor(telemetry work.Telemetry, trigger, name string) (*Monitor, error) {
	meter := cmp.Or[metric.MeterProvider](telemetry.Metrics, noop.NewMeterProvider()).Meter(work.Scope)
	duplicates, err := meter.Int64Counter("jobmill.broker.duplicates",
		metric.WithDescription("Messages and events that made no job, because they had made one before."))
	if err != nil {
		return nil, fmt.Errorf("create the metrics: %w", err)
	}
	return &Monitor{
		log:        telemetry.Log().With("trigger", trigger, "handler", name),
		labels:     metric.WithAttributes(attribute.String("jobmill.trigger", trigger), attribute.String("jobmill.handler", name)),
		duplicates: duplicates,
	}, nil
}

type monitorKey struct{}

// Attach returns a context for handlers, through which [ReportDuplicates] reaches m.
func (m *Monitor) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, monitorKey{}, m)
}

// ReportDuplicates counts and logs the items that a handler drops because it has had them before.
// Each is named by its key in the [Delivery].
func ReportDuplicates(ctx context.Context, keys []string) {
	m, ok := ctx.Value(monitorKey{}).(*Monitor)
	if !ok || len(keys) == 0 {
		return
	}
	m.duplicates.Add(ctx, int64(len(keys)), m.labels)
	m.log.InfoContext(ctx, "duplicates were dropped", "count", len(keys), "first", keys[0])
}

package broker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"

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
	meter      metric.Meter
	health     *work.Health

	mu      sync.Mutex
	outages int // Those that make the consumer unhealthy.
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
		log: telemetry.Log().With("trigger", trigger, "handler", name),
		labels: metric.WithAttributes(attribute.String("jobmill.trigger", trigger),
			attribute.String("jobmill.handler", name)),
		duplicates: duplicates,
		meter:      meter,
		health:     telemetry.Health,
	}, nil
}

// Observe exports the gauge jobmill.broker.failing until stop is called.
func (m *Monitor) Observe() (stop func(), _ error) {
	gauge, err := m.meter.Int64ObservableGauge("jobmill.broker.failing",
		metric.WithDescription("1 while a consumer cannot receive."))
	if err != nil {
		return nil, fmt.Errorf("create the metrics: %w", err)
	}
	registration, err := m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		o.ObserveInt64(gauge, int64(min(m.outages, 1)), m.labels)
		return nil
	}, gauge)
	if err != nil {
		return nil, fmt.Errorf("create the metrics: %w", err)
	}
	return func() { _ = registration.Unregister() }, nil // If this fails, there is nothing more to do.
}

// countOutage notes that an outage has begun or has ended. The consumer fails for as long as it has any.
func (m *Monitor) countOutage(begun bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !begun {
		m.outages--
		if m.outages == 0 {
			m.health.Recover()
		}
		return
	}
	m.outages++
	if m.outages == 1 {
		m.health.Fail()
	}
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

package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/metric"
)

// guardedMeters keeps a gauge's callback from ending the process. The SDK calls those on its own goroutine.
type guardedMeters struct {
	metric.MeterProvider
	failures *failureLog
}

func (p guardedMeters) Meter(name string, options ...metric.MeterOption) metric.Meter {
	return guardedMeter{p.MeterProvider.Meter(name, options...), p.failures}
}

type guardedMeter struct {
	metric.Meter
	failures *failureLog
}

func (m guardedMeter) RegisterCallback(
	callback metric.Callback, instruments ...metric.Observable,
) (metric.Registration, error) {
	return m.Meter.RegisterCallback(guardCallback(m.failures, callback), instruments...)
}

func guardCallback[O any](failures *failureLog, callback func(context.Context, O) error) func(context.Context, O) error {
	return func(ctx context.Context, observer O) error {
		return failures.absorb(func() error { return callback(ctx, observer) })
	}
}

// observableConfig is the configuration of any observable instrument.
type observableConfig[C any] interface {
	Description() string
	Unit() string
	Callbacks() []C
}

// guardOptions returns the options that cfg came from, with each callback guarded. Option is the kind that the
// instrument takes, which all of these are.
func guardOptions[Option any, C ~func(context.Context, O) error, O, R any](
	failures *failureLog, cfg observableConfig[C], withCallback func(C) R,
) []Option {
	options := []Option{metric.WithDescription(cfg.Description()).(Option), metric.WithUnit(cfg.Unit()).(Option)}
	for _, callback := range cfg.Callbacks() {
		options = append(options, any(withCallback(guardCallback(failures, callback))).(Option))
	}
	return options
}

func (m guardedMeter) Int64ObservableGauge(
	name string, options ...metric.Int64ObservableGaugeOption,
) (metric.Int64ObservableGauge, error) {
	cfg := metric.NewInt64ObservableGaugeConfig(options...)
	options = guardOptions[metric.Int64ObservableGaugeOption](m.failures, cfg, metric.WithInt64Callback)
	return m.Meter.Int64ObservableGauge(name, options...)
}

func (m guardedMeter) Int64ObservableCounter(
	name string, options ...metric.Int64ObservableCounterOption,
) (metric.Int64ObservableCounter, error) {
	cfg := metric.NewInt64ObservableCounterConfig(options...)
	options = guardOptions[metric.Int64ObservableCounterOption](m.failures, cfg, metric.WithInt64Callback)
	return m.Meter.Int64ObservableCounter(name, options...)
}

func (m guardedMeter) Int64ObservableUpDownCounter(
	name string, options ...metric.Int64ObservableUpDownCounterOption,
) (metric.Int64ObservableUpDownCounter, error) {
	cfg := metric.NewInt64ObservableUpDownCounterConfig(options...)
	options = guardOptions[metric.Int64ObservableUpDownCounterOption](m.failures, cfg, metric.WithInt64Callback)
	return m.Meter.Int64ObservableUpDownCounter(name, options...)
}

func (m guardedMeter) Float64ObservableGauge(
	name string, options ...metric.Float64ObservableGaugeOption,
) (metric.Float64ObservableGauge, error) {
	cfg := metric.NewFloat64ObservableGaugeConfig(options...)
	options = guardOptions[metric.Float64ObservableGaugeOption](m.failures, cfg, metric.WithFloat64Callback)
	return m.Meter.Float64ObservableGauge(name, options...)
}

func (m guardedMeter) Float64ObservableCounter(
	name string, options ...metric.Float64ObservableCounterOption,
) (metric.Float64ObservableCounter, error) {
	cfg := metric.NewFloat64ObservableCounterConfig(options...)
	options = guardOptions[metric.Float64ObservableCounterOption](m.failures, cfg, metric.WithFloat64Callback)
	return m.Meter.Float64ObservableCounter(name, options...)
}

func (m guardedMeter) Float64ObservableUpDownCounter(
	name string, options ...metric.Float64ObservableUpDownCounterOption,
) (metric.Float64ObservableUpDownCounter, error) {
	cfg := metric.NewFloat64ObservableUpDownCounterConfig(options...)
	options = guardOptions[metric.Float64ObservableUpDownCounterOption](m.failures, cfg, metric.WithFloat64Callback)
	return m.Meter.Float64ObservableUpDownCounter(name, options...)
}

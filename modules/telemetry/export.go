package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/contrib/bridges/otelslog"
	"go.opentelemetry.io/otel/attribute"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/jobmill/jobmill/modules/work"
)

// Exporter is one destination. Any field may be nil, and the zero value is ignored.
type Exporter struct {
	Name    string // For the warning when it fails.
	Logs    sdklog.Exporter
	Spans   sdktrace.SpanExporter
	Metrics sdkmetric.Exporter // Is sent metrics every minute, or as OTEL_METRIC_EXPORT_INTERVAL says.

	// Unreachable reports whether nothing listens at the destination. When a flush drags on, it lets
	// Shutdown give up before its timeout. Nil means that this is not known.
	Unreachable func(ctx context.Context) bool

	Reader  sdkmetric.Reader // It pulls metrics.
	Handler http.Handler     // It serves those metrics as /metrics.
}

func (e Exporter) isZero() bool {
	return !e.pushes() && e.Reader == nil
}

func (e Exporter) pushes() bool { return e.Logs != nil || e.Spans != nil || e.Metrics != nil }

// allUnreachable reports whether there are collectors, and none is left that a flush could reach.
func allUnreachable(ctx context.Context, exporters []Exporter) bool {
	return slices.ContainsFunc(exporters, Exporter.pushes) &&
		!slices.ContainsFunc(exporters, func(e Exporter) bool { return e.pushes() && !e.isUnreachable(ctx) })
}

// isUnreachable is false unless the exporter says otherwise.
func (e Exporter) isUnreachable(ctx context.Context) (unreachable bool) {
	_ = work.Isolate(func() error {
		unreachable = e.Unreachable != nil && e.Unreachable(ctx)
		return nil
	})
	return unreachable
}

// export is the OpenTelemetry SDK behind a Pipeline.
type export struct {
	logger    *slog.Logger
	traces    *sdktrace.TracerProvider
	metrics   *sdkmetric.MeterProvider
	callbacks *failureLog // Hears of the callbacks of observable instruments.
	shutdowns []func(context.Context) error
}

func newExport(p *Pipeline, dimensions Dimensions, machine string, logAttrs []slog.Attr) (*export, error) {
	attrs := []attribute.KeyValue{
		attribute.String("service.name", dimensions[JobName]),
		attribute.String("service.instance.id", machine+"/"+dimensions[InstanceName]),
		attribute.String("host.name", machine),
	}
	for name, value := range dimensions {
		attrs = append(attrs, attribute.String(name, p.cfg.Secrets.Mask(value)))
	}
	res, err := resource.New(context.Background(), resource.WithAttributes(attrs...), resource.WithFromEnv())
	if err != nil {
		return nil, errors.New("OTEL_RESOURCE_ATTRIBUTES must be a list such as key=value,key=value")
	}

	var (
		logs    []sdklog.LoggerProviderOption
		traces  []sdktrace.TracerProviderOption
		metrics []sdkmetric.Option
	)
	for _, e := range p.cfg.Exporters {
		failures := &failureLog{log: Source(p.console, "telemetry").With("exporter", e.Name)}
		if e.Logs != nil {
			logs = append(logs, sdklog.WithProcessor(sdklog.NewBatchProcessor(logExporter{e.Logs, failures})))
		}
		if e.Spans != nil {
			traces = append(traces, sdktrace.WithBatcher(spanExporter{e.Spans, failures, p.cfg.Secrets}))
		}
		if e.Metrics != nil {
			metrics = append(metrics,
				sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metricExporter{e.Metrics, failures})))
		}
		if e.Reader != nil {
			metrics = append(metrics, sdkmetric.WithReader(e.Reader))
		}
	}

	x := &export{logger: slog.New(slog.DiscardHandler), callbacks: &failureLog{log: Source(p.console, "telemetry")}}
	if logs != nil {
		provider := sdklog.NewLoggerProvider(append(logs, sdklog.WithResource(res))...)
		handler := MaskLogs(infoAndUp{otelslog.NewHandler(work.Scope, otelslog.WithLoggerProvider(provider))},
			p.cfg.Secrets)
		x.logger, x.shutdowns = slog.New(handler.WithAttrs(logAttrs)), append(x.shutdowns, provider.Shutdown)
	}
	if traces != nil {
		if os.Getenv("OTEL_TRACES_SAMPLER") == "" {
			// Many .NET senders mark every message as not sampled, which would hide its handler.
			traces = append(traces, sdktrace.WithSampler(sdktrace.AlwaysSample()))
		}
		x.traces = sdktrace.NewTracerProvider(append(traces, sdktrace.WithResource(res))...)
		x.shutdowns = append(x.shutdowns, x.traces.Shutdown)
	}
	if metrics != nil {
		x.metrics = sdkmetric.NewMeterProvider(append(metrics, sdkmetric.WithResource(res))...)
		x.shutdowns = append(x.shutdowns, x.metrics.Shutdown)
		err = p.status.observe(x.metrics.Meter(work.Scope))
	}
	return x, err
}

// shutdown flushes the signals side by side, and returns when ctx ends even if an exporter does not.
func (x *export) shutdown(ctx context.Context) error {
	results := make(chan error, len(x.shutdowns))
	for _, shutdown := range x.shutdowns {
		go func() { results <- work.Isolate(func() error { return shutdown(ctx) }) }()
	}
	var problems []error
	for range x.shutdowns {
		select {
		case err := <-results:
			if err != nil && ctx.Err() != nil {
				return context.Cause(ctx)
			}
			problems = append(problems, err)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return errors.Join(problems...)
}

type infoAndUp struct{ slog.Handler }

func (h infoAndUp) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (h infoAndUp) WithAttrs(attrs []slog.Attr) slog.Handler {
	return infoAndUp{h.Handler.WithAttrs(attrs)}
}
func (h infoAndUp) WithGroup(name string) slog.Handler { return infoAndUp{h.Handler.WithGroup(name)} }

// failureLog takes an exporter's errors away from OpenTelemetry's global handler, which would print
// each one unmasked, or feed it back into the exporter.
type failureLog struct {
	log        *slog.Logger
	mu         sync.Mutex
	quietUntil time.Time
}

// quietTime is how long after one warning of a failed export the next is left out.
const quietTime = 5 * time.Minute

// absorb calls an exporter, and logs its error or its panic. It returns nil.
func (f *failureLog) absorb(call func() error) error {
	err := work.Isolate(call)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil && !time.Now().Before(f.quietUntil) {
		f.quietUntil = time.Now().Add(quietTime)
		f.log.Warn("telemetry was dropped; further failures are not logged for 5 minutes", "error", err)
	}
	return nil
}

type logExporter struct {
	sdklog.Exporter
	failures *failureLog
}

func (e logExporter) Export(ctx context.Context, records []sdklog.Record) error {
	return e.failures.absorb(func() error { return e.Exporter.Export(ctx, records) })
}

func (e logExporter) ForceFlush(ctx context.Context) error {
	return work.Isolate(func() error { return e.Exporter.ForceFlush(ctx) })
}

func (e logExporter) Shutdown(ctx context.Context) error {
	return work.Isolate(func() error { return e.Exporter.Shutdown(ctx) })
}

type metricExporter struct {
	sdkmetric.Exporter
	failures *failureLog
}

func (e metricExporter) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	return e.failures.absorb(func() error { return e.Exporter.Export(ctx, metrics) })
}

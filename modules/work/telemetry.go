package work

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobmill/jobmill/modules/work/redact"
)

// Scope is the instrumentation scope of jobmill's spans and metrics.
const Scope = "github.com/jobmill/jobmill"

// Telemetry is where a trigger reports. The zero value logs to slog.Default() and nothing else.
type Telemetry struct {
	Logger  *slog.Logger         // Nil means slog.Default().
	Traces  trace.TracerProvider // Nil means no spans. Pass otel.GetTracerProvider() for the global one.
	Metrics metric.MeterProvider // Nil means no metrics.
	Secrets *redact.Secrets      // They are masked in error text. Nil masks only passwords, keys and signatures.
	Health  *Health              // It is told when a trigger cannot work. It may be nil.
}

// Log returns the logger to use.
func (t Telemetry) Log() *slog.Logger { return cmp.Or(t.Logger, slog.Default()) }

// Or returns t with its nil fields taken from defaults.
func (t Telemetry) Or(defaults Telemetry) Telemetry {
	if t.Traces == nil {
		t.Traces = defaults.Traces
	}
	if t.Metrics == nil {
		t.Metrics = defaults.Metrics
	}
	t.Logger = cmp.Or(t.Logger, defaults.Logger)
	t.Secrets = cmp.Or(t.Secrets, defaults.Secrets)
	t.Health = cmp.Or(t.Health, defaults.Health)
	return t
}

// MaxErrorText is the most bytes of an error that are logged, traced or stored.
const MaxErrorText = 16 << 10

// maskedLength is how much of an error is masked before it is cut.
const maskedLength = 4 * MaxErrorText

// ErrorText returns the message of err with secrets masked, as valid UTF-8 of at most [MaxErrorText]
// bytes. It survives an Error method that panics.
func (t Telemetry) ErrorText(err error) string {
	text := fmt.Sprint(Safe(err))
	// Masking reads well past the cut, to recognise a secret that straddles it.
	return redact.Cut(t.Secrets.Mask(text[:min(len(text), maskedLength)]), MaxErrorText)
}

// ErrorAttr returns err as the log attribute "error", with secrets masked.
func (t Telemetry) ErrorAttr(err error) slog.Attr { return slog.String("error", t.ErrorText(err)) }

// DurationBuckets returns histogram bounds, in seconds, that suit jobs: from 1 ms to 1 h.
func DurationBuckets() metric.HistogramOption {
	return metric.WithExplicitBucketBoundaries(.001, .005, .025, .1, .5, 1, 5, 15, 60, 300, 900, 3600)
}

// observer turns attempts into logs, spans and metrics.
type observer struct {
	cfg      Config
	log      *slog.Logger
	labels   []attribute.KeyValue
	tracer   trace.Tracer
	duration metric.Float64Histogram
	verdicts [Interrupted + 1][]metric.RecordOption
}

func newObserver(cfg Config) (*observer, error) {
	o := &observer{
		cfg: cfg,
		log: cfg.Telemetry.Log().With("trigger", cfg.Trigger, "handler", cfg.Name),
		labels: []attribute.KeyValue{
			attribute.String("jobmill.trigger", cfg.Trigger), attribute.String("jobmill.handler", cfg.Name),
		},
	}
	if cfg.Telemetry.Traces != nil {
		o.tracer = cfg.Telemetry.Traces.Tracer(Scope)
	}
	if cfg.Telemetry.Metrics == nil {
		return o, nil
	}
	var err error
	o.duration, err = cfg.Telemetry.Metrics.Meter(Scope).Float64Histogram("jobmill.handler.duration",
		metric.WithUnit("s"), metric.WithDescription("How long attempts took, by outcome."), DurationBuckets())
	if err != nil {
		return nil, fmt.Errorf("create the handler's metrics: %w", err)
	}
	for verdict := range Interrupted + 1 {
		labels := attribute.NewSet(append([]attribute.KeyValue{outcome(verdict)}, o.labels...)...)
		o.verdicts[verdict] = []metric.RecordOption{metric.WithAttributeSet(labels)}
	}
	return o, nil
}

func outcome(v Verdict) attribute.KeyValue { return attribute.String("jobmill.outcome", v.String()) }

func (o *observer) describe(ctx context.Context) []slog.Attr {
	if o.cfg.Describe == nil {
		return nil
	}
	return o.cfg.Describe(ctx)
}

func (o *observer) begin(ctx context.Context, attempt int) (_ context.Context, started time.Time) {
	if o.tracer != nil {
		var span trace.Span
		ctx, span = o.tracer.Start(ctx, o.cfg.Trigger+" "+o.cfg.Name,
			trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(o.labels...))
		if span.IsRecording() {
			span.SetAttributes(attribute.Int("jobmill.attempt", attempt))
			for _, attr := range o.describe(ctx) {
				span.SetAttributes(attribute.String("jobmill."+attr.Key, attr.Value.String()))
			}
		}
	}
	if o.duration != nil {
		started = time.Now()
	}
	return ctx, started
}

func (o *observer) end(ctx context.Context, attempt int, started time.Time, result Result) {
	if o.duration != nil {
		o.duration.Record(ctx, time.Since(started).Seconds(), o.verdicts[result.Verdict]...)
	}
	var text string
	if result.Err != nil {
		text = o.cfg.Telemetry.ErrorText(result.Err)
		o.logFailure(ctx, attempt, result, text)
	}
	if o.tracer != nil {
		span := trace.SpanFromContext(ctx)
		span.SetAttributes(outcome(result.Verdict))
		if result.Verdict == Retry || result.Verdict == Failed {
			span.SetStatus(codes.Error, text)
		}
		span.End()
	}
}

func (o *observer) logFailure(ctx context.Context, attempt int, result Result, text string) {
	attrs := append(o.describe(ctx), slog.Int("attempt", attempt), slog.String("error", text))
	if stack := Stack(result.Err); stack != "" {
		attrs = append(attrs, slog.String("stack", stack))
	}
	switch result.Verdict {
	case Retry:
		o.log.LogAttrs(ctx, slog.LevelWarn, "attempt failed and will be retried",
			append(attrs, slog.Duration("retry_in", result.Delay))...)
	case Failed:
		o.log.LogAttrs(ctx, slog.LevelError, "handler failed", attrs...)
	case Interrupted:
		o.log.LogAttrs(ctx, slog.LevelInfo, "attempt interrupted",
			append(attrs, slog.String("cause", o.cfg.Telemetry.ErrorText(context.Cause(ctx))))...)
	default:
		o.log.LogAttrs(ctx, slog.LevelDebug, "attempt snoozed", attrs...)
	}
}
